cmake_minimum_required(VERSION 3.25)
project(snake LANGUAGES CXX)

find_package(Lamina REQUIRED)
lamina_add_plugin(snake snake.cpp)
