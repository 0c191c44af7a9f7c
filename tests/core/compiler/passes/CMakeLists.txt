lamina_add_plugin(passes_plugin passes_plugin.cpp)
target_compile_options(passes_plugin PRIVATE -O0)
set_target_properties(passes_plugin PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-plugins/passes)
