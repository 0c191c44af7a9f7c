// The arguments of Tile::fetch() and Tile::store(). See abi/dma.h.
#pragma once

#include <span>

#include "lamina/abi/dma.h"
#include "lamina/dims.hpp"

namespace lamina {

// An operand that the kernel transfers by itself.
struct DmaOperand {
  static DmaOperand input(int index) { return {LAMINA_OPERAND_INPUT, index}; }
  static DmaOperand output(int index) { return {LAMINA_OPERAND_OUTPUT, index}; }
  static DmaOperand kept(int index) { return {LAMINA_OPERAND_KEPT, index}; }

  lamina_operand_kind kind;
  int index;
};

// One box of an operand, or a list of boxes of one extent. In the scratch they follow each other
// without gaps, each in row-major order.
//
//   Boxes({0, 16}, {1, 8})                 // Columns 16 to 23 of row 0.
//   Boxes({0, 16}, {1, 8}).along(0, rows)  // The same columns of each of those rows.
class Boxes {
 public:
  Boxes(const Dims& begin, const Dims& extent) {
    list_.size = sizeof list_;
    list_.count = 1;
    list_.pitch = extent.product();
    const Dims strides = dense_strides(extent);
    for (int axis = 0; axis < extent.size(); ++axis) {
      list_.region.begin[axis] = begin[axis];
      list_.region.extent[axis] = extent[axis];
      list_.stride[axis] = strides[axis];
    }
  }

  // Makes a list with a box for each `axis_count` offsets, which move it along the axes from
  // `first_axis` on.
  Boxes along(int first_axis, std::span<const int32_t> offsets, int axis_count = 1) const {
    Boxes moved = *this;
    moved.list_.count = axis_count > 0 ? std::ssize(offsets) / axis_count : 0;
    moved.list_.first_axis = first_axis;
    moved.list_.axis_count = axis_count;
    moved.list_.offsets = offsets.data();
    return moved;
  }

  lamina_box_list abi(DmaOperand operand, const void* scratch) const {
    lamina_box_list list = list_;
    list.operand = operand.kind;
    list.index = operand.index;
    list.scratch = const_cast<void*>(scratch);
    return list;
  }

 private:
  lamina_box_list list_{};
};

}  // namespace lamina
