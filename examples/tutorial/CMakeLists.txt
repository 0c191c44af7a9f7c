# The layer of docs/plugins/tutorial.md after each of its steps: libstep1.so to libstep4.so.
cmake_minimum_required(VERSION 3.25)
project(tutorial LANGUAGES CXX)
find_package(Lamina REQUIRED)

enable_testing()
foreach(step step1 step2 step3 step4)
  lamina_add_plugin(${step} ${step}.cpp)
  lamina_add_plugin_test(${step})
endforeach()
