lamina_core_library(runtime_linux lamina_runtime)
lamina_favour_size(cores.cpp host_plan.cpp tuned_layers.cpp)

# What applications link to: runtime.h and port.h, and no other symbol.
get_target_property(sources lamina_runtime_linux SOURCES)
list(FILTER sources EXCLUDE REGEX "/c_api\\.cpp$")
set_target_properties(lamina_runtime_linux PROPERTIES SOURCES "${sources}")
add_library(lamina_runtime_shared SHARED c_api.cpp)
add_library(Lamina::runtime ALIAS lamina_runtime_shared)
target_link_libraries(lamina_runtime_shared PUBLIC Lamina::sdk PRIVATE lamina_runtime_linux)
target_compile_definitions(lamina_runtime_shared PRIVATE LAMINA_VERSION="${PROJECT_VERSION}")
target_link_options(lamina_runtime_shared PRIVATE LINKER:--gc-sections
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(lamina_runtime_shared PROPERTIES
  OUTPUT_NAME lamina_runtime EXPORT_NAME runtime VERSION ${PROJECT_VERSION} SOVERSION 1)
install(TARGETS lamina_runtime_shared EXPORT LaminaTargets
        LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT toolchain)
