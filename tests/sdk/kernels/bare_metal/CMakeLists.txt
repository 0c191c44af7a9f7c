# The in-place kernel library against its definition, on a board of examples/firmware. This is a
# project of its own, which tests/firmware builds with the board's toolchain file and runs in QEMU.
cmake_minimum_required(VERSION 3.25)
if(NOT CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  return()
endif()
project(bare_metal_kernels CXX)
set(CMAKE_CXX_STANDARD 20)

cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../../..)
include(${root}/examples/firmware/board.cmake)
add_image(main.cpp vector_loops.cpp ../random_trials.cpp ../runner.cpp ../trial.cpp
          ${root}/sdk/kernels/in_place/library.cpp ${root}/sdk/kernels/problem.cpp)
target_include_directories(image PRIVATE .. ${root}/sdk ${root}/sdk/include)
# Highway's headers must be found without the host's C library, which lies beside them.
find_path(HIGHWAY hwy/highway.h PATHS /usr/include REQUIRED)
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/third_party)
file(CREATE_LINK ${HIGHWAY}/hwy ${CMAKE_BINARY_DIR}/third_party/hwy SYMBOLIC)
target_include_directories(image SYSTEM PRIVATE ${CMAKE_BINARY_DIR}/third_party)
target_compile_options(image PRIVATE -Os -ffp-contract=off -Wall -Werror)
# The test links parts of the C++ library that name the tables for unwinding and a heap.
target_link_options(image PRIVATE LINKER:--defsym=__exidx_start=0,--defsym=__exidx_end=0,--defsym=end=stack_bottom)
target_link_libraries(image PRIVATE nosys)
