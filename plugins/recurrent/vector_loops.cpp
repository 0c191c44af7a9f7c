#include "recurrent/vector_loops.hpp"

#include "lamina/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "recurrent/vector_loops.cpp"
#include "lamina/kernels/simd.hpp"

#include "lamina/kernels/exponential-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::recurrent::HWY_NAMESPACE {
namespace {

using namespace lamina::HWY_NAMESPACE;

template <bool is_sigmoid>
void squash(float* values, int64_t count, float clip) {
  for (int64_t i = 0; i < count; i += lanes) {
    const Floats x = clamp(load_some(values + i, 1, count - i), -clip, clip);
    store_some(is_sigmoid ? sigmoid(x) : hyperbolic_tangent(x), values + i, 1, count - i);
  }
}

template <class T>
void quantize_to(const float* reals, int64_t count, const lamina_quantization& q, T* into) {
  const Grid<T> grid(q.scales[0], q.zero_points ? q.zero_points[0] : 0);
  const auto low = static_cast<float>(grid.low - grid.zero_point),
             high = static_cast<float>(grid.high - grid.zero_point);
  for (int64_t i = 0; i < count; i += lanes) {
    // As lamina_quantize(), which also takes NaN to the lower end.
    Floats steps = load_some(reals + i, 1, count - i) / grid.scale;
    steps = lesser(greater(steps, splat(low)), splat(high));
    const Ints rounded =
        bits_of(steps + no_fraction) - splat_int(no_fraction_bits - grid.zero_point);
    store_some(narrow<T>(rounded), into + i, 1, count - i);
  }
}

void quantize(const float* reals, int64_t count, const lamina_quantization& grid, DType dtype,
              void* into) {
  dtype == DType::u8 ? quantize_to(reals, count, grid, static_cast<uint8_t*>(into))
                     : quantize_to(reals, count, grid, static_cast<int16_t*>(into));
}

// The compiler vectorises these loops, with whatever conversions from int64 the target has.
template <class Sum>
void add_sums_of(const Sum* HWY_RESTRICT sums, int64_t count, float input_scale,
                 const lamina_quantization& weights, float* HWY_RESTRICT into) {
  const float* HWY_RESTRICT scales = weights.scales;
  if (weights.count == 1) {
    for (int64_t i = 0; i < count; ++i)
      into[i] += static_cast<float>(sums[i]) * (input_scale * scales[0]);
  } else {
    for (int64_t i = 0; i < count; ++i)
      into[i] += static_cast<float>(sums[i]) * (input_scale * scales[i]);
  }
}

void add_sums(const void* sums, DType dtype, int64_t count, float input_scale,
              const lamina_quantization& weights, float* into) {
  dtype == DType::i32
      ? add_sums_of(static_cast<const int32_t*>(sums), count, input_scale, weights, into)
      : add_sums_of(static_cast<const int64_t*>(sums), count, input_scale, weights, into);
}

constexpr VectorLoops compiled{squash<true>, squash<false>, quantize, add_sums};

}  // namespace
}  // namespace lamina::recurrent::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::recurrent {

const VectorLoops& vector_loops_for(const Tile& tile) {
  return LAMINA_DISPATCH(tile.isa(), compiled);
}

}  // namespace lamina::recurrent
#endif
