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

// One load fetches both ends of a step. That is left to scalar code, since few CPUs gather faster.
template <class Y>
void interpolate_run(int64_t count, Row<const int16_t> tables, Row<Y> y, Row<const int16_t> x) {
  constexpr int batch = 256, step = LAMINA_WIDE_TABLE_STEP;
  alignas(64) int32_t ends[batch];
  alignas(64) int16_t gathered[batch];
  for (int64_t first = 0; first < count; first += batch) {
    const int64_t length = std::min<int64_t>(count - first, batch);
    const int16_t* q = x.stride == 1 ? &x[first] : gathered;
    for (int64_t i = 0; i < length && x.stride != 1; ++i) gathered[i] = x[first + i];
#pragma GCC unroll 8
    for (int64_t i = 0; i < length; ++i) {
      ends[i] = load_bits<int32_t>(&tables[first + i] + 32768 / step + (q[i] >> 6));
      asm("" : "+m"(ends[i]));
    }
    for (int64_t i = 0; i < length; i += lanes) {
      const Ints both = load_bits<Ints>(ends + i), start = both << 16 >> 16;
      const Ints rise = ((both >> 16) - start) * (load_ints(q + i) & (step - 1));
      store_some<Y, lanes>(&y[first + i], y.stride, length - i,
                           narrow<Y>(start + ((rise + step / 2) >> 6)));
    }
  }
}

void interpolate(Area area, Plane y, Plane x, Plane tables) {
  for (int64_t r = 0; r < area.rows; ++r) {
    const Row<const int16_t> from{x.row<int16_t>(r), x.stride},
        table{tables.row<int16_t>(r), tables.stride};
    if (y.dtype == DType::u8) {
      interpolate_run<uint8_t>(area.columns, table, {y.row<uint8_t>(r), y.stride}, from);
    } else {
      interpolate_run<int16_t>(area.columns, table, {y.row<int16_t>(r), y.stride}, from);
    }
  }
}

constexpr Kernels compiled{copy, rescale, look_up_bytes, interpolate};

}  // namespace
}  // namespace lamina::convert
