#include "recurrent/parameters.hpp"

#include <numeric>

#include "lamina/activations.hpp"
#include "recurrent/vector_loops.hpp"

namespace lamina::recurrent {
namespace {

bool is_in_reach(const lamina_view& view) {
  return view.data != nullptr && view.stride[view.rank - 1] == 1;
}

// Returns `count` adjacent floats of an input, fetching them if necessary. They are valid until the
// next call.
const float* run_at(const Tile& tile, Input input, const Dims& begin, int64_t count) {
  const View<const float> view = tile.input(input);
  if (is_in_reach(view.abi())) return &view(begin);
  Dims extent = Dims::filled(begin.size(), 1);
  extent.back() = count;
  tile.wait(tile.fetch(input, begin, extent, tile.scratch<float>(fetched)));
  return tile.scratch<float>(fetched);
}

float dot_product(const float* a, const float* b, int64_t count) {
  constexpr int lanes = 16;
  float sums[lanes] = {};
  int64_t k = 0;
  for (; k + lanes <= count; k += lanes) {
    for (int lane = 0; lane < lanes; ++lane) sums[lane] += a[k + lane] * b[k + lane];
  }
  for (; k < count; ++k) sums[0] += a[k] * b[k];
  return std::accumulate(sums, sums + lanes, 0.0F);
}

}  // namespace

void add_values(const Tile& tile, Input input, int64_t first, int64_t count, float* sums,
                const float* factors) {
  if (!tile.has_input(input)) return;
  const float* values = run_at(tile, input, {0, first}, count);
  if (factors == nullptr) {
    for (int64_t i = 0; i < count; ++i) sums[i] += values[i];
  } else {
    for (int64_t i = 0; i < count; ++i) sums[i] += values[i] * factors[i];
  }
}

Product::Product(const Node& node, Input weights, int64_t first_row, int64_t rows)
    : node_(node),
      weights_(weights),
      first_row_(first_row),
      rows_(rows),
      depth_(node.input(weights).dim(2)) {}

Operands Product::operands_of(const void* vector, AnyView weights, AnyView corrections,
                              void* sums) const {
  Operands operands{.x = {activation_dtype(node_), vector, {1, depth_}, {depth_, 1}},
                    .weights = weights.with_axes({1, 2}).narrow(0, first_row_, rows_),
                    .y = {sum_dtype(node_.precision()), sums, {1, rows_}, {rows_, 1}}};
  if (corrections) operands.bias = corrections.narrow(0, first_row_, rows_);
  if (node_.is_quantized()) {
    operands.x.quantization =
        weights_ == input_weights ? node_.input(sequence).abi()->quantization : node_.inner(0);
  }
  return operands;
}

void Product::prepare(Host& host) {
  // Fetching all the weights in every time step would take many times as long as multiplying them.
  // So on a port, a prepared product reads constant ones where the node has them.
  reads_node_ = host.planned_tile() != nullptr && node_.input(weights_).is_constant();
  if (!node_.is_quantized()) return;
  lamina_host abi = host.abi();
  abi.planned_tile = nullptr;  // The tiles cut time, and never this product.
  Host whole(abi);
  convolution_.prepare(whole, operands_of(nullptr, node_.input(weights_),
                                          node_.optional_input(correction_of(weights_)), nullptr));
}

int64_t Product::rows_per_fetch() const {
  constexpr int64_t usual_bytes = 4096, most_rows = 64;
  const int64_t row_bytes = depth_ * size_of(node_.input(weights_).dtype());
  return std::clamp<int64_t>(usual_bytes / row_bytes, 1, std::min(rows_, most_rows));
}

int64_t Product::fetched_bytes() const {
  return rows_per_fetch() * depth_ * size_of(node_.input(weights_).dtype()) + LAMINA_OVERREAD_BYTES;
}

void Product::add_to(const Tile& tile, const void* vector, float* sums) const {
  const auto view_of = [&](Input input) -> AnyView {
    if (reads_node_) return node_.optional_input(input);
    return tile.optional_input<std::byte>(input);
  };
  const Operands operands = operands_of(vector, view_of(weights_), view_of(correction_of(weights_)),
                                        node_.is_quantized() ? tile.scratch<void>(raw_sums) : sums);
  // A GRU's last gate has a product of its own, mostly with the same vector as the first two.
  if (first_row_ == 0) convolution_.observe(tile, weights_, operands);
  if (!node_.is_quantized()) return add_floats(tile, operands, sums);
  if (operands.weights.data != nullptr && (!operands.bias || operands.bias.data != nullptr)) {
    convolution_.run(tile, operands);
  } else {
    run_on_fetched(tile, operands);
  }
  vector_loops_for(tile).add_sums(operands.y.data, DType{operands.y.dtype}, rows_,
                                  operands.x.quantization.scales[0], operands.weights.quantization,
                                  sums);
}

void Product::add_floats(const Tile& tile, const Operands& operands, float* sums) const {
  // The library's portable kernel would fill only one of its lanes.
  if (tile.isa() != Isa::scalar && is_in_reach(operands.weights)) {
    Operands adding = operands;
    adding.carried = operands.y;
    return convolution_.run(tile, adding);
  }
  for (int64_t row = 0; row < rows_; ++row) {
    sums[row] += dot_product(run_at(tile, weights_, {0, first_row_ + row, 0}, depth_),
                             static_cast<const float*>(operands.x.data), depth_);
  }
}

void Product::run_on_fetched(const Tile& tile, const Operands& all) const {
  for (int64_t row = 0, each = rows_per_fetch(); row < rows_; row += each) {
    const int64_t count = std::min(each, rows_ - row);
    Operands part = all;
    part.y.narrow(1, row, count);
    part.weights = part.weights.narrow(0, row, count)
                       .stored_in(tile.scratch<void>(fetched), DType{all.weights.dtype});
    int64_t ticket =
        tile.fetch(weights_, {0, first_row_ + row, 0}, {1, count, depth_}, part.weights.data);
    if (all.bias) {
      part.bias = {DType{all.bias.dtype}, tile.scratch<void>(fetched_corrections), {count}, {1}};
      ticket = tile.fetch(correction_of(weights_), {first_row_ + row}, {count}, part.bias.data);
    }
    tile.wait(ticket);
    Convolution().run(tile, part);
  }
}

}  // namespace lamina::recurrent
