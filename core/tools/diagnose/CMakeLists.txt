lamina_core_library(diagnose lamina_driver lamina_measure lamina_simulator)
find_package(yaml-cpp REQUIRED)
target_link_libraries(lamina_diagnose PRIVATE yaml-cpp)
include(page/page.cmake)
