cmake_minimum_required(VERSION 3.25)
project(graph_passes LANGUAGES CXX)
find_package(Lamina REQUIRED)

lamina_add_plugin(graph_passes merge_convolutions.cpp upsample_last.cpp)

enable_testing()
lamina_add_plugin_test(graph_passes)
