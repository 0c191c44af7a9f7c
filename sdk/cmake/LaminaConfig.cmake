# find_package(Lamina) gives Lamina::sdk, Lamina::runtime and lamina_add_plugin().
include(${CMAKE_CURRENT_LIST_DIR}/LaminaTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/LaminaPlugin.cmake)
