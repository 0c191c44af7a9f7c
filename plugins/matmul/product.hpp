#pragma once

#include "common/matrix.hpp"
#include "lamina/hooks/dataflow.hpp"
#include "lamina/hooks/quantization.hpp"
#include "lamina/tile.hpp"

namespace lamina::matmul {

// An operand as a stack of matrices. A vector lacks one of the two axes.
struct Operand {
  int input = 0;
  Dims along;  // For each of its axes, the axis of the iteration space, or no_axis to broadcast.

  int axis_along(int space_axis) const;
};

// y = alpha * left x right + beta * addend. The iteration space is y's axes and then the depth.
//
// Weights are always on the right: where the model has them on the left, the operands trade places
// and so do rows and columns, which costs nothing as all is strides.
struct Product {
  struct Options {
    bool transpose_a = false, transpose_b = false;
    float alpha = 1, beta = 1;
  };
  Product(const Node& of, const Options& options);

  Tensor tensor(const Operand& operand) const { return node.optional_input(operand.input); }
  int depth_axis() const { return shape.size(); }
  // An output of the highest rank leaves no axis for the depth, which then stays whole.
  bool splits_depth() const { return shape.size() < max_rank; }
  bool has_weights() const { return tensor(right).is_constant() && column_axis != no_axis; }
  // Whether an addend that is there, or would be added, holds one constant per column.
  bool takes_bias() const;
  // Lamina proves that sums with weights fit int32. Others do while they are short.
  bool needs_wide_sums() const;

  int64_t rows(const Dims& extents) const { return row_axis == no_axis ? 1 : extents[row_axis]; }
  int64_t columns(const Dims& extents) const {
    return column_axis == no_axis ? 1 : extents[column_axis];
  }
  int64_t depth_of(const Dims& extents) const {
    return splits_depth() ? extents[depth_axis()] : depth;
  }

  // The matrices of one tile, at one index of the batch axes.
  template <class T>
  Matrix<T> matrix(const lamina_view& view, const Operand& operand, const Dims& batch,
                   int rows_along, int columns_along) const {
    Matrix<T> found{static_cast<T*>(view.data)};
    for (int axis = 0; axis < view.rank; ++axis) {
      const int64_t along = operand.along[axis], stride = view.stride[axis];
      if (along == no_axis) continue;
      if (along < batch.size()) found.data += batch[along] * stride;
      if (along == rows_along) found.row_stride = stride;
      if (along == columns_along) found.column_stride = stride;
    }
    return found;
  }
  template <class T>
  Matrix<const T> left_of(const Tile& tile, const Dims& batch) const {
    return matrix<const T>(*tile.abi().inputs[left.input], left, batch, row_axis, depth_axis());
  }
  template <class T>
  Matrix<const T> right_of(const Tile& tile, const Dims& batch) const {
    return matrix<const T>(*tile.abi().inputs[right.input], right, batch, depth_axis(),
                           column_axis);
  }
  template <class T>
  Matrix<const T> addend_of(const Tile& tile, const Dims& batch) const {
    if (!tile.has_input(addend.input)) return {};
    return matrix<const T>(*tile.abi().inputs[addend.input], addend, batch, row_axis, column_axis);
  }
  // For the output, and for a residual.
  template <class T>
  Matrix<T> result_of(const lamina_view& view, const Dims& batch) const {
    return matrix<T>(view, result, batch, row_axis, column_axis);
  }

  Node node;
  float alpha, beta;
  Dims shape;  // Of y.
  int batch_rank = 0, row_axis = no_axis, column_axis = no_axis;
  int64_t depth = 0;
  Operand left{0}, right{1}, addend{2}, result{0};
};

// The kernels that define the result, for any strides and any slice of the depth.
void run_portable(const Product& product, const Tile& tile);

}  // namespace lamina::matmul
