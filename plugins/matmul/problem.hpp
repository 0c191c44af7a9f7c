// Gemm and MatMul: one description of the problem.
//
// GemmProblem reduces both operators, with their transposes, batches, vectors and broadcasting, to
//
//   y = alpha * left x right + beta * addend
//
// over stacks of matrices that differ only in their strides. layers.cpp derives every hook from it.
// product.hpp runs it on the kernel library, and plain.cpp takes the types that the library does
// not.
//
// The depth is the axis that is summed over. The iteration space is y's axes, followed by the
// depth. Weights belong on the right, so where the model has them on the left and there is no
// addend, the operands trade places, and so do rows and columns. That changes only strides, and so
// costs nothing.
#pragma once

#include "lamina/kernels/convolution.hpp"

namespace lamina::matmul {

// An operand, seen as a stack of matrices. A vector lacks one of a matrix's two axes.
struct Operand {
  int input = 0;
  // For each of the operand's axes, the axis of the iteration space that it follows, or no_axis if
  // it is broadcast.
  Dims along;

  int axis_along(int space_axis) const;
  // Returns where the operand's view begins at that index of the iteration space.
  void* address(const AnyView& view, const Dims& index) const;
  // Returns the operand's view with those axes of the iteration space, at one index of the others.
  AnyView arranged(const AnyView& view, const Dims& space_axes, const Dims& index) const;
};

// A Gemm or MatMul node whose operands have been checked against each other.
struct GemmProblem {
  struct Options {
    bool transpose_a = false, transpose_b = false;
    float alpha = 1, beta = 1;
  };
  GemmProblem(const Node& of, const Options& options);

  Tensor tensor(const Operand& operand) const { return node.optional_input(operand.input); }
  int depth_axis() const { return shape.size(); }
  // An output of the highest rank leaves no axis of the iteration space for the depth, which then
  // cannot be sliced.
  bool splits_depth() const { return shape.size() < max_rank; }
  bool has_weights() const { return tensor(right).is_constant() && column_axis != no_axis; }
  // Tells whether the addend is a bias, with one constant for each column, or whether the node has
  // no addend and could be given such a bias.
  bool takes_bias() const;
  // The quantizer proves that sums with int8 weights fit int32, but those of two uint8 activations
  // fit only while the depth is short.
  DType sum_dtype() const;
  bool is_real() const { return node.is_quantized() || node.input(0).dtype() == DType::f32; }

  int64_t rows(const Dims& extents) const { return row_axis == no_axis ? 1 : extents[row_axis]; }
  int64_t columns(const Dims& extents) const {
    return column_axis == no_axis ? 1 : extents[column_axis];
  }
  int64_t depth_of(const Dims& extents) const {
    return splits_depth() ? extents[depth_axis()] : depth;
  }

  Node node;
  float alpha, beta;
  Dims shape;  // The shape of y.
  int batch_rank = 0, row_axis = no_axis, column_axis = no_axis;
  int64_t depth = 0;
  Operand left{0}, right{1}, addend{2}, result{0};
};

// Computes a node of float64, or of integers that are not quantized.
void run_plain(const GemmProblem& problem, const Tile& tile);

}  // namespace lamina::matmul
