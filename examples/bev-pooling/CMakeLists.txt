cmake_minimum_required(VERSION 3.25)
project(bev_pool LANGUAGES CXX)
find_package(Lamina REQUIRED)

lamina_add_plugin(bev_pool bev_pool.cpp)

enable_testing()
lamina_add_plugin_test(bev_pool)
