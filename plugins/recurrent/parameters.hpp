// The weights and biases of a recurrent layer. Every step needs all of them and they seldom fit a
// scratchpad, so they stay in external memory, and pass through a small buffer where the kernel
// cannot address them.
#pragma once

#include "lamina/kernels/convolution.hpp"

namespace lamina::recurrent {

// ONNX's inputs, of which RNN and GRU have the first six. B holds the biases of both weights in one
// tensor and is added in f32, so a quantized node may get two more inputs: the integer biases with
// which Lamina makes up for each weight's mean rounding error.
enum Input {
  sequence,
  input_weights,
  state_weights,
  biases,
  lengths,
  first_hidden,
  first_cell,
  peepholes,
  input_correction,
  state_correction
};

constexpr Input correction_of(Input weights) {
  return weights == input_weights ? input_correction : state_correction;
}

// The scratch buffers. An f32 node has the first two.
enum Buffer { fetched, reals, rounded, raw_sums, fetched_corrections, for_library };

// Adds `count` values of B or P from `first` on, each times its factor if there are any. An absent
// input counts as zeros. They must fit the buffer `fetched`.
void add_values(const Tile& tile, Input input, int64_t first, int64_t count, float* sums,
                const float* factors = nullptr);

// The product of some adjacent rows of W or R with a vector.
class Product {
 public:
  Product(const Node& node, Input weights, int64_t first_row, int64_t rows);

  // Packs integer weights for the kernel library.
  void prepare(Host& host);
  int64_t library_bytes() const { return convolution_.scratch_bytes({1, rows_}, depth_); }
  // What the buffer `fetched` must hold for integer weights, and the rows that this stands for.
  int64_t fetched_bytes() const;
  int64_t rows_per_fetch() const;

  // Adds the real values of the products to `sums`. The vector has the node's activation type.
  void add_to(const Tile& tile, const void* vector, float* sums) const;

 private:
  // The operands for these rows. `weights` and `corrections` hold all rows of their inputs.
  Operands operands_of(const void* vector, AnyView weights, AnyView corrections, void* sums) const;
  void add_floats(const Tile& tile, const Operands& operands, float* sums) const;
  void run_on_fetched(const Tile& tile, const Operands& all) const;

  Node node_;
  Input weights_;
  int64_t first_row_, rows_, depth_;
  bool reads_node_ = false;
  Convolution convolution_;
};

}  // namespace lamina::recurrent
