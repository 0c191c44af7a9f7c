// The maxima, sums and sums of squares of rows. Include it after simd.hpp.
//
// Maxima and sums of integers are the same on every target and for every slicing. Sums of floats
// are the same on every target, but depend on the layout and the slices.
//
// The last vector of a row may reach past its end, by less than LAMINA_OVERREAD_BYTES, which every
// view of a tile allows.
#if defined(LAMINA_KERNELS_REDUCTIONS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_KERNELS_REDUCTIONS_INL
#undef LAMINA_KERNELS_REDUCTIONS_INL
#else
#define LAMINA_KERNELS_REDUCTIONS_INL
#endif

#include "lamina/kernels/batches.hpp"
#include "lamina/kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::HWY_NAMESPACE {

// Calls visit(Floats, first column) along a row. Lanes past its end hold `padding`.
template <class T, class Visit>
HWY_INLINE void for_each_vector(const T* row, int64_t stride, int64_t count, float padding,
                                Visit visit) {
  int64_t c = 0;
  for (; stride == 1 && c + lanes <= count; c += lanes) visit(load(row + c), c);
  for (; c < count; c += lanes) {
    const int64_t left = std::min<int64_t>(count - c, lanes);
    const Floats values = stride == 1 ? load(row + c) : load_some(row + c * stride, stride, left);
    visit(hn::IfThenElse(hn::FirstN(LanesOf<float>(), left), values, splat(padding)), c);
  }
}

// Adds up integers from 0 to 2^31 without 64-bit lanes. One sum wraps, and a second one, of the
// upper halves, tells how often it did.
class LongSum {
 public:
  static constexpr int64_t capacity = 1 << 16;  // Of all lanes together.

  HWY_INLINE LongSum() : wrapped_(splat_int(0)), upper_(splat_int(0)) {}

  HWY_INLINE void add(Ints values) {
    const auto upper = hn::ShiftRight<16>(hn::BitCast(LanesOf<uint32_t>(), values));
    wrapped_ = wrapped_ + values;
    upper_ = upper_ + hn::BitCast(LanesOf<int32_t>(), upper);
  }
  HWY_INLINE int64_t total() const {
    const int64_t upper = int64_t{across(upper_)} << 16;
    return upper + static_cast<uint32_t>(across(wrapped_) - upper);
  }

 private:
  static HWY_INLINE uint32_t across(Ints sums) {
    const LanesOf<uint32_t> tag;
    return hn::GetLane(hn::SumOfLanes(tag, hn::BitCast(tag, sums)));
  }

  Ints wrapped_, upper_;
};

namespace reducing {

template <class T>
HWY_INLINE int32_t dense_maximum(const T* row, int64_t count) {
  const hn::ScalableTag<T> tag;
  constexpr int64_t width = hn::MaxLanes(tag);
  const auto lowest = hn::Set(tag, std::numeric_limits<T>::min());
  auto most = lowest;
  int64_t c = 0;
  for (; c + width <= count; c += width) most = hn::Max(most, hn::LoadU(tag, row + c));
  if constexpr (width == 1) {
    return hn::GetLane(most);
  } else {
    if (c < count) {
      const auto rest = hn::IfThenElse(hn::FirstN(tag, count - c), hn::LoadU(tag, row + c), lowest);
      most = hn::Max(most, rest);
    }
    // The topmost element of each 32 bits becomes their maximum.
    const LanesOf<std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>> wide;
    most = hn::Max(most, hn::BitCast(tag, hn::ShiftLeft<16>(hn::BitCast(wide, most))));
    if constexpr (sizeof(T) == 1) {
      most = hn::Max(most, hn::BitCast(tag, hn::ShiftLeft<8>(hn::BitCast(wide, most))));
    }
    return hn::GetLane(hn::MaxOfLanes(wide, hn::BitCast(wide, most))) >> (32 - 8 * sizeof(T));
  }
}

// This many values, or squares of bytes, can be added in one lane without overflow or much
// rounding.
inline constexpr int64_t lane_capacity = 256;

// Sums rows that lie side by side, as the channels of channels-last data do, with one row in each
// lane.
template <class T, bool with_squares>
void add_across_rows(Area area, Plane x, SumOf<T>* sums, SumOf<T>* squares) {
  using Partial = std::conditional_t<std::is_integral_v<T>, int32_t, float>;
  const LanesOf<Partial> tag;
  for (int64_t first = 0; first < area.columns; first += lane_capacity) {
    const int64_t last = std::min(first + lane_capacity, area.columns);
    for (int64_t r = 0; r < area.rows; r += lanes) {
      auto sum = hn::Zero(tag), square = sum, values = sum;
#pragma GCC unroll 4
      for (int64_t c = first; c < last; ++c) {
        if constexpr (std::is_integral_v<T>) {
          values = load_ints(x.row<T>(r) + c * x.stride);
        } else {
          values = load(x.row<T>(r) + c * x.stride);
        }
        sum = sum + values;
        if constexpr (with_squares) square = square + values * values;
      }
      Partial partial[2][lanes];
      hn::StoreU(sum, tag, partial[0]);
      hn::StoreU(square, tag, partial[1]);
      const auto flush = [&](int64_t count) __attribute__((always_inline)) {
        for (int64_t i = 0; i < count; ++i) sums[r + i] += partial[0][i];
        for (int64_t i = 0; with_squares && i < count; ++i) squares[r + i] += partial[1][i];
      };
      area.rows - r >= lanes ? flush(lanes) : flush(area.rows - r);
    }
  }
}

// The same for integers without their squares, with two rows in each lane and so without widening.
// The sum of the pairs wraps, but that of their upper halves does not, and the two give the rest.
template <class T>
void add_across_pairs(Area area, Plane x, int64_t* sums) {
  using Pair = hwy::UnsignedFromSize<2 * sizeof(T)>;
  constexpr int bits = 8 * sizeof(T);
  constexpr int64_t bias = -std::numeric_limits<T>::min();  // Makes the values unsigned.
  const hn::ScalableTag<Pair> tag;
  constexpr int64_t width = 2 * hn::MaxLanes(tag);
  for (int64_t first = 0; first < area.columns; first += lane_capacity) {
    const int64_t count = std::min(lane_capacity, area.columns - first);
    for (int64_t r = 0; r < area.rows; r += width) {
      auto both = hn::Zero(tag), upper = both;
      const T* column = x.row<T>(r) + first * x.stride;
#pragma GCC unroll 4
      for (int64_t c = 0; c < count; ++c, column += x.stride) {
        const auto pairs = hn::BitCast(tag, hn::LoadU(hn::ScalableTag<T>(), column)) ^
                           hn::Set(tag, static_cast<Pair>(bias << bits | bias));
        both = both + pairs;
        upper = upper + hn::ShiftRight<bits>(pairs);
      }
      Pair partial[width];
      hn::StoreInterleaved2(both - hn::ShiftLeft<bits>(upper), upper, tag, partial);
      const int64_t rows = std::min(width, area.rows - r);
      for (int64_t i = 0; i < rows; ++i) sums[r + i] += partial[i] - count * bias;
    }
  }
}

// The same for a target of one lane. The inner loop runs over the rows, which are adjacent.
template <class T>
void add_across_single_lanes(Area area, Plane x, int64_t* sums) {
  constexpr int64_t together = 64;
  for (int64_t first = 0; first < area.columns; first += lane_capacity) {
    const auto columns = static_cast<int>(std::min(lane_capacity, area.columns - first));
    for (int64_t r = 0; r < area.rows; r += together) {
      const auto rows = static_cast<int>(std::min(together, area.rows - r));
      int32_t partial[together] = {};
      const T* column = x.row<T>(r) + first * x.stride;
      for (int c = 0; c < columns; ++c, column += x.stride) {
        LAMINA_INDEPENDENT_PASSES
        for (int i = 0; i < rows; ++i) partial[i] += column[i];
      }
      for (int i = 0; i < rows; ++i) sums[r + i] += partial[i];
    }
  }
}

inline constexpr int64_t row_chunk = 128 * lane_capacity;

// Sums at most row_chunk adjacent integers, as 16-bit products.
template <class T, bool with_squares>
HWY_INLINE void add_dense_integers(int64_t count, const T* x, int64_t& total, int64_t& squares) {
  const hn::ScalableTag<int16_t> words;
  const LanesOf<int32_t> ints;
  constexpr int64_t width = hn::MaxLanes(words);
  Ints sum = splat_int(0), other_sum = sum;
  LongSum square;
  const auto add = [&](int64_t c, bool is_whole) __attribute__((always_inline)) {
    const auto stored = hn::LoadU(hn::Rebind<T, decltype(words)>(), x + c);
    hn::Vec<decltype(words)> values;
    if constexpr (sizeof(T) == 1) {
      values = hn::PromoteTo(words, stored);
    } else {
      values = stored;
    }
    if (!is_whole) values = hn::IfThenElseZero(hn::FirstN(words, count - c), values);
    sum = hn::ReorderWidenMulAccumulate(ints, values, hn::Set(words, 1), sum, other_sum);
    if constexpr (with_squares) {
      Ints others = splat_int(0);
      const Ints some = hn::ReorderWidenMulAccumulate(ints, values, values, splat_int(0), others);
      square.add(some + others);
    }
  };
  int64_t c = 0;
  for (; c + width <= count; c += width) add(c, true);
  if (c < count) add(c, false);
  total += hn::GetLane(hn::SumOfLanes(ints, sum + other_sum));
  if constexpr (with_squares) squares += square.total();
}

// A sum of floats is split into several partial sums here, so that it can be vectorised. A compiler
// may not do that itself, since it changes the rounding.
template <class T, bool with_squares>
HWY_INLINE void add_row(int64_t count, const T* x, int64_t stride, SumOf<T>& total,
                        SumOf<T>& squares) {
  constexpr int ways = std::is_integral_v<T> ? 1 : 8;
  for (; count > 0; count -= row_chunk, x += row_chunk * stride) {
    const int64_t length = std::min(count, row_chunk);
    if constexpr (std::is_integral_v<T>) {
      if (stride == 1) {
        add_dense_integers<T, with_squares>(length, x, total, squares);
        continue;
      }
    }
    SumOf<T> sum[ways] = {}, square[ways] = {};
    const auto add = [&](int way, SumOf<T> value) {
      sum[way] += value;
      if constexpr (with_squares) square[way] += value * value;
    };
    int64_t c = 0;
    for (; stride == 1 && c + ways <= length; c += ways) {
      for (int way = 0; way < ways; ++way) add(way, x[c + way]);
    }
    for (; c < length; ++c) add(0, x[c * stride]);
    for (int way = 0; way < ways; ++way) {
      total += sum[way];
      squares += square[way];
    }
  }
}

}  // namespace reducing

// Returns the maximum of a row that is not empty, or `least` if that is larger. NaN is ignored.
template <class T>
HWY_INLINE float maximum_of(const T* row, int64_t stride, int64_t count, float least = -infinity) {
  if constexpr (std::is_integral_v<T>) {
    if (stride == 1)
      return std::max(least, static_cast<float>(reducing::dense_maximum(row, count)));
  }
  Floats most = splat(least);
  for_each_vector(row, stride, count, -infinity,
                  [&](Floats values, int64_t) { most = greater(values, most); });
  return hn::GetLane(hn::MaxOfLanes(LanesOf<float>(), most));
}

// Adds each row to its entry of `sums`, and its squares to that of `squares`. Both are arrays of
// SumOf<T>, for the plane's type T, which is one that activations have.
template <bool with_squares>
void add_rows(Area area, Plane x, void* sums, void* squares) {
  visit_activation(x.dtype, [&]<class T>(T) {
    auto *sum = static_cast<SumOf<T>*>(sums), *square = static_cast<SumOf<T>*>(squares);
    if (x.row_stride != 1) {
      for (int64_t r = 0; r < area.rows; ++r) {
        SumOf<T> unused = 0;
        reducing::add_row<T, with_squares>(area.columns, x.row<T>(r), x.stride, sum[r],
                                           with_squares ? square[r] : unused);
      }
    } else if constexpr (std::is_integral_v<T> && !with_squares && lanes > 1) {
      reducing::add_across_pairs<T>(area, x, sum);
    } else if constexpr (std::is_integral_v<T> && !with_squares) {
      reducing::add_across_single_lanes<T>(area, x, sum);
    } else if constexpr (sizeof(T) == 1 || !with_squares) {
      reducing::add_across_rows<T, with_squares>(area, x, sum, square);
    } else {
      for (int64_t c = 0; c < area.columns; ++c) {
        const T* column = x.row<T>(0) + c * x.stride;
        for (int64_t r = 0; r < area.rows; ++r) {
          const SumOf<T> value = column[r];
          sum[r] += value;
          square[r] += value * value;
        }
      }
    }
  });
}

}  // namespace lamina::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
