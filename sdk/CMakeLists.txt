add_library(lamina_sdk INTERFACE)
add_library(Lamina::sdk ALIAS lamina_sdk)
set_target_properties(lamina_sdk PROPERTIES EXPORT_NAME sdk)
target_include_directories(lamina_sdk INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                $<INSTALL_INTERFACE:include>)
target_compile_features(lamina_sdk INTERFACE $<$<BOOL:${CMAKE_CXX_COMPILER_LOADED}>:cxx_std_20>)
include(cmake/LaminaPlugin.cmake)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(LaminaConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS lamina_sdk EXPORT LaminaTargets COMPONENT toolchain)
install(DIRECTORY include/lamina DESTINATION include COMPONENT toolchain)
install(EXPORT LaminaTargets NAMESPACE Lamina:: DESTINATION lib/cmake/Lamina COMPONENT toolchain)
install(DIRECTORY cmake/ DESTINATION lib/cmake/Lamina COMPONENT toolchain)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/LaminaConfigVersion.cmake DESTINATION lib/cmake/Lamina
        COMPONENT toolchain)
