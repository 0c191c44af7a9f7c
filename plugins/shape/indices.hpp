// Indices that arrive as data, for the layers that gather and scatter.
#pragma once

#include "elements.hpp"
#include "lamina/index_lists.hpp"

namespace lamina::shape {

// An operand of up to this size along its indexed axes is transferred with each tile. A larger one
// stays in external memory, and the kernel fetches the parts that the indices name.
inline constexpr int64_t largest_resident_bytes = 2048;

inline Tensor index_input(const Node& node) {
  const Tensor indices = node.input(1);
  require(is_index_type(indices.dtype()), "indices must be int64 or int32, not ", indices.dtype());
  return indices;
}

// Counts a negative index from the end.
inline int64_t checked_index(int64_t index, int64_t extent) {
  require(index >= -extent && index < extent, "the index ", index, " is outside an axis of extent ",
          extent);
  return index < 0 ? index + extent : index;
}

// The index that lies `offset` elements into a view of int64 or int32.
inline int64_t index_at(const Elements& indices, int64_t offset, int64_t extent) {
  return checked_index(indices.dtype == LAMINA_I64
                           ? static_cast<const int64_t*>(indices.data)[offset]
                           : static_cast<const int32_t*>(indices.data)[offset],
                       extent);
}

// Checks the shape of the indices of an operator that has one index for each element, along
// `indexed_axis`.
inline void require_within(const Dims& indices, const Dims& data, int indexed_axis) {
  bool fits = indices.size() == data.size();
  for (int axis = 0; fits && axis < data.size(); ++axis) {
    fits = axis == indexed_axis || indices[axis] <= data[axis];
  }
  require(fits, "indices ", indices, " must have the rank of the data ", data,
          ", and be no larger on any axis but ", indexed_axis);
}

// Appends `count` maps that follow the axes of the iteration space from `first` on.
inline void append_same(AxisMaps& maps, int first, int count) {
  for (int i = 0; i < count; ++i) maps.push_back(same(first + i));
}

inline Dims joined(Dims head, const Dims& tail) {
  for (const int64_t value : tail) head.push_back(value);
  return head;
}

}  // namespace lamina::shape
