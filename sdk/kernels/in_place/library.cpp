#include "kernels/in_place/library.hpp"

#include "kernels/call.hpp"
#include "kernels/in_place/blocks.hpp"
#include "kernels/in_place/depthwise.hpp"
#include "kernels/in_place/gemm.hpp"

namespace lamina::kernels::in_place {
namespace {

// Positions in an image are counted in ptrdiff_t, which may have 32 bits.
bool has_small_positions(const Problem& problem) {
  for (const Axis axis : {depth, height, width}) {
    if (std::max(problem.stride[axis], problem.dilation[axis]) >= farthest_position ||
        problem.span(axis, problem.y.extent[axis]) >= farthest_position ||
        problem.pad[axis] >= farthest_position || problem.pad[axis] <= -farthest_position) {
      return false;
    }
  }
  return true;
}

// This is apart so that the stack holds the copy only for a plugin that needs it.
[[gnu::noinline]] lamina_status run_completed(const lamina_convolution& given, Kernel* f32,
                                              Kernel* int8, Kernel* int16, lamina_error* error) {
  lamina_convolution call = completed(given);
  call.size = sizeof call;
  return run(call, f32, int8, int16, error);
}

}  // namespace

template <class X>
const char* run_as(const lamina_convolution& call) {
  Problem problem(call);
  if (problem.y.channels == 0 || product(problem.y.extent) == 0) return nullptr;
  if (!has_small_positions(problem)) return "a window reaches over more than 2^28 pixels";
  if (sizeof(X) == 1 && largest_sum_of_bytes(problem) > INT32_MAX) {
    return "on this core, the sums of 8-bit products must fit int32 for every input";
  }
  make_rows_a_line(problem);
  if (Depthwise<X>::suits(problem)) {
    run_blocks<Depthwise<X>>(problem);
  } else {
    run_blocks<Gemm<X>>(problem);
  }
  return nullptr;
}

template const char* run_as<float>(const lamina_convolution&);
template const char* run_as<uint8_t>(const lamina_convolution&);
template const char* run_as<int16_t>(const lamina_convolution&);

lamina_status prepare(const lamina_convolution* whole, const lamina_host* /*host*/,
                      const lamina_prepared_convolution** prepared, lamina_error* error) {
  *prepared = nullptr;
  const char* fault = Problem::check(completed(*whole));
  return fault == nullptr ? LAMINA_OK : refuse_operands(error, fault);
}

lamina_status run(const lamina_convolution& call, Kernel* f32, Kernel* int8, Kernel* int16,
                  lamina_error* error) {
  if (call.size < sizeof call) return run_completed(call, f32, int8, int16, error);
  const char* fault = Problem::check(call);
  if (fault == nullptr) {
    Kernel* kernel = call.x->dtype == LAMINA_U8 ? int8 : call.x->dtype == LAMINA_I16 ? int16 : f32;
    fault = kernel ? kernel(call) : "its kernels for the type of x were not linked";
  }
  return fault == nullptr ? LAMINA_OK : refuse_operands(error, fault);
}

}  // namespace lamina::kernels::in_place
