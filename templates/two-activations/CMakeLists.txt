cmake_minimum_required(VERSION 3.25)
project(my_layer LANGUAGES CXX)
find_package(Lamina REQUIRED)

lamina_add_plugin(my_layer my_layer.cpp)

enable_testing()
lamina_add_plugin_test(my_layer my_layer_test.cpp)
