cmake_minimum_required(VERSION 3.25)
project(selfie_segmentation LANGUAGES CXX)

find_package(Lamina REQUIRED)
lamina_add_plugin(selfie_segmentation transpose_bias.cpp)
