// The last step of packing: it writes weights into a panel, in the type and the order that a
// micro-kernel reads.
#pragma once

#include <cstring>
#include <utility>

#include "kernels/packing.hpp"

namespace lamina::kernels {

// One plane of a panel, whose weights have the type Packed and lie KR of a filter side by side.
// `convert` takes a weight to what this plane holds of it.
template <class Packed, int KR, class Convert>
struct PanelPlane {
  // Writes the first `count` weights of one filter, less `zero`. The rest of the last KR become
  // zeros.
  template <class T>
  void write_column(const T* filter, ptrdiff_t count, int32_t zero, ptrdiff_t column) const {
    // Pieces of a fixed length are converted as whole vectors.
    constexpr ptrdiff_t together = 16;
    const ptrdiff_t pitch = nr * KR;
    Packed* to = weights + column * KR;
    const auto write = [&](const T* from, ptrdiff_t length) __attribute__((always_inline)) {
      Packed packed[together] = {};
      for (ptrdiff_t i = 0; i < length; ++i)
        packed[i] = static_cast<Packed>(convert(from[i] - zero));
      for (ptrdiff_t i = 0; i < length; i += KR, to += pitch)
        std::memcpy(to, packed + i, KR * sizeof(Packed));
    };
    ptrdiff_t first = 0;
    for (; first + together <= count; first += together) write(filter + first, together);
    if (first < count) write(filter + first, count - first);
  }

  // Does the same for `columns` filters that lie side by side, with `pitch` from one weight to the
  // next.
  template <class T>
  void write_rows(const T* filters, ptrdiff_t pitch, ptrdiff_t count, int32_t zero,
                  ptrdiff_t columns) const {
    ptrdiff_t k = 0;
    for (; k + KR <= count; k += KR) {
      const T* __restrict from = filters + k * pitch;
      Packed* __restrict to = weights + k * nr;
      for (ptrdiff_t n = 0; n < columns; ++n) {
        for (int j = 0; j < KR; ++j)
          to[n * KR + j] = static_cast<Packed>(convert(from[j * pitch + n] - zero));
      }
    }
    for (int j = 0; k + j < count; ++j) {
      for (ptrdiff_t n = 0; n < columns; ++n) {
        weights[k * nr + n * KR + j] =
            static_cast<Packed>(convert(filters[(k + j) * pitch + n] - zero));
      }
    }
  }

  Packed* weights;
  ptrdiff_t nr;
  Convert convert;
};

// Calls visit(PanelPlane) for each plane of a panel of that width. X is the type of the problem's
// input.
template <class X, class Visit>
void for_each_plane(const Packing& packing, uint8_t* panel, ptrdiff_t nr, Visit visit) {
  const auto visit_as = [&]<class Packed, int... KR>(Packed, std::integer_sequence<int, KR...>,
                                                     int plane, auto convert) {
    auto* weights = reinterpret_cast<Packed*>(panel) + plane * nr * packing.length;
    ((packing.kernel->kr == KR
          ? visit(PanelPlane<Packed, KR, decltype(convert)>{weights, nr, convert})
          : void()),
     ...);
  };
  const auto whole = [](auto weight) { return weight; };
  const bool has_bytes = packing.kernel->weight == DType::i8;
  constexpr std::integer_sequence<int, 1, 2> short_kr;
  if constexpr (std::is_same_v<X, float>) {
    visit_as(float{}, std::integer_sequence<int, 1>(), 0, whole);
  } else if constexpr (sizeof(X) == 1) {
    if (has_bytes) return visit_as(int8_t{}, std::integer_sequence<int, 2, 4, 8>(), 0, whole);
    visit_as(int16_t{}, short_kr, 0, whole);
  } else {
    if (packing.planes == 1) return visit_as(int16_t{}, short_kr, 0, whole);
    const auto visit_planes = [&](auto packed, auto kr) {
      visit_as(packed, kr, 0, [](int32_t weight) { return static_cast<int8_t>(weight); });
      visit_as(packed, kr, 1, [](int32_t weight) { return (weight + 128) >> 8; });
    };
    has_bytes ? visit_planes(int8_t{}, std::integer_sequence<int, 4>())
              : visit_planes(int16_t{}, short_kr);
  }
}

}  // namespace lamina::kernels
