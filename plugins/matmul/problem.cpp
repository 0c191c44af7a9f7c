#include "matmul/problem.hpp"

#include <cmath>

namespace lamina::matmul {
namespace {

Dims batch_of(const Tensor& tensor) {
  return tensor.shape().slice(0, std::max(tensor.rank() - 2, 0));
}

// Aligns the axes at the end, as NumPy does.
Dims broadcast_along(const Dims& operand, const Dims& space) {
  Dims along;
  for (int axis = 0; axis < operand.size(); ++axis) {
    const int own = axis + space.size() - operand.size();
    along.push_back(operand[axis] == space[own] ? own : no_axis);
  }
  return along;
}

void check_quantized_types(const Node& node) {
  const bool is_wide = node.precision() == Precision::int16;
  for (int input = 0; input < 3; ++input) {
    const Tensor tensor = node.optional_input(input);
    if (!tensor) continue;
    const bool is_activation = tensor.dtype() == (is_wide ? DType::i16 : DType::u8);
    const DType constant =
        input == 2 ? (is_wide ? DType::i64 : DType::i32) : (is_wide ? DType::i16 : DType::i8);
    require(is_activation || (tensor.is_constant() && tensor.dtype() == constant), "input ", input,
            " cannot be ", tensor.dtype(), " in an ", node.precision(), " layer");
    require(tensor.is_quantized() || (input == 2 && !is_activation), "input ", input,
            " has no scale");
  }
}

void check_types(const Node& node, float alpha, float beta) {
  if (node.is_quantized()) return check_quantized_types(node);
  const DType dtype = node.input(0).dtype();
  require(size_of(dtype) >= 4, "the inputs must be floats or integers of 32 or 64 bits, not ",
          dtype);
  for (const int input : {1, 2}) {
    if (!node.has_input(input)) continue;
    require(node.input(input).dtype() == dtype, "input ", input, " is ", node.input(input).dtype(),
            ", but input 0 is ", dtype);
  }
  if (dtype == DType::f32 || dtype == DType::f64) return;
  for (const float factor : {alpha, beta}) {
    require(std::trunc(factor) == factor && std::abs(factor) < 0x1p31F,
            "with integer inputs, alpha and beta must be whole numbers below 2^31, not ", factor);
  }
}

}  // namespace

int Operand::axis_along(int space_axis) const {
  const int64_t* found = std::find(along.begin(), along.end(), space_axis);
  return found == along.end() ? no_axis : static_cast<int>(found - along.begin());
}

void* Operand::address(const AnyView& view, const Dims& index) const {
  int64_t offset = 0;
  for (int axis = 0; axis < along.size(); ++axis) {
    if (along[axis] != no_axis && along[axis] < index.size())
      offset += index[along[axis]] * view.stride[axis];
  }
  return static_cast<std::byte*>(view.data) + offset * size_of(DType{view.dtype});
}

AnyView Operand::arranged(const AnyView& view, const Dims& space_axes, const Dims& index) const {
  Dims axes;
  for (const int64_t axis : space_axes) {
    axes.push_back(axis == no_axis ? no_axis : axis_along(static_cast<int>(axis)));
  }
  AnyView part = view.with_axes(axes);
  part.data = address(view, index);
  return part;
}

GemmProblem::GemmProblem(const Node& of, const Options& options)
    : node(of), alpha(options.alpha), beta(options.beta) {
  const Tensor a = node.input(0), b = node.input(1);
  require(a.rank() > 0 && b.rank() > 0, "the inputs are ", a.shape(), " and ", b.shape(),
          ", but neither may be a scalar");
  check_types(node, alpha, beta);

  const Dims batch = broadcast(batch_of(a), batch_of(b));
  shape = batch;
  batch_rank = batch.size();
  if (a.rank() > 1) {
    row_axis = shape.size();
    shape.push_back(a.dim(options.transpose_a ? -1 : -2));
  }
  if (b.rank() > 1) {
    column_axis = shape.size();
    shape.push_back(b.dim(options.transpose_b ? -2 : -1));
  }
  const auto map = [&](const Tensor& tensor, int own_axis, bool depth_is_last) {
    Dims along = broadcast_along(batch_of(tensor), batch);
    if (own_axis != no_axis && depth_is_last) along.push_back(own_axis);
    along.push_back(depth_axis());
    if (own_axis != no_axis && !depth_is_last) along.push_back(own_axis);
    return along;
  };
  left.along = map(a, row_axis, !options.transpose_a);
  right.along = map(b, column_axis, options.transpose_b);
  result.along = Dims::iota(shape.size());

  depth = a.dim(left.axis_along(depth_axis()));
  const int64_t b_depth = b.dim(right.axis_along(depth_axis()));
  require(depth == b_depth, "cannot multiply ", a.shape(), options.transpose_a ? " transposed" : "",
          " by ", b.shape(), options.transpose_b ? " transposed" : "", ": ", depth,
          " columns meet ", b_depth, " rows");

  if (const Tensor c = tensor(addend)) {
    require(broadcast(c.shape(), shape) == shape, "input 2 is ", c.shape(),
            ", which does not broadcast to the result ", shape);
    addend.along = broadcast_along(c.shape(), shape);
  } else if (a.is_constant() && !b.is_constant()) {
    std::swap(left, right);
    std::swap(row_axis, column_axis);
  }
  require(tensor(left).dtype() != DType::i8, "input ", left.input,
          " is an activation, which cannot be int8");
  const lamina_quantization& scales = tensor(right).abi()->quantization;
  require(scales.count <= 1 || scales.axis == right.axis_along(column_axis),
          "the weights have scales along axis ", scales.axis, ", not one per output channel");
}

bool GemmProblem::takes_bias() const {
  if (!has_weights() || right.input != 1) return false;
  const Tensor c = tensor(addend);
  if (!c) return beta == 1;
  return c.is_constant() && c.count() == shape.back() &&
         (c.count() == 1 || c.shape().back() == shape.back());
}

DType GemmProblem::sum_dtype() const {
  constexpr int64_t longest_narrow_sum = INT32_MAX / (255 * 255);
  const bool is_long = tensor(right).dtype() == DType::u8 && depth > longest_narrow_sum;
  return is_long ? DType::i64 : lamina::sum_dtype(node.precision());
}

}  // namespace lamina::matmul
