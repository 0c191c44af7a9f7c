# A port to start from. Copy this folder: docs/plugins/hardware.md says what to change.
cmake_minimum_required(VERSION 3.25)
project(my_port LANGUAGES C)
find_package(Lamina REQUIRED)

set(CMAKE_C_STANDARD 11)
add_executable(check_port check_port.c my_port.c)
target_link_libraries(check_port PRIVATE Lamina::runtime)
