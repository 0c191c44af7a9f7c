// Compiled once for each instruction set.
#pragma once

#include "common/byte_table.hpp"
#include "convert/copy_body.hpp"

namespace lamina::convert {
namespace {

template <class Visit>
void visit_lane_type(DType dtype, Visit visit) {
  if (dtype == DType::i8) return visit(int8_t{});
  if (dtype == DType::u16) return visit(uint16_t{});
  visit_activation(dtype, visit);
}

void rescale(Area area, const Rescaling& how, Plane y, Plane x) {
  const float zero_point = how.zero_point, factor = how.factor;
  visit_lane_type(y.dtype, [&]<class Y>(Y) {
    visit_lane_type(x.dtype, [&]<class X>(X) {
      if constexpr (std::is_integral_v<X>) {
        map<Y, X>(
            area, how.limits, [=](Floats q) { return (q - zero_point) * factor; }, y, x);
      } else if constexpr (std::is_integral_v<Y>) {
        map<Y, X>(
            area, how.limits, [=](Floats real) { return real / factor; }, y, x);
      }
    });
  });
}

#if defined(__AVX2__) || defined(__ARM_NEON)

using Bytes = Vector<uint8_t, 4 * lanes>;

void look_up_rows(Area area, const uint8_t* table, Plane y, Plane x) {
  constexpr int count = sizeof(Bytes);
  alignas(64) uint8_t arranged[256];
  arrange_table<Bytes>(table, arranged);
  for (int64_t r = 0; r < area.rows; ++r) {
    for (int64_t c = 0; c < area.columns; c += count) {
      Bytes q[] = {load_bits<Bytes>(x.row<uint8_t>(r) + c)};
      look_up(q, arranged);
      store_some<uint8_t, count>(y.row<uint8_t>(r) + c, 1, area.columns - c, q[0]);
    }
  }
}

#endif

void look_up_bytes(Area area, const uint8_t* table, Plane y, Plane x) {
#if defined(__AVX2__) || defined(__ARM_NEON)
  if (x.stride == 1 && y.stride == 1) return look_up_rows(area, table, y, x);
#endif
  for (int64_t r = 0; r < area.rows; ++r) {
    const Row<uint8_t> to{y.row<uint8_t>(r), y.stride}, from{x.row<uint8_t>(r), x.stride};
    for (int64_t c = 0; c < area.columns; ++c) to[c] = table[from[c]];
  }
}

constexpr Kernels compiled{copy, rescale, look_up_bytes};

}  // namespace
}  // namespace lamina::convert
