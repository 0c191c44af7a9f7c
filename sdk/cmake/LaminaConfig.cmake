# find_package(Lamina) gives Lamina::sdk, Lamina::runtime, lamina_add_plugin(),
# lamina_add_plugin_test(), and in LAMINA_COMMAND the path of `lamina`.
include(${CMAKE_CURRENT_LIST_DIR}/LaminaTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/LaminaPlugin.cmake)
get_filename_component(LAMINA_COMMAND ${CMAKE_CURRENT_LIST_DIR}/../../../bin/lamina ABSOLUTE)
