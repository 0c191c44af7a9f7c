add_library(lamina_sdk INTERFACE)
add_library(Lamina::sdk ALIAS lamina_sdk)
set_target_properties(lamina_sdk PROPERTIES EXPORT_NAME sdk)
target_include_directories(lamina_sdk INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                $<INSTALL_INTERFACE:include>)
target_compile_features(lamina_sdk INTERFACE $<$<BOOL:${CMAKE_CXX_COMPILER_LOADED}>:cxx_std_20>)
include(cmake/LaminaPlugin.cmake)
add_subdirectory(kernels)
if(NOT LAMINA_RUNTIME_ONLY)
  add_subdirectory(python)
endif()

include(CMakePackageConfigHelpers)
set(package ${PROJECT_BINARY_DIR}/lib/cmake/Lamina)
# A plugin needs only headers, so a PC's installation also serves to cross-compile for a 32-bit board.
write_basic_package_version_file(${package}/LaminaConfigVersion.cmake COMPATIBILITY AnyNewerVersion
                                 ARCH_INDEPENDENT)
install(TARGETS lamina_sdk EXPORT LaminaTargets COMPONENT toolchain)
install(DIRECTORY include/lamina DESTINATION include COMPONENT toolchain)
install(EXPORT LaminaTargets NAMESPACE Lamina:: DESTINATION lib/cmake/Lamina COMPONENT toolchain)
install(DIRECTORY cmake/ DESTINATION lib/cmake/Lamina COMPONENT toolchain)
install(FILES ${package}/LaminaConfigVersion.cmake DESTINATION lib/cmake/Lamina COMPONENT toolchain)

# A plugin's author needs no checkout. The templates, examples and manual come with the SDK.
if(NOT LAMINA_RUNTIME_ONLY)
  install(DIRECTORY ../templates ../examples ../docs DESTINATION share/lamina COMPONENT toolchain
          USE_SOURCE_PERMISSIONS PATTERN build EXCLUDE PATTERN __pycache__ EXCLUDE)
endif()

# The build tree serves as an installation too.
export(EXPORT LaminaTargets NAMESPACE Lamina:: FILE ${package}/LaminaTargets.cmake)
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/cmake cmake/*)
foreach(file IN LISTS files)
  configure_file(cmake/${file} ${package}/${file} COPYONLY)
endforeach()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/lamina)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/templates ${PROJECT_BINARY_DIR}/share/lamina/templates SYMBOLIC)
