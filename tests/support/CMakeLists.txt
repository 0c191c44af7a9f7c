file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(lamina_test_support STATIC ${sources})
target_link_libraries(lamina_test_support PUBLIC lamina_interpreter)
target_compile_options(lamina_test_support PRIVATE -O1)
