// Moves elements without looking at them, so that one kernel serves every type and precision.
#pragma once

#include "lamina/plugin.hpp"
#include "lamina/untyped.hpp"

namespace lamina::shape {

// A view of any element type.
using Elements = lamina_view;

inline const Elements& input_elements(const Tile& tile, int index = 0) {
  tile.input<std::byte>(index);  // Checks that it is there.
  return *tile.abi().inputs[index];
}

inline int64_t width_of(const Elements& view) { return size_of(DType{view.dtype}); }
inline Dims extents_of(const Elements& view) { return Dims::of(view.extent, view.rank); }
inline Dims origin_of(const Elements& view) { return Dims::of(view.origin, view.rank); }
inline std::byte* address(const Elements& view, int64_t offset) {
  return static_cast<std::byte*>(view.data) + offset * width_of(view);
}

// `count` indices of an axis, `step` apart, from `first` on.
Elements part(Elements view, int axis, int64_t first, int64_t count, int64_t step = 1);
// Fixes the axes from `first_axis` on at `index`, and drops them.
Elements select(Elements view, int first_axis, const Dims& index);

void copy(const Elements& from, const Elements& to);
void fill(const Elements& to, const void* value);
// Fills the view with a real number, which is quantized if the view is.
void fill_real(const Elements& to, float value);
// Strides are in elements of `width` bytes.
void copy_run(int64_t width, int64_t count, const std::byte* from, int64_t from_stride,
              std::byte* to, int64_t to_stride);

// The kernels of a layer whose `move` only copies elements. They are exact at every precision.
template <class Layer>
struct Mover {
  static constexpr Kernel f32{};
  void run(const Tile& tile) const { static_cast<const Layer*>(this)->move(tile); }
  void run_int8(const Tile& tile) const { run(tile); }
  void run_int16(const Tile& tile) const { run(tile); }
};

}  // namespace lamina::shape
