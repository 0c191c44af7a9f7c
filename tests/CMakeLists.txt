# Tests are quick to compile rather than to run: the time is spent in the libraries.
set(CMAKE_CXX_FLAGS_RELEASE -O0)
# Beside bin/, so that they find the built-in plugins as the command does.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
if(LAMINA_SANITIZERS)
  add_compile_definitions(LAMINA_SANITIZED)
endif()

if(CMAKE_CROSSCOMPILING)
  # Debian has GoogleTest for another architecture only as sources.
  block()
    set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)
    set(INSTALL_GTEST OFF)
    add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
  endblock()
else()
  find_package(GTest REQUIRED)
endif()

# One GoogleTest program of the current folder's *_test.cpp, linked to the given libraries.
function(lamina_add_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE lamina_test_support GTest::gmock GTest::gtest_main
                                              ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_tests)
  # GoogleTest reports success when every test was skipped. Its summary then ends like this.
  set_tests_properties(${name} PROPERTIES
                       SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests.\n(.  SKIPPED [^\n]*\n)+$")
endfunction()

# Most tests need the compiler, which a board's build lacks.
if(LAMINA_RUNTIME_ONLY)
  add_subdirectory(arm)
  add_subdirectory(sdk/kernels)
  return()
endif()

file(GLOB_RECURSE lists CONFIGURE_DEPENDS */CMakeLists.txt)
list(REMOVE_ITEM lists ${CMAKE_CURRENT_LIST_FILE})
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

# Tests that run the command beside a peer, such as ONNX Runtime: one CTest entry per file.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
# These need cross builds and QEMU: see .ci/cross and .ci/firmware.
list(FILTER scripts EXCLUDE REGEX "^(arm|firmware)/")
foreach(script IN LISTS scripts)
  add_test(NAME ${script} COMMAND Python3::Interpreter -m pytest -q -rs -p no:cacheprovider ${script}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  # conftest.py gives that status when every test of the file was skipped.
  set_tests_properties(${script} PROPERTIES ENVIRONMENT LAMINA_BUILD=${PROJECT_BINARY_DIR}
                                            SKIP_RETURN_CODE 77)
endforeach()
