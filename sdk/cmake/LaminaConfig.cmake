# find_package(Lamina) gives Lamina::sdk, Lamina::runtime, lamina_add_plugin(),
# lamina_add_plugin_test(), lamina_add_static_plugins(), lamina_add_firmware(), and in LAMINA_COMMAND
# the path of `lamina`.

# A plugin's project may be a subfolder of one that has found Lamina already.
if(TARGET Lamina::sdk AND LAMINA_COMMAND)
  return()
endif()

# For a bare core, CMake would warn that Lamina::runtime is a shared library, although it is not used.
get_property(lamina_has_shared GLOBAL PROPERTY TARGET_SUPPORTS_SHARED_LIBS)
set_property(GLOBAL PROPERTY TARGET_SUPPORTS_SHARED_LIBS TRUE)
include(${CMAKE_CURRENT_LIST_DIR}/LaminaTargets.cmake)
set_property(GLOBAL PROPERTY TARGET_SUPPORTS_SHARED_LIBS ${lamina_has_shared})
unset(lamina_has_shared)
include(${CMAKE_CURRENT_LIST_DIR}/LaminaPlugin.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/LaminaStatic.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/LaminaFirmware.cmake)
# For lamina/eigen.hpp: the system's Eigen, or else the copy that came with Lamina.
find_package(Eigen3 3.4 QUIET NO_MODULE PATHS ${CMAKE_CURRENT_LIST_DIR}/../../../share/lamina/eigen)
if(TARGET Eigen3::Eigen)
  target_link_libraries(Lamina::sdk INTERFACE Eigen3::Eigen)
endif()
# For lamina/kernels/: the version of Highway that they were written for. A build tree has no copy,
# and uses the system's, as it was built with.
get_filename_component(lamina_highway ${CMAKE_CURRENT_LIST_DIR}/../../../share/lamina/highway ABSOLUTE)
if(EXISTS ${lamina_highway})
  target_include_directories(Lamina::sdk INTERFACE ${lamina_highway})
endif()
unset(lamina_highway)
get_filename_component(LAMINA_COMMAND ${CMAKE_CURRENT_LIST_DIR}/../../../bin/lamina ABSOLUTE)
