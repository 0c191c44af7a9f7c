# find_package(Lamina) gives Lamina::sdk, Lamina::runtime, lamina_add_plugin(),
# lamina_add_plugin_test(), and in LAMINA_COMMAND the path of `lamina`.
include(${CMAKE_CURRENT_LIST_DIR}/LaminaTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/LaminaPlugin.cmake)
# For lamina/eigen.hpp: the system's Eigen, or else the copy that came with Lamina.
find_package(Eigen3 3.4 QUIET NO_MODULE PATHS ${CMAKE_CURRENT_LIST_DIR}/../../../share/lamina/eigen)
if(TARGET Eigen3::Eigen)
  target_link_libraries(Lamina::sdk INTERFACE Eigen3::Eigen)
endif()
get_filename_component(LAMINA_COMMAND ${CMAKE_CURRENT_LIST_DIR}/../../../bin/lamina ABSOLUTE)
