// The micro-kernels that rescale and look up.
#include "convert/micro_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "convert/micro_kernels.cpp"
#include "lamina/kernels/simd.hpp"

#include "lamina/kernels/map-inl.hpp"
#include "lamina/kernels/tables-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::convert::HWY_NAMESPACE {
namespace {

using namespace lamina::HWY_NAMESPACE;

template <class Visit>
void visit_lane_type(DType dtype, Visit visit) {
  if (may_occur_here(DType::i8) && dtype == DType::i8) return visit(int8_t{});
  if (may_occur_here(DType::u16) && dtype == DType::u16) return visit(uint16_t{});
  visit_activation(dtype, visit);
}

// Tells whether the conversion only flips the top bit of bytes. A model that comes with int8 inputs
// and outputs has that at both of its ends, since activations are unsigned.
bool flips_bytes(const Rescaling& how, DType to, DType from) {
  const bool to_unsigned = to == DType::u8 && from == DType::i8;
  if (!to_unsigned && (to != DType::i8 || from != DType::u8)) return false;
  const float least = to_unsigned ? 0 : INT8_MIN, zero = static_cast<float>(how.limits.zero_point);
  return how.factor == 1 && zero - how.zero_point == (to_unsigned ? 128.0F : -128.0F) &&
         how.limits.low + zero <= least && how.limits.high + zero >= least + UINT8_MAX;
}

void flip_bytes(Area area, Plane y, Plane x) {
  const auto columns = static_cast<ptrdiff_t>(area.columns);
  for (int64_t r = 0; r < area.rows; ++r) {
    uint8_t *const to = y.row<uint8_t>(r), *const from = x.row<uint8_t>(r);
    LAMINA_INDEPENDENT_PASSES
    for (ptrdiff_t c = 0; c < columns; ++c) to[c] = from[c] ^ 0x80;
  }
}

void rescale(Area area, const Rescaling& how, Plane y, Plane x) {
  if (lanes == 1 && y.stride == 1 && x.stride == 1 && flips_bytes(how, y.dtype, x.dtype))
    return flip_bytes(area, y, x);
  const float zero_point = how.zero_point, factor = how.factor;
  visit_lane_type(y.dtype, [&]<class Y>(Y) {
    visit_lane_type(x.dtype, [&]<class X>(X) {
      if constexpr (std::is_same_v<X, int16_t> && std::is_same_v<Y, uint8_t>) {
        // This is the conversion that mixed precision has between its layers.
        const auto from_symmetric = [=](Floats q) { return q * factor; };
        if (zero_point == 0) return map<Y, X>(area, how.limits, from_symmetric, y, x);
      }
      if constexpr (std::is_integral_v<X>) {
        const auto from_integers = [=](Floats q) { return (q - zero_point) * factor; };
        map<Y, X>(area, how.limits, from_integers, y, x);
      } else if constexpr (std::is_integral_v<Y>) {
        map<Y, X>(area, how.limits, Division(factor), y, x);
      }
    });
  });
}

void look_up_any(Area area, Plane y, Plane x, Plane tables) {
  visit_activation(y.dtype, [&]<class Y>(Y) { look_up_each<Y>(area, y, x, tables); });
}

template <int step>
void interpolate_any(Area area, Plane y, Plane x, Plane tables) {
  const auto kernel =
      y.dtype == DType::u8 ? interpolate<uint8_t, step> : interpolate<int16_t, step>;
  kernel(area, y, x, tables);
}

void affine(Area area, Plane y, Plane x, Plane gains, Plane offsets) {
  map<float, float, float, float>(
      area, {}, [](Floats value, Floats gain, Floats offset) { return value * gain + offset; }, y,
      x, gains, offsets);
}

void quantized_affine(const Rescaling& how, float to_steps, Area area, Plane y, Plane x,
                      Plane gains, Plane offsets) {
  const auto formula = [zero = how.zero_point, step = how.factor, to_steps](Floats q, Floats gain,
                                                                            Floats offset) {
    return ((q - zero) * step * gain + offset) * to_steps;
  };
  visit_activation(y.dtype, [&]<class Y>(Y) {
    visit_activation(x.dtype, [&]<class X>(X) {
      if constexpr (std::is_integral_v<X> && std::is_integral_v<Y>)
        map<Y, X, float, float>(area, how.limits, formula, y, x, gains, offsets);
    });
  });
}

constexpr MicroKernels compiled{rescale,
                                look_up_bytes,
                                look_up_any,
                                interpolate_any<LAMINA_WIDE_TABLE_STEP>,
                                interpolate_any<LAMINA_SHORT_TABLE_STEP>,
                                affine,
                                quantized_affine};

}  // namespace
}  // namespace lamina::convert::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::convert {

const MicroKernels& micro_kernels_for(const Tile& tile) {
  return LAMINA_DISPATCH(tile.isa(), compiled);
}

}  // namespace lamina::convert
#endif
