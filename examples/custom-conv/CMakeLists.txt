cmake_minimum_required(VERSION 3.25)
project(custom_conv LANGUAGES CXX)
find_package(Lamina REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)

lamina_add_plugin(custom_conv custom_conv.cpp)
target_link_libraries(custom_conv PRIVATE Eigen3::Eigen)

enable_testing()
lamina_add_plugin_test(custom_conv)
