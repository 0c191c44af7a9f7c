cmake_minimum_required(VERSION 3.25)
project(gate LANGUAGES CXX)
find_package(Lamina REQUIRED)

lamina_add_plugin(gate gate.cpp)

enable_testing()
lamina_add_plugin_test(gate)
