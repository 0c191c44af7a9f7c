cmake_minimum_required(VERSION 3.25)
project(waifu2x LANGUAGES CXX)

find_package(Lamina REQUIRED)
lamina_add_plugin(waifu2x axpy.cpp crop_center.cpp plugin.cpp)
