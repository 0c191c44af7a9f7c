// Compiled once for each instruction set.
#pragma once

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

// A table of 256 bytes, in the form that the instruction set can index in registers.
class ByteTable {
 public:
#if defined(__AVX512F__)
  explicit ByteTable(const uint8_t* table) { std::memcpy(parts_, table, 256); }

  // Without VBMI only words can be permuted, so each index finds a pair of entries and picks one.
  Bytes operator()(Bytes q) const {
    using Words = Vector<uint16_t, 32>;
    const auto entries = [&](Words index) {
      const auto pair = __m512i(index >> 1);
      const auto low = Words(_mm512_permutex2var_epi16(parts_[0], pair, parts_[1]));
      const auto high = Words(_mm512_permutex2var_epi16(parts_[2], pair, parts_[3]));
      return ((index & 128) != 0 ? high : low) >> ((index & 1) << 3);
    };
    return Bytes((entries(Words(q)) & 255) | entries(Words(q) >> 8) << 8);
  }

 private:
  __m512i parts_[4];
#elif defined(__AVX2__)
  // A shuffle indexes 16 entries, and gives 0 for a negative index. As the index falls by 16 a
  // step, it collects all parts up to its own; each is stored as its difference from the one
  // before.
  explicit ByteTable(const uint8_t* table) {
    for (int i = 0; i < 16; ++i) {
      auto part = load_bits<__m128i>(table + 16 * i);
      if (i % 8 != 0) part ^= load_bits<__m128i>(table + 16 * (i - 1));
      parts_[i] = _mm256_broadcastsi128_si256(part);
    }
  }

  Bytes operator()(Bytes q) const {
    __m256i low{}, high{};
    Bytes index = q & 127;
    for (int i = 0; i < 8; ++i, index -= 16) {
      low ^= _mm256_shuffle_epi8(parts_[i], __m256i(index));
      high ^= _mm256_shuffle_epi8(parts_[8 + i], __m256i(index));
    }
    return Bytes(_mm256_blendv_epi8(low, high, __m256i(q)));
  }

 private:
  __m256i parts_[16];
#else
  explicit ByteTable(const uint8_t* table) {
    for (int i = 0; i < 4; ++i) parts_[i] = vld1q_u8_x4(table + 64 * i);
  }

  Bytes operator()(Bytes q) const {
    return vqtbl4q_u8(parts_[0], q) | vqtbl4q_u8(parts_[1], q - 64) |
           vqtbl4q_u8(parts_[2], q - 128) | vqtbl4q_u8(parts_[3], q - 192);
  }

 private:
  uint8x16x4_t parts_[4];
#endif
};

void look_up_rows(Area area, const uint8_t* table, Plane y, Plane x) {
  constexpr int count = sizeof(Bytes);
  const ByteTable entries(table);
  for (int64_t r = 0; r < area.rows; ++r) {
    for (int64_t c = 0; c < area.columns; c += count) {
      store_some<uint8_t, count>(y.row<uint8_t>(r) + c, 1, area.columns - c,
                                 entries(load_bits<Bytes>(x.row<uint8_t>(r) + c)));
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
