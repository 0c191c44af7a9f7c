// Walks a tile for layers that reduce some neighbouring axes and keep the others, such as
// normalizations and global pools.
//
// A point is one index of the kept axes, and so stands for one row of values to reduce. Points are
// handed out in batches. A micro-kernel can then fill its lanes either with the values of one point
// or with one value of several points, whichever are adjacent in memory.
#pragma once

#include <algorithm>

#include "lamina/hooks/dataflow.hpp"
#include "lamina/kernels/planes.hpp"

namespace lamina {

// The axes first <= a < last.
struct ReducedAxes {
  int first, last;

  bool contains(int axis) const { return axis >= first && axis < last; }
  int64_t length(const Dims& shape) const { return shape.slice(first, last).product(); }
  Dims points(Dims shape) const {
    std::fill(shape.begin() + first, shape.begin() + last, 1);
    return shape;
  }
  // Returns the axis maps of an operand that has one value for each point.
  AxisMaps point_maps(int rank) const {
    AxisMaps maps = same_axes(rank);
    std::fill(maps.begin() + first, maps.begin() + last, whole());
    return maps;
  }
  Pass& reduce_in(Pass& pass) const {
    for (int axis = first; axis < last; ++axis) pass.reduction(axis);
    return pass;
  }
};

// Up to `capacity` points that are neighbours along `axis`, from the index `start` on.
struct Batch {
  static constexpr int64_t capacity = is_firmware ? 32 : 256;

  ReducedAxes reduced;
  Dims start;
  int axis;
  int64_t count;
  Dims slots;  // Strides that number the tile's points in row-major order.

  int64_t index(int64_t point, int along) const { return start[along] + (along == axis) * point; }

  template <class T>
  Row<T> of(const View<T>& view) const {
    return {&view(start), view.stride(axis)};
  }

  // Calls visit(Area, Plane...) with a row per point, until the reduced axes are covered.
  template <class Visit, class... Views>
  void for_each_run(Visit&& visit, const Views&... views) const {
    const auto first_point = [&](lamina_view view) {
      view.data = element_at(view, dot(start, view.stride));
      for (int a = 0; a < view.rank; ++a) view.extent[a] = reduced.contains(a) ? view.extent[a] : 1;
      return view;
    };
    const auto on_planes = [&](Area area, const auto&... planes) {
      for (int64_t r = 0; r < area.rows; ++r) {
        visit(Area{count, area.columns},
              Plane{planes.from(r, 0).data, planes.dtype, views.stride[axis], planes.stride}...);
      }
    };
    for_each_plane(on_planes, first_point(views)...);
  }

  // Fills `values` with what earlier slices left in the accumulators, or with `initial` in the
  // first slice. Each point has `parts` accumulators, and this reads number `part`. suspend()
  // writes them back.
  template <class T>
  void resume(const Tile& tile, T* values, T initial, int part = 0, int parts = 1) const {
    if (tile.first()) return void(std::fill_n(values, count, initial));
    for (int64_t i = 0; i < count; ++i) values[i] = tile.accumulators<T>()[slot(i) * parts + part];
  }
  template <class T>
  void suspend(const Tile& tile, const T* values, int part = 0, int parts = 1) const {
    for (int64_t i = 0; i < count; ++i) tile.accumulators<T>()[slot(i) * parts + part] = values[i];
  }

 private:
  int64_t slot(int64_t point) const { return dot(start, slots.begin()) + point * slots[axis]; }
};

template <class Visit>
void for_each_batch(const lamina_view& x, ReducedAxes reduced, Visit&& visit) {
  const Dims points = reduced.points(Dims::of(x.extent, x.rank));
  const auto merit = [&](int a) {
    return x.stride[a] == 1 && points[a] > 1 ? INT64_MAX : points[a];
  };
  int axis = 0;
  for (int a = 1; a < x.rank; ++a) axis = merit(a) > merit(axis) ? a : axis;
  Dims batches = points;
  batches[axis] = ceil_div(points[axis], Batch::capacity);
  Batch batch{reduced, {}, axis, 0, dense_strides(points)};
  for_each_index(batches, [&](const Dims& index) {
    batch.start = index;
    batch.start[axis] *= Batch::capacity;
    batch.count = std::min(Batch::capacity, points[axis] - batch.start[axis]);
    visit(static_cast<const Batch&>(batch));
  });
}

// The type in which values of T are summed. Integers add up exactly, and so in any order.
template <class T>
using SumOf = std::conditional_t<std::is_integral_v<T>, int64_t, double>;

inline void accumulate_sums(const Node& node, Pass& pass, int64_t per_point) {
  if (node.is_quantized()) {
    pass.accumulate<int64_t>(Merge::add, per_point);
  } else {
    pass.accumulate<double>(Merge::never, per_point);
  }
}

}  // namespace lamina
