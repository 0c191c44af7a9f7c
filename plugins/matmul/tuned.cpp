#include "matmul/tuned.hpp"

#include "common/packed/staging.hpp"

namespace lamina::matmul {
namespace {

bool suits(const Product& product) {
  const Tensor left = product.tensor(product.left), addend = product.tensor(product.addend);
  if (product.column_axis == no_axis || product.depth == 0 || product.shape.product() == 0)
    return false;
  if (addend &&
      (!product.takes_bias() || product.alpha != product.beta || size_of(addend.dtype()) < 4)) {
    return false;
  }
  if (!product.node.is_quantized()) return left.dtype() == DType::f32;
  return packed::is_exact_in_doubles(product.depth, addend);
}

bool is_symmetric(const Tensor& weights) {
  for (int64_t channel = 0; channel < weights.abi()->quantization.count; ++channel) {
    if (weights.zero_point(channel) != 0) return false;
  }
  return true;
}

}  // namespace

Tuned::Tuned(const Product& product, const packed::Loops& loops)
    : product_(&product),
      source_(product.node, product.tensor(product.left), product.tensor(product.right),
              product.tensor(product.addend)),
      weights_(loops, {.precision = product.node.precision(),
                       .columns = product.columns(product.shape),
                       .channels = product.depth,
                       .largest = packed::largest_weight(product.tensor(product.right))}),
      finish_(product.node) {
  source_.alpha = product.alpha;
}

std::optional<Tuned> Tuned::prepare(const Product& product, Host& host) {
  const packed::Loops* loops = packed::find_loops(host.isa());
  if (loops == nullptr || !suits(product)) return std::nullopt;
  Tuned tuned(product, *loops);
  const Tensor right = product.tensor(product.right);
  const int64_t columns = product.columns(product.shape);
  if (!right.is_constant() || right.count() != columns * product.depth) return tuned;

  packed::Source& source = tuned.source_;
  const Dims strides = dense_strides(right.shape());
  source.channel_stride = strides[product.right.axis_along(product.depth_axis())];
  source.column_stride = strides[product.right.axis_along(product.column_axis)];
  if (product.shape.product() == columns && source.channel_stride == 1 &&
      (right.dtype() == DType::f32 || (right.dtype() == DType::i8 && is_symmetric(right)))) {
    tuned.right_ = Right::read_in_place;
  } else {
    tuned.right_ = Right::packed_once;
    tuned.weights_.pack(source, host.allocate<std::byte>(tuned.weights_.bytes()));
  }
  return tuned;
}

void Tuned::set_granules(Pass& pass) const {
  constexpr int64_t rows_worth_packing_for = 48;
  pass.granule(product_->column_axis, weights_.width);
  if (right_ == Right::packed_per_tile && product_->row_axis != no_axis) {
    pass.granule(product_->row_axis, rows_worth_packing_for);
  }
}

// The other axes of the output, but for the columns, all count as rows.
bool Tuned::selects_matrix(int axis) const {
  return axis < product_->batch_rank && product_->right.axis_along(axis) != no_axis;
}

packed::Weights Tuned::weights_for(int64_t columns) const {
  packed::Weights part = weights_;
  part.layout.columns = columns;
  return part;
}

void Tuned::scratch(Scratch& scratch) const {
  int64_t rows = 1;
  for (int axis = 0; axis < product_->shape.size(); ++axis) {
    if (axis != product_->column_axis && !selects_matrix(axis)) rows *= scratch.extent(axis);
  }
  scratch.add<std::byte>(packed::staged_bytes(weights_.layout.precision, rows * product_->depth));
  if (right_ == Right::packed_per_tile) {
    scratch.add<std::byte>(weights_for(scratch.extent(product_->column_axis)).bytes());
  }
}

packed::Rows Tuned::rows_at(const Tile& tile, const packed::Destination& to,
                            const Dims& index) const {
  const Operand& operand = product_->left;
  const View<const std::byte> view = tile.input<std::byte>(operand.input);
  const DType dtype{view.abi().dtype};
  const auto stride_along = [&](int axis) {
    const int own = operand.axis_along(axis);
    return own == no_axis ? 0 : view.stride(own);
  };
  packed::Pixels left{
      dtype, nullptr, view.zero_point(), product_->depth, stride_along(product_->depth_axis()),
      {},    {}};
  const std::byte* first = view.data();
  for (int axis = 0; axis < index.size(); ++axis) {
    first += index[axis] * stride_along(axis) * size_of(dtype);
    left.extent.push_back(
        axis == product_->column_axis || selects_matrix(axis) ? 1 : tile.extent(axis));
    left.stride.push_back(stride_along(axis));
  }
  Dims strides = left.stride;
  if (dtype == DType::u8 || left.channel_stride != 1) {
    left.data = first;
    packed::stage(left, Dims::filled(index.size(), 0), left.extent, tile.scratch<std::byte>(0));
    first = tile.scratch<std::byte>(0);
    strides = dense_strides(left.extent);
    for (int64_t& stride : strides) stride *= product_->depth;
  }
  packed::Rows rows{.left = first, .first = to.at(index)};
  for (int axis = 0; axis < index.size(); ++axis) {
    rows.add_axis(left.extent[axis], strides[axis] * packed::staged_size(weights_.layout.precision),
                  to.stride(axis), to.residual_stride(axis));
  }
  return rows;
}

bool Tuned::run(const Tile& tile) const {
  const Product& product = *product_;
  const int column_axis = product.column_axis;
  const int64_t first_column = tile.begin(column_axis), columns = tile.extent(column_axis);
  if (!tile.first() || !tile.last() ||
      (tile.output<std::byte>().stride(column_axis) != 1 && columns > 1)) {
    return false;
  }
  const packed::Destination to(tile, column_axis);
  const View<const std::byte> right = tile.input<std::byte>(product.right.input);
  Dims matrices = Dims::filled(product.shape.size(), 1);
  for (int axis = 0; axis < product.batch_rank; ++axis) {
    if (selects_matrix(axis)) matrices[axis] = tile.extent(axis);
  }
  for_each_index(matrices, [&](const Dims& index) {
    const packed::Rows rows = rows_at(tile, to, index);
    if (right_ == Right::packed_once) {
      return packed::multiply(weights_, first_column, columns, rows, finish_, to.table());
    }
    packed::Source source = source_;
    source.first_channel = first_column;
    if (right_ == Right::read_in_place) {
      source = source.from(0, first_column * source.column_stride);
      return packed::multiply_vector(*weights_.loops, rows.left, product.depth, source, columns,
                                     rows.first, finish_, to.table());
    }
    // As a matrix of bytes, it has the right strides but an offset that counts in elements.
    const Matrix<const std::byte> matrix = product.right_of<std::byte>(tile, index);
    source.data = right.data() + (matrix.data - right.data()) * size_of(source.dtype);
    source.channel_stride = matrix.row_stride;
    source.column_stride = matrix.column_stride;
    packed::Weights weights = weights_for(columns);
    weights.pack(source, tile.scratch<std::byte>(1));
    packed::multiply(weights, 0, columns, rows, finish_, to.table());
  });
  to.complete(product.node);
  return true;
}

}  // namespace lamina::matmul
