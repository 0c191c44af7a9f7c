// y = function(x...) over planes, for a function of vectors of floats. Include it after simd.hpp.
//
// map() loads each operand as floats, applies the function, and clamps, rounds and stores the
// result as Rounding<Y> does. `y` may be one of the inputs. Nothing outside the planes is read or
// written, and they need no alignment.
//
// A function whose parameters are `auto` is also called with whole groups.
//
// Only dense rows of at least one vector are computed where they lie. Any other operand passes
// through a buffer on the stack, so that the function is compiled into one loop nest only.
#if defined(LAMINA_KERNELS_MAP_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_KERNELS_MAP_INL
#undef LAMINA_KERNELS_MAP_INL
#else
#define LAMINA_KERNELS_MAP_INL
#endif

#include "lamina/kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::HWY_NAMESPACE {

template <class>
using PlaneOf = Plane;

namespace mapping {

template <class Y, class Function, class... X>
HWY_INLINE void dense_row(int64_t count, const Rounding<Y>& round, Function function, Y* y,
                          const X*... x) {
  const LanesOf<Y> tag;
  const int64_t last = count - lanes;
  // The last vector may overlap the one before it, so it is read before anything is written.
  auto tail = hn::Zero(tag);
  if (count % lanes != 0) tail = round(function(load(x + last)...));
  int64_t c = 0;
  constexpr bool takes_groups =
      std::is_invocable_v<Function, std::conditional_t<true, Group, X>...>;
  // With floats alone, x86 gains nothing from groups, and the code would be twice as large.
  constexpr bool is_narrow = sizeof(Y) < 4 || ((sizeof(X) < 4) || ...);
  if constexpr (lanes > 1 && (takes_groups || is_narrow || HWY_TARGET == HWY_NEON)) {
    for (; c + group * lanes <= count; c += group * lanes) {
      if constexpr (takes_groups) {
        round.store_group(function(load_group(x + c)...), y + c);
      } else {
        round.store_group(each(function, load_group(x + c)...), y + c);
      }
    }
#pragma GCC unroll 1
    for (; c <= last; c += lanes) hn::StoreU(round(function(load(x + c)...)), tag, y + c);
  } else {
    for (; c <= last; c += lanes) hn::StoreU(round(function(load(x + c)...)), tag, y + c);
  }
  if (count % lanes != 0) hn::StoreU(tail, tag, y + last);
}

// The same for a target of one lane, where the elements need not be adjacent.
template <class Y, class Function, class... Load>
HWY_INLINE void single_lanes(ptrdiff_t count, const Rounding<Y>& round, Function function, Y* y,
                             ptrdiff_t stride, Load... load_at) {
  if constexpr (std::is_integral_v<Y>) {
    LAMINA_INDEPENDENT_PASSES
    for (ptrdiff_t c = 0; c < count; ++c)
      y[c * stride] = hn::GetLane(round(function(load_at(c)...)));
  } else {
    LAMINA_KEEP_SUBNORMALS
    for (ptrdiff_t c = 0; c < count; ++c)
      y[c * stride] = hn::GetLane(round(function(load_at(c)...)));
  }
}

template <class X>
HWY_INLINE auto loader(const X* row, int64_t stride) {
  return [row, step = static_cast<ptrdiff_t>(stride)](ptrdiff_t c) {
    return splat(static_cast<float>(row[c * step]));
  };
}

template <class Y, class... X, class FunctionOf>
HWY_NOINLINE HWY_FLATTEN void dense_rows(Area area, int64_t first_row, Limits limits,
                                         FunctionOf function_of, Plane y, PlaneOf<X>... x) {
  const Rounding<Y> round(limits);
  for (int64_t r = 0; r < area.rows; ++r) {
    if constexpr (lanes == 1) {
      single_lanes(area.columns, round, function_of(first_row + r), y.row<Y>(r), 1,
                   loader(x.template row<X>(r), 1)...);
    } else {
      dense_row(area.columns, round, function_of(first_row + r), y.row<Y>(r),
                static_cast<const X*>(x.template row<X>(r))...);
    }
  }
}

// Stands in for a piece of a plane whose rows are not dense, or are shorter than a vector.
class Staging {
 public:
  static constexpr int64_t capacity = 512;
  static int64_t pitch(int64_t columns) { return (columns + lanes - 1) / lanes * lanes; }

  Plane place_of(Area piece, const Plane& plane) {
    if (plane.stride == 1 && piece.columns >= lanes) return plane;
    return {buffer_, plane.dtype, pitch(piece.columns), 1};
  }

  // `continues` tells that the previous piece was an earlier part of the same row.
  template <class T>
  HWY_NOINLINE Plane read(Area piece, const Plane& plane, bool continues) {
    const Plane place = place_of(piece, plane);
    if (place.data != buffer_ || (continues && plane.stride == 0)) return place;
    for (int64_t r = 0; r < piece.rows; ++r) {
      T first;
      std::memcpy(&first, plane.row<T>(r), sizeof first);
      const auto filling = hn::Set(LanesOf<T>(), first);
      T* const to = place.row<T>(r);
      for (int64_t c = plane.stride == 0 ? 0 : place.row_stride - lanes; c < piece.columns;
           c += lanes) {
        hn::StoreU(filling, LanesOf<T>(), to + c);
      }
      if (plane.stride != 0) copy_some(to, 1, plane.row<T>(r), plane.stride, piece.columns);
    }
    return place;
  }

  template <class T>
  HWY_NOINLINE void write(Area piece, const Plane& plane) {
    const Plane place = place_of(piece, plane);
    for (int64_t r = 0; place.data == buffer_ && r < piece.rows; ++r) {
      copy_some(plane.row<T>(r), plane.stride, place.row<T>(r), 1, piece.columns);
    }
  }

 private:
  alignas(64) std::byte buffer_[capacity * sizeof(float)];
};

template <class Y, class... X, class FunctionOf, size_t... input>
void staged_rows(std::index_sequence<input...>, Area area, Limits limits, FunctionOf function_of,
                 Plane y, PlaneOf<X>... x) {
  Staging output, inputs[sizeof...(X)];
  const int64_t rows = std::max<int64_t>(Staging::capacity / Staging::pitch(area.columns), 1);
  for (int64_t r = 0; r < area.rows; r += rows) {
    for (int64_t c = 0; c < area.columns; c += Staging::capacity) {
      const Area piece{std::min(rows, area.rows - r),
                       std::min(Staging::capacity, area.columns - c)};
      const Plane to = y.from(r, c);
      dense_rows<Y, X...>({piece.rows, std::max<int64_t>(piece.columns, lanes)}, r, limits,
                          function_of, output.place_of(piece, to),
                          inputs[input].template read<X>(piece, x.from(r, c), c > 0)...);
      output.write<Y>(piece, to);
    }
  }
}

template <class Y, class... X, class FunctionOf>
void any_rows(Area area, Limits limits, FunctionOf function_of, Plane y, PlaneOf<X>... x) {
  require(y.dtype == dtype_of<Y>() && ((x.dtype == dtype_of<X>()) && ...),
          "an operand does not have the type that the kernel takes");
  if (area.columns == 0) return;
  if (area.columns >= lanes && y.stride == 1 && ((x.stride == 1) && ...)) {
    return mapping::dense_rows<Y, X...>(area, 0, limits, function_of, y, x...);
  }
  if constexpr (lanes > 1) {
    mapping::staged_rows<Y, X...>(std::index_sequence_for<X...>{}, area, limits, function_of, y,
                                  x...);
  } else {
    const Rounding<Y> round(limits);
    for (int64_t r = 0; r < area.rows; ++r) {
      single_lanes(area.columns, round, function_of(r), y.row<Y>(r), y.stride,
                   loader(x.template row<X>(r), x.stride)...);
    }
  }
}

// Rows of only V vectors are narrowed and stored together with their neighbours in y. The number of
// rows must be a multiple of group / V.
template <int V, class Y, class... X, class FunctionOf>
HWY_NOINLINE HWY_FLATTEN void short_rows(int64_t rows, Limits limits, FunctionOf function_of,
                                         Plane y, PlaneOf<X>... x) {
  const Rounding<Y> round(limits);
  for (int64_t r = 0; r < rows; r += group / V) {
    Group results;
    LAMINA_EACH(i, group) {
      results.vectors[i] =
          function_of(r + i / V)(load(x.template row<X>(r + i / V) + i % V * lanes)...);
    }
    round.store_group(results, y.row<Y>(r));
  }
}

}  // namespace mapping

// As map(), where each row has a function of its own, which is function_of(row).
template <class Y, class... X, class FunctionOf>
void map_rows(Area area, Limits limits, FunctionOf function_of, Plane y, PlaneOf<X>... x) {
  int64_t done = 0;
  if constexpr (lanes > 1 && std::is_integral_v<Y>) {
    const bool is_dense = y.row_stride == area.columns && y.stride == 1 && ((x.stride == 1) && ...);
    const bool is_typed = y.dtype == dtype_of<Y>() && ((x.dtype == dtype_of<X>()) && ...);
    if (is_dense && is_typed && (area.columns == lanes || area.columns == 2 * int64_t{lanes})) {
      done = area.rows / group * group;
      (area.columns == lanes ? mapping::short_rows<1, Y, X...>(done, limits, function_of, y, x...)
                             : mapping::short_rows<2, Y, X...>(done, limits, function_of, y, x...));
    }
  }
  mapping::any_rows<Y, X...>(
      {area.rows - done, area.columns}, limits,
      [function_of, done](int64_t row) { return function_of(done + row); }, y.from(done, 0),
      x.from(done, 0)...);
}

// y = function(x...), on planes of the types Y and X.
template <class Y, class... X, class Function>
void map(Area area, Limits limits, Function function, Plane y, PlaneOf<X>... x) {
  mapping::any_rows<Y, X...>(
      area, limits, [function](int64_t) { return function; }, y, x...);
}

}  // namespace lamina::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
