cmake_minimum_required(VERSION 3.25)
project(my_layer LANGUAGES C)
find_package(Lamina REQUIRED)

set(CMAKE_C_STANDARD 11)
lamina_add_plugin(my_layer my_layer.c)

# The test is the layer's last example, which says what its output must be.
enable_testing()
lamina_add_plugin_test(my_layer)
