find_package(Boost MODULE REQUIRED)
lamina_core_library(registry lamina_graph ${CMAKE_DL_LIBS})
target_link_libraries(lamina_registry PRIVATE Boost::headers)
