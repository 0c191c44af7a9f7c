// The micro-kernels of the pools. Vectors run along the channels.
#include "pool/micro_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pool/micro_kernels.cpp"
#include "lamina/kernels/simd.hpp"

#include "lamina/kernels/reductions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::pool::HWY_NAMESPACE {
namespace {

using namespace lamina::HWY_NAMESPACE;

template <class T>
struct Maximum {
  static constexpr hn::ScalableTag<T> tag{};
  static constexpr int width = hn::MaxLanes(tag);
  using Values = hn::Vec<hn::ScalableTag<T>>;

  static HWY_INLINE Values initial() { return hn::Set(tag, least<T>); }
  static HWY_INLINE Values take(Values most, const T* from) {
    if constexpr (std::is_integral_v<T>) {
      return hn::Max(hn::LoadU(tag, from), most);
    } else {
      return greater(load(from), most);
    }
  }
  HWY_INLINE Values result(Values most, int64_t, float) const { return most; }
};

template <class T, class Y>
struct Average {
  static constexpr int width = lanes;
  using Values = std::conditional_t<std::is_integral_v<T>, Ints, Floats>;

  static HWY_INLINE Values initial() { return hn::Zero(hn::DFromV<Values>()); }
  static HWY_INLINE Values take(Values sum, const T* from) {
    if constexpr (std::is_integral_v<T>) {
      return sum + load_ints(from);
    } else {
      return sum + load(from);
    }
  }
  HWY_INLINE auto result(Values sum, int64_t taps, float divisor) const {
    if constexpr (std::is_integral_v<T>) {
      const Floats centred = to_floats(sum - splat_int(static_cast<int32_t>(taps * zero_point)));
      return round(centred * (multiplier / divisor));
    } else {
      return sum / divisor;
    }
  }

  int32_t zero_point;
  float multiplier;
  Rounding<Y> round;
};

// The taps of one window that lie inside the input, and the steps between them.
struct Footprint {
  int64_t planes, rows, columns;
  int64_t plane_step, row_step, column_step;
};

template <class T, class Reducer, class Take>
HWY_INLINE auto reduce(const Footprint& f, const T* x, Take take) {
  auto values = Reducer::initial();
  if (f.planes == 1 && f.rows == 3 && f.columns == 3) {
    for (int r = 0; r < 3; ++r) {
      for (int c = 0; c < 3; ++c) values = take(values, x + r * f.row_step + c * f.column_step);
    }
    return values;
  }
  if (f.planes == 1 && f.rows == 2 && f.columns == 2) {
    return take(take(take(take(values, x), x + f.column_step), x + f.row_step),
                x + f.row_step + f.column_step);
  }
  for (int64_t p = 0; p < f.planes; ++p) {
    for (int64_t r = 0; r < f.rows; ++r) {
      const T* row = x + p * f.plane_step + r * f.row_step;
      for (int64_t c = 0; c < f.columns; ++c) values = take(values, row + c * f.column_step);
    }
  }
  return values;
}

// One pixel of integers for a target of one lane. Its loops over the channels are innermost, where
// a compiler can vectorize them.
template <class T, class Y, class Reducer>
HWY_NOINLINE void reduce_single_lanes(const Footprint& f, const Reducer reducer, const T* x, Y* y,
                                      ptrdiff_t count, float divisor) {
  using Values = typename Reducer::Values;
  constexpr hn::DFromV<Values> tag;
  constexpr ptrdiff_t together = 64;
  const auto planes = static_cast<ptrdiff_t>(f.planes), rows = static_cast<ptrdiff_t>(f.rows),
             columns = static_cast<ptrdiff_t>(f.columns);
  const auto plane_step = static_cast<ptrdiff_t>(f.plane_step),
             row_step = static_cast<ptrdiff_t>(f.row_step),
             column_step = static_cast<ptrdiff_t>(f.column_step);
  const int64_t taps = f.planes * f.rows * f.columns;
  for (; count > 0; count -= together, x += together, y += together) {
    const ptrdiff_t channels = std::min(count, together);
    // A maximum needs no last step, and so is found in y itself.
    constexpr bool is_maximum = std::is_same_v<hn::TFromV<Values>, Y>;
    hn::TFromV<Values> sums[is_maximum ? 1 : together], *partial = sums;
    if constexpr (is_maximum) partial = y;
    const Values initial = Reducer::initial();
    for (ptrdiff_t p = 0, tap = 0; p < planes; ++p) {
      for (ptrdiff_t r = 0; r < rows; ++r) {
        const T* from = x + p * plane_step + r * row_step;
        for (ptrdiff_t c = 0; c < columns; ++c, from += column_step, ++tap) {
          if (tap == 0) {
            LAMINA_INDEPENDENT_PASSES
            for (ptrdiff_t i = 0; i < channels; ++i)
              partial[i] = hn::GetLane(Reducer::take(initial, from + i));
            continue;
          }
          LAMINA_INDEPENDENT_PASSES
          for (ptrdiff_t i = 0; i < channels; ++i)
            partial[i] = hn::GetLane(Reducer::take(hn::Set(tag, partial[i]), from + i));
        }
      }
    }
    if (taps == 0) std::fill_n(partial, channels, hn::GetLane(initial));
    if constexpr (is_maximum) continue;
    LAMINA_INDEPENDENT_PASSES
    for (ptrdiff_t i = 0; i < channels; ++i)
      y[i] = hn::GetLane(reducer.result(hn::Set(tag, partial[i]), taps, divisor));
  }
}

template <class T, class Y, class Reducer>
void slide(const Pooling p, const Reducer reducer) {
  constexpr int width = Reducer::width;
  const Axis &d = p.depth, &h = p.height, &w = p.width, &channels = p.channels;
  const int64_t count = channels.outputs;
  const bool is_dense = count == 1 || (channels.x_stride == 1 && channels.y_stride == 1);
  Footprint f{0, 0, 0, d.dilation * d.x_stride, h.dilation * h.x_stride, w.dilation * w.x_stride};

  const auto pixel = [&](Y * y, const T* x, float divisor) __attribute__((always_inline)) {
    const auto at = [&](const T* first, auto take) __attribute__((always_inline)) {
      return reducer.result(reduce<T, Reducer>(f, first, take), f.planes * f.rows * f.columns,
                            divisor);
    };
    if constexpr (lanes == 1 && std::is_integral_v<T>) {
      if (is_dense) return reduce_single_lanes(f, reducer, x, y, count, divisor);
    }
    for (int64_t next = 0; next < count; next += width) {
      // The last vector overlaps the one before it. If there are too few channels for that, it
      // reads past them, within LAMINA_OVERREAD_BYTES.
      if (is_dense) {
        const int64_t c = std::max<int64_t>(std::min(next, count - width), 0);
        const auto take = [](auto values, const T* from) { return Reducer::take(values, from); };
        store_some(at(x + c, take), y + c, 1, count - c);
        continue;
      }
      const int64_t left = std::min<int64_t>(count - next, width);
      const auto gather = [&](auto values, const T* from) __attribute__((noinline)) {
        T gathered[width] = {};
        copy_some(gathered, 1, from, channels.x_stride, left);
        return Reducer::take(values, gathered);
      };
      store_some(at(x + next * channels.x_stride, gather), y + next * channels.y_stride,
                 channels.y_stride, left);
    }
  };

  for (int64_t od = 0; od < d.outputs; ++od) {
    for (int64_t oh = 0; oh < h.outputs; ++oh) {
      const Taps planes = d.taps(od), rows = h.taps(oh);
      const auto counted = static_cast<float>(d.divisor(od) * h.divisor(oh));
      const T* x = static_cast<const T*>(p.x) + planes.first * d.x_stride + rows.first * h.x_stride;
      Y* y = static_cast<Y*>(p.y) + od * d.y_stride + oh * h.y_stride;
      f.planes = planes.count;
      f.rows = rows.count;
      for (int64_t ow = 0; ow < w.outputs; ++ow) {
        const Taps columns = w.taps(ow);
        f.columns = columns.count;
        pixel(y + ow * w.y_stride, x + columns.first * w.x_stride,
              std::max(counted * static_cast<float>(w.divisor(ow)), 1.0F));
      }
    }
  }
}

void max(const Pooling& pooling) {
  visit_comparable(pooling.dtype, [&]<class T>(T) { slide<T, T>(pooling, Maximum<T>{}); });
}

void average(const Pooling& pooling, const Averaging& averaging) {
  visit_widening(pooling.dtype, averaging.output_dtype, [&]<class T, class Y>(T, Y) {
    slide<T, Y>(pooling, Average<T, Y>{averaging.zero_point, averaging.multiplier,
                                       Rounding<Y>(averaging.limits)});
  });
}

void raise_maxima(Area area, Plane x, void* maxima, bool keeps_nan) {
  visit_activation(x.dtype, [&]<class T>(T) {
    T* most = static_cast<T*>(maxima);
    for (int64_t c = 0; c < area.columns; ++c) {
      const Row<const T> column{x.row<T>(0) + c * x.stride, x.row_stride};
      for (int64_t r = 0; r < area.rows; ++r) most[r] = std::max(most[r], column[r]);
      // Once a maximum is NaN it stays so, since no number compares above it. Every NaN becomes the
      // same quiet one, so that the order of the slices does not show in the bits.
      for (int64_t r = 0; std::is_floating_point_v<T> && keeps_nan && r < area.rows; ++r) {
        if (column[r] != column[r]) most[r] = std::numeric_limits<T>::quiet_NaN();
      }
    }
  });
}

constexpr MicroKernels compiled{max, average, add_rows<false>, raise_maxima};

}  // namespace
}  // namespace lamina::pool::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::pool {

const MicroKernels& micro_kernels_for(const Tile& tile) {
  return LAMINA_DISPATCH(tile.isa(), compiled);
}

}  // namespace lamina::pool
#endif
