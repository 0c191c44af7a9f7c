file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(lamina ${sources})
target_link_libraries(lamina PRIVATE lamina_toolchain $<TARGET_NAME_IF_EXISTS:lamina_validator>)
target_link_options(lamina PRIVATE -Wl,--gc-sections)
# Nothing here is hot, and CLI11 takes three times as long to compile optimised.
target_compile_options(lamina PRIVATE -O0)
set_source_files_properties(parser.cpp PROPERTIES COMPILE_DEFINITIONS LAMINA_VERSION="${PROJECT_VERSION}")
install(TARGETS lamina DESTINATION bin COMPONENT runtime)
