cmake_minimum_required(VERSION 3.25)
project(conv_gru LANGUAGES CXX)
find_package(Lamina REQUIRED)

lamina_add_plugin(conv_gru conv_gru.cpp)

enable_testing()
lamina_add_plugin_test(conv_gru)
