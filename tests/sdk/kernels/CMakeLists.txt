# These tests need only the library, and are optimised, so that emulators can run them too.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(kernels_tests ${sources} ${PROJECT_SOURCE_DIR}/sdk/kernels/in_place/library.cpp)
target_compile_options(kernels_tests PRIVATE -O1)
target_link_libraries(kernels_tests PRIVATE lamina_kernels lamina_registry GTest::gtest_main)
add_test(NAME kernels COMMAND kernels_tests)
