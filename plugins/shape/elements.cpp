#include "elements.hpp"

#include <cstring>

#include "lamina/untyped.hpp"

namespace lamina::shape {
namespace {

template <size_t width>
void copy_run_of(int64_t count, const std::byte* from, int64_t from_stride, std::byte* to,
                 int64_t to_stride) {
  constexpr auto bytes = static_cast<int64_t>(width);
  if (from_stride == 0 && to_stride == 1) {
    std::byte value[width];
    std::memcpy(value, from, width);
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * bytes, value, width);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_stride * bytes, from + i * from_stride * bytes, width);
  }
}

}  // namespace

Elements part(Elements view, int axis, int64_t first, int64_t count, int64_t step) {
  view.data = address(view, first * view.stride[axis]);
  view.origin[axis] += first;
  view.extent[axis] = count;
  view.stride[axis] *= step;
  return view;
}

Elements select(Elements view, int first_axis, const Dims& index) {
  view.data = address(view, dot(index, view.stride + first_axis));
  view.rank -= index.size();
  for (int axis = first_axis; axis < view.rank; ++axis) {
    view.extent[axis] = view.extent[axis + index.size()];
    view.stride[axis] = view.stride[axis + index.size()];
    view.origin[axis] = view.origin[axis + index.size()];
  }
  return view;
}

void copy_run(int64_t width, int64_t count, const std::byte* from, int64_t from_stride,
              std::byte* to, int64_t to_stride) {
  if (from_stride == 1 && to_stride == 1) {
    std::memmove(to, from, static_cast<size_t>(count * width));
    return;
  }
  switch (width) {
    case 1: return copy_run_of<1>(count, from, from_stride, to, to_stride);
    case 2: return copy_run_of<2>(count, from, from_stride, to, to_stride);
    case 4: return copy_run_of<4>(count, from, from_stride, to, to_stride);
    default: return copy_run_of<8>(count, from, from_stride, to, to_stride);
  }
}

void copy(const Elements& from, const Elements& to) {
  if (extents_of(to).product() == 0) return;
  const LoopNest<2> nest({&to, &from});
  const Dims &to_strides = nest.strides[0], &from_strides = nest.strides[1];
  for_each_index(nest.extent.slice(0, nest.extent.size() - 1), [&](const Dims& row) {
    copy_run(width_of(to), nest.extent.back(), address(from, dot(row, from_strides.begin())),
             from_strides.back(), address(to, dot(row, to_strides.begin())), to_strides.back());
  });
}

void fill(const Elements& to, const void* value) {
  Elements repeated = to;
  repeated.data = const_cast<void*>(value);
  for (int64_t& stride : repeated.stride) stride = 0;
  copy(repeated, to);
}

void fill_real(const Elements& to, float value) { fill(to, stored_value(to, value).data()); }

}  // namespace lamina::shape
