// The kernel library: the one convolution and matrix product that built-in layers and users' layers
// share. lamina/abi/kernel_library.h is its interface, and lamina/kernels/convolution.hpp wraps
// that for C++. It knows views and nothing of nodes or graphs.
//
// It has three levels:
// - A Problem (problem.hpp) is a call's views, checked and put into plain numbers.
// - A driver (driver.hpp) is one algorithm: the indirect GEMM, depthwise or Winograd. It is
//   compiled once. It packs the weights, cuts a tile into blocks that stay in cache, and lists
//   pointers to their pixels.
// - A micro-kernel (micro/micro_kernels.hpp) is an inner loop, compiled for each instruction set.
//   It sees only pointers and sizes, so strides, padding, batches and axes concern the drivers
//   alone.
//
// The portable kernel (portable.cpp) defines every result, and takes what no driver does. Nothing
// here throws, and only `prepare` allocates.
//
// To add an algorithm, derive it from Driver and list it in prepare() of library.cpp.
#pragma once

#include "lamina/abi/kernel_library.h"

namespace lamina::kernels {

const lamina_kernel_library& library();

}  // namespace lamina::kernels
