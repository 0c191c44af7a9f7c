// The micro-kernels of Softmax, LogSoftmax and MaskedSoftmax.
#include "norm/softmax_micro_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "norm/softmax_micro_kernels.cpp"
#include "lamina/kernels/simd.hpp"

#include "lamina/kernels/exponential-inl.hpp"
#include "lamina/kernels/map-inl.hpp"
#include "lamina/kernels/reductions-inl.hpp"
#include "lamina/kernels/tables-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::norm::HWY_NAMESPACE {
namespace {

using namespace lamina::HWY_NAMESPACE;

void raise_maxima(Area area, Plane x, float* maxima) {
  visit_activation(x.dtype, [&]<class T>(T) {
    for (int64_t r = 0; r < area.rows; ++r) {
      maxima[r] = maximum_of(x.row<T>(r), x.stride, area.columns, maxima[r]);
    }
  });
}

// Returns e^x for an x of at most 0, in the units of a layer of type T. Only int8 can use a table
// for this, since one for int16 would not fit a scratchpad. The series also gives the same bits
// everywhere.
template <class T, class V>
HWY_INLINE V exponential_in_units(V x) {
  // Smaller results would be subnormal, which some processors are very slow to compute.
  const auto unless_tiny = [](Floats power, Floats v) {
    return hn::IfThenZeroElse(power < -80, v);
  };
  V shifted;
  const V fraction = split_exponential(each(unless_tiny, x, x), shifted);
  const V e = fraction * two_to_the(shifted, std::is_integral_v<T> ? exponential_bits : 0);
  return each(unless_tiny, x, e);
}

// These add up results of exponential_in_units(), to the same sum in any order.
class FixedPointSum {
 public:
  HWY_INLINE explicit FixedPointSum(const Exponentials&) {}

  HWY_INLINE void add(Floats e) { sum_.add(truncate(at_least(e, splat(0)))); }  // NaN counts as 0.
  HWY_INLINE int64_t total() const { return sum_.total(); }

 private:
  LongSum sum_;
};

class RoundedSum {
 public:
  HWY_INLINE explicit RoundedSum(const Exponentials& how)
      : sum_(hn::Zero(doubles)), rounder_(hn::Set(doubles, how.rounder)) {}

  HWY_INLINE void add(Floats e) {
#if HWY_TARGET == HWY_SCALAR
    sum_ = sum_ + rounded(e);
#else
    const hn::Half<LanesOf<float>> half;
    sum_ = sum_ + (rounded(hn::LowerHalf(half, e)) + rounded(hn::UpperHalf(half, e)));
#endif
  }
  HWY_INLINE double total() const { return hn::GetLane(hn::SumOfLanes(doubles, sum_)); }

 private:
  static constexpr hn::ScalableTag<double> doubles{};
  using Doubles = hn::Vec<hn::ScalableTag<double>>;

  template <class Half>
  HWY_INLINE Doubles rounded(Half e) const {
    return (hn::PromoteTo(doubles, e) + rounder_) - rounder_;
  }

  Doubles sum_, rounder_;
};

// Returns the sum of exponential(values) along a row. Lanes past its end are given `padding`.
template <class T, class X, class Exponential>
HWY_INLINE SumOf<T> sum_of_row(Exponentials how, const X* row, int64_t stride, int64_t count,
                               float padding, Exponential exponential) {
  SumOf<T> total = 0;
  for (int64_t first = 0; first < count; first += LongSum::capacity) {
    std::conditional_t<std::is_integral_v<T>, FixedPointSum, RoundedSum> sum(how);
    const auto add = [&](Floats values, int64_t) __attribute__((always_inline)) {
      sum.add(exponential(values));
    };
    for_each_vector(row + first * stride, stride, std::min(count - first, LongSum::capacity),
                    padding, add);
    total += sum.total();
  }
  return total;
}

// The table is indexed by a value's distance below the maximum.
HWY_INLINE int32_t entry_for(const int32_t* table, float maximum, uint8_t q) {
  return table[(static_cast<int32_t>(maximum) - q) & 255];
}

void add_exponentials(Exponentials how, const float* maxima, Area area, Plane x, void* sums) {
  visit_activation(x.dtype, [&]<class T>(T) {
    for (int64_t r = 0; r < area.rows; ++r) {
      const T* row = x.row<T>(r);
      SumOf<T> sum = 0;
      if constexpr (std::is_same_v<T, uint8_t>) {
        for (int64_t c = 0; c < area.columns; ++c) {
          sum += entry_for(how.table, maxima[r], row[c * x.stride]);
        }
      } else {
        const auto exponential = [maximum = maxima[r], step = how.step](Floats v) {
          return exponential_in_units<T>((v - maximum) * step);
        };
        sum = sum_of_row<T>(how, row, x.stride, area.columns, -infinity, exponential);
      }
      static_cast<SumOf<T>*>(sums)[r] += sum;
    }
  });
}

// Multiplies each row of exponentials by its gain.
template <class Y, class Kept>
void apply_gains(const float* gains, Limits limits, Area area, Plane y, Plane kept) {
  const auto formula_of = [gains](int64_t r) {
    return [gain = gains[r]](Floats e) { return e * gain; };
  };
  map_rows<Y, Kept>(area, limits, formula_of, y, kept);
}

template <class Y>
void scale_entries(const int32_t* table, float maximum, float gain, Limits limits, int64_t count,
                   Plane y, Plane x) {
  int32_t entries[256];
  for (int64_t first = 0; first < count; first += std::ssize(entries)) {
    const int64_t length = std::min<int64_t>(count - first, std::ssize(entries));
    const uint8_t* q = x.row<uint8_t>(0) + first * x.stride;
    for (int64_t c = 0; c < length; ++c) entries[c] = entry_for(table, maximum, q[c * x.stride]);
    apply_gains<Y, int32_t>(&gain, limits, {1, length}, y.from(0, first),
                            {entries, DType::i32, 0, 1});
  }
}

void scale_exponentials(Exponentials how, const RowScaling& scaling, Limits limits, Area area,
                        Plane y, Plane x) {
  visit_activation(x.dtype, [&]<class T>(T) {
    if constexpr (std::is_same_v<T, uint8_t>) {
      const auto kernel = may_occur(DType::i16) && y.dtype == DType::i16 ? scale_entries<int16_t>
                                                                         : scale_entries<uint8_t>;
      for (int64_t r = 0; r < area.rows; ++r) {
        kernel(how.table, scaling.centre[r], scaling.gain[r], limits, area.columns, y.from(r, 0),
               x.from(r, 0));
      }
    } else {
      const auto formula_of = [&scaling, step = how.step](int64_t r) {
        return [step, maximum = scaling.centre[r], gain = scaling.gain[r]](auto v) {
          return exponential_in_units<T>((v - maximum) * step) * gain;
        };
      };
      map_rows<T, T>(area, limits, formula_of, y, x);
    }
  });
}

// Whole rows are done several at a time, one step for all of them after the other. A row's steps
// wait for one another, through its maximum and its sum, and the other rows fill that time.
constexpr int64_t most_rows = 16;

// Calls visit(first row, Area, kept) for blocks of rows. `kept` has room for their exponentials.
template <class Kept, class Visit>
HWY_INLINE void for_each_block(const WholeRows& how, Area area, Visit visit) {
  alignas(64) Kept buffer[longest_kept_row];
  const int64_t pitch = ceil_div(area.columns, lanes) * lanes;
  const bool fits = pitch <= longest_kept_row;
  const Plane kept{fits ? static_cast<void*>(buffer) : how.long_row, dtype_of<Kept>(),
                   fits ? pitch : area.columns, 1};
  const int64_t rows = std::clamp<int64_t>(longest_kept_row / pitch, 1, most_rows);
  for (int64_t r = 0; r < area.rows; r += rows) {
    visit(r, Area{std::min(rows, area.rows - r), area.columns}, kept);
  }
}

// Divides each row of exponentials by its sum. That is 0 only if the whole row is masked, and the
// results are then zeros.
template <class Y, class Kept>
HWY_NOINLINE void divide_block(const WholeRows& how, const double* sums, Area block, Plane y,
                               Plane kept) {
  float gains[most_rows];
  for (int64_t r = 0; r < block.rows; ++r) {
    gains[r] = static_cast<float>(sums[r] == 0 ? 0 : 1 / sums[r] / how.output_step);
  }
  apply_gains<Y, Kept>(gains, how.limits, block, y, kept);
}

// Keeps (x - maximum) * step, for each row's maximum or `least`. Rows are padded with -infinity.
template <class X>
HWY_NOINLINE HWY_FLATTEN void keep_exponents(float least, float step, Area block, Plane kept,
                                             Plane x) {
  float maxima[most_rows];
  for (int64_t r = 0; r < block.rows; ++r) {
    maxima[r] = maximum_of(x.row<X>(r), x.stride, block.columns, least);
  }
  for (int64_t r = 0; r < block.rows; ++r) {
    const auto keep = [row = kept.row<float>(r), room = kept.row_stride, maximum = maxima[r], step](
                          Floats v, int64_t c) {
      store_some((v - maximum) * step, row + c, 1, room - c);
    };
    for_each_vector(x.row<X>(r), x.stride, block.columns, -infinity, keep);
  }
}

// Replaces the exponents with their exponentials, in one run over all rows, and sums each row.
template <class T>
HWY_NOINLINE HWY_FLATTEN void raise_and_add(Exponentials how, Area block, Plane kept,
                                            double* sums) {
  float* const values = kept.row<float>(0);
  const int64_t count = block.rows * kept.row_stride;
  int64_t c = 0;
  for (; lanes > 1 && c + group * lanes <= count; c += group * lanes) {
    const Group e = exponential_in_units<T>(load_group(values + c));
    LAMINA_EACH(i, group) hn::StoreU(e.vectors[i], LanesOf<float>(), values + c + i * lanes);
  }
  for (; c < count; c += lanes) {
    store_some(exponential_in_units<T>(load_some(values + c, 1, count - c)), values + c, 1,
               count - c);
  }
  for (int64_t r = 0; r < block.rows; ++r) {
    sums[r] = static_cast<double>(
        sum_of_row<T>(how, kept.row<float>(r), 1, kept.row_stride, 0, [](Floats e) { return e; }));
  }
}

// Keeps the entries of a dense row, and returns their sum. The last vectors read past the row.
HWY_INLINE int64_t keep_dense_entries(const IntTable& table, int offset, int64_t count,
                                      int32_t* kept, const uint8_t* x) {
  const LanesOf<int32_t> tag;
  LongSum sum;
  Ints entries[2];
  int64_t c = 0;
  for (; c + 2 * lanes <= count; c += 2 * lanes) {
    table.look_up(x + c, offset, entries);
    LAMINA_EACH(i, 2) hn::StoreU(entries[i], tag, kept + c + i * lanes);
    sum.add(entries[0] + entries[1]);
  }
  if (c < count) {
    table.look_up(x + c, offset, entries);
    LAMINA_EACH(i, 2) {
      if (c + i * lanes >= count) break;
      hn::StoreU(entries[i], tag, kept + c + i * lanes);
      sum.add(hn::IfThenElseZero(hn::FirstN(tag, count - c - i * lanes), entries[i]));
    }
  }
  return sum.total();
}

// Keeps the exponentials of a block of bytes, and sums each row. `rising` is the table reversed, so
// that its last entry is that of the maximum.
HWY_NOINLINE void keep_entries(const WholeRows& how, const IntTable& rising, Area block, Plane kept,
                               Plane x, double* sums) {
  float maxima[most_rows];
  for (int64_t r = 0; r < block.rows; ++r) {
    maxima[r] = maximum_of(x.row<uint8_t>(r), x.stride, block.columns);
  }
  for (int64_t r = 0; r < block.rows; ++r) {
    int32_t* const entries = kept.row<int32_t>(r);
    const uint8_t* const row = x.row<uint8_t>(r);
    int64_t sum = 0;
    if (x.stride == 1) {
      sum = keep_dense_entries(rising, 255 - static_cast<int>(maxima[r]), block.columns, entries,
                               row);
    } else {
      for (int64_t c = 0; c < block.columns; ++c) {
        sum += entries[c] = entry_for(how.exponentials.table, maxima[r], row[c * x.stride]);
      }
    }
    sums[r] = static_cast<double>(sum);
  }
}

template <class Y>
void softmax_by_table(const WholeRows& how, Area area, Plane y, Plane x) {
  const IntTable rising([table = how.exponentials.table](int i) { return table[255 - i]; });
  for_each_block<int32_t>(how, area, [&](int64_t r, Area block, Plane kept) {
    double sums[most_rows];
    keep_entries(how, rising, block, kept, x.from(r, 0), sums);
    divide_block<Y, int32_t>(how, sums, block, y.from(r, 0), kept);
  });
}

void softmax(const WholeRows& how, Area area, Plane y, Plane x) {
  visit_widening(x.dtype, y.dtype, [&]<class T, class Y>(T, Y) {
    if constexpr (std::is_same_v<T, uint8_t>) {
      softmax_by_table<Y>(how, area, y, x);
    } else {
      for_each_block<float>(how, area, [&](int64_t r, Area block, Plane kept) {
        double sums[most_rows];
        keep_exponents<T>(-infinity, how.exponentials.step, block, kept, x.from(r, 0));
        raise_and_add<T>(how.exponentials, block, kept, sums);
        divide_block<Y, float>(how, sums, block, y.from(r, 0), kept);
      });
    }
  });
}

template <class T>
void apply_mask(MaskUse use, float step, Area area, Plane y, Plane x, Plane mask) {
  const auto masked = [use, step](Floats v, Floats m) {
    const Floats sum = (v - use.zero_point) * step + m;
    return use.replaces ? hn::IfThenElse(m == splat(0), sum, m) : sum;
  };
  map<float, T, float>(area, {}, masked, y, x, mask);
}

void masked_softmax(const WholeRows& how, MaskUse use, Area area, Plane y, Plane x, Plane mask) {
  visit_widening(x.dtype, y.dtype, [&]<class T, class Y>(T, Y) {
    using Units = std::conditional_t<std::is_integral_v<T>, int16_t, float>;
    for_each_block<float>(how, area, [&](int64_t r, Area block, Plane kept) {
      double sums[most_rows];
      apply_mask<T>(use, how.exponentials.step, block, kept, x.from(r, 0), mask.from(r, 0));
      keep_exponents<float>(std::numeric_limits<float>::lowest(), 1, block, kept, kept);
      raise_and_add<Units>(how.exponentials, block, kept, sums);
      divide_block<Y, float>(how, sums, block, y.from(r, 0), kept);
    });
  });
}

constexpr SoftmaxKernels compiled{raise_maxima, add_exponentials, scale_exponentials, softmax,
                                  masked_softmax};

}  // namespace
}  // namespace lamina::norm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::norm {

const SoftmaxKernels& softmax_kernels_for(const Tile& tile) {
  return LAMINA_DISPATCH(tile.isa(), compiled);
}

}  // namespace lamina::norm
#endif
