cmake_minimum_required(VERSION 3.25)
project(deformable_attention LANGUAGES CXX)
find_package(Lamina REQUIRED)

lamina_add_plugin(deformable_attention deformable_attention.cpp)

enable_testing()
lamina_add_plugin_test(deformable_attention)
