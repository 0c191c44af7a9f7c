find_package(yaml-cpp REQUIRED)
lamina_core_library(driver lamina_detector lamina_passes lamina_quantizer lamina_schedule)
target_link_libraries(lamina_driver PRIVATE yaml-cpp)
