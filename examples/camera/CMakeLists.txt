cmake_minimum_required(VERSION 3.25)
project(camera LANGUAGES C)
find_package(Lamina REQUIRED)

add_executable(camera camera.c)
target_link_libraries(camera PRIVATE Lamina::runtime)
