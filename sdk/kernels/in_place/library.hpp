// The kernel library for cores without an operating system, whose RAM has no room for packed
// weights. It reads the weights in place, as the artifact stores them, and gives the portable
// kernel's bits. It needs no `prepare`, scratch, heap or exceptions: its buffers are on the stack,
// and their size does not depend on the layer. Besides this folder it uses only problem.cpp.
//
// - blocks.hpp cuts a tile into blocks of three pixels by up to 64 output channels.
// - gemm.hpp and depthwise.hpp are the two algorithms that find the sums of such a block.
// - output_stage.hpp turns the sums into results.
// - micro_kernels.hpp has the inner loops in plain C++. helium.hpp and dsp.hpp overload those that
//   their instructions make faster. Firmware is built for one core, so the compiler's flags choose
//   among them, and the tile's `isa` is ignored.
#pragma once

#include <cstdint>

#include "lamina/abi/kernel_library.h"

namespace lamina::kernels {
namespace in_place {

// These return null, or the reason why they cannot compute the call. X is the type of its x.
using Kernel = const char*(const lamina_convolution& call);
template <class X>
const char* run_as(const lamina_convolution& call);

lamina_status prepare(const lamina_convolution* whole, const lamina_host* host,
                      const lamina_prepared_convolution** prepared, lamina_error* error);
lamina_status run(const lamina_convolution& call, Kernel* f32, Kernel* int8, Kernel* int16,
                  lamina_error* error);

}  // namespace in_place

// Returns a library with kernels for those precisions. The linker can drop the code of the others.
template <bool HasF32, bool HasInt8, bool HasInt16>
const lamina_kernel_library& in_place_library() {
  static constexpr lamina_kernel_library functions{
      sizeof functions, in_place::prepare,
      [](const lamina_prepared_convolution*, const lamina_shape*, int64_t) -> int64_t { return 0; },
      [](const lamina_convolution* call, const lamina_prepared_convolution*, lamina_isa, void*,
         int64_t, lamina_error* error) {
        return in_place::run(*call, HasF32 ? in_place::run_as<float> : nullptr,
                             HasInt8 ? in_place::run_as<uint8_t> : nullptr,
                             HasInt16 ? in_place::run_as<int16_t> : nullptr, error);
      }};
  return functions;
}

}  // namespace lamina::kernels
