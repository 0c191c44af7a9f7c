// One time step of each recurrent operator, in the terms of ONNX's specification.
#pragma once

#include <algorithm>

#include "lamina/activations.hpp"
#include "lamina/arithmetic.hpp"
#include "recurrent/activation.hpp"
#include "recurrent/parameters.hpp"

namespace lamina::recurrent {

// Gates that lie side by side in the weights, and whose sums are found together.
struct GateGroup {
  int first, count;
};

// A gate is the sum of a part from the input and a part from the state, each with its own bias. In
// a quantized node only those two products are in integers. The state is rounded for its product,
// as inner tensor 0, but is itself f32, so that no rounding builds up from step to step.
struct TimeStep {
  void add_from_input(int group, float* sums) const {
    add_biases(0, groups[group], sums);
    from_input[group].add_to(tile, x, sums);
  }
  void add_from_state(int group, const float* from, float* sums) const {
    add_biases(gates, groups[group], sums);
    if (!node.is_quantized()) {
      tile.observe(0, {from, static_cast<size_t>(size)});
      return from_state[group].add_to(tile, from, sums);
    }
    loops.quantize(from, size, node.inner(0), activation_dtype(node), tile.scratch<void>(rounded));
    from_state[group].add_to(tile, tile.scratch<void>(rounded), sums);
  }
  void add_biases(int skipped, GateGroup group, float* sums) const {
    for (int gate = 0; gate < group.count; ++gate)
      add_values(tile, biases, (skipped + group.first + gate) * size, size, sums + gate * size);
  }
  void activate(int function, float* sums) const {
    activations[function].apply(loops, sums, size, clip);
  }

  const Tile& tile;
  Node node;
  const VectorLoops& loops;
  const GateGroup* groups;
  const Product *from_input, *from_state;  // One of each for each group.
  const Activation* activations;
  float clip;
  int gates;
  int64_t size;
  const void* x;  // Of the node's activation type.
  float* state;   // The hidden state, and after it LSTM's cell state.
  float* work;    // `size` values for each gate, which are zero when a step begins.
};

struct Rnn {
  static constexpr Id id{"", "RNN"};
  static constexpr const char* examples[] = {
      "f32[4,2,5], const f32[1,6,5], const f32[1,6,6] in -0.5..0.5, const f32[1,12]; @outputs=2"};
  static constexpr const char* two_way_examples[] = {
      "f32[4,2,5], const f32[2,6,5], const f32[2,6,6]; direction=\"bidirectional\" @outputs=2"};
  static constexpr int gates = 1, states = 1;
  static constexpr GateGroup groups[] = {{0, 1}};
  static constexpr const char* default_activations[] = {"Tanh"};

  explicit Rnn(const Node& /*node*/) {}

  void advance(const TimeStep& step) const {
    step.add_from_input(0, step.work);
    step.add_from_state(0, step.state, step.work);
    step.activate(0, step.work);
    std::copy_n(step.work, step.size, step.state);
  }
};

struct Gru {
  static constexpr Id id{"", "GRU"};
  static constexpr const char* examples[] = {
      "f32[5,2,7], const f32[1,18,7], const f32[1,18,6], const f32[1,36]; @outputs=2",
      "f32[2,5,19], f32[1,9,19], f32[1,9,3], none, i32[2] in 0..5, f32[2,1,3]; layout=1 "
      "linear_before_reset=1 direction=\"reverse\" @outputs=2",
      "f32[2,3,19], const f32[1,9,19], const f32[1,9,3], const f32[1,18], i32[2] in 1..3, "
      "f32[2,1,3]; layout=1 linear_before_reset=1 direction=\"reverse\" @outputs=2",
  };
  static constexpr const char* two_way_examples[] = {
      "f32[2,4,5], const f32[2,9,5], const f32[2,9,3], const f32[2,18], none, f32[2,2,3]; layout=1 "
      "direction=\"bidirectional\" @outputs=2"};
  static constexpr int gates = 3, states = 1;
  static constexpr GateGroup groups[] = {{0, 2}, {2, 1}};
  static constexpr const char* default_activations[] = {"Sigmoid", "Tanh"};

  explicit Gru(const Node& node) : resets_last(node.attribute("linear_before_reset", false)) {}

  void advance(const TimeStep& step) const {
    const int64_t size = step.size;
    float *update = step.work, *reset = update + size, *candidate = reset + size;
    step.add_from_input(0, update);
    step.add_from_state(0, step.state, update);
    step.activate(0, update);
    step.activate(0, reset);
    if (resets_last) {
      step.add_from_state(1, step.state, candidate);
      for (int64_t i = 0; i < size; ++i) candidate[i] *= reset[i];
    } else {
      for (int64_t i = 0; i < size; ++i) reset[i] *= step.state[i];
      step.add_from_state(1, reset, candidate);
    }
    step.add_from_input(1, candidate);
    step.activate(1, candidate);
    for (int64_t i = 0; i < size; ++i)
      step.state[i] = (1 - update[i]) * candidate[i] + update[i] * step.state[i];
  }

  bool resets_last;
};

struct Lstm {
  static constexpr Id id{"", "LSTM"};
  static constexpr const char* examples[] = {
      "f32[6,2,7], const f32[1,72,7], const f32[1,72,18], const f32[1,144]; @outputs=3",
      "f32[3,5,4], f32[1,12,4], f32[1,12,3], none, i32[3] in 0..5, f32[3,1,3], f32[3,1,3], "
      "f32[1,9]; layout=1 direction=\"reverse\" clip=0.5 input_forget=1 @outputs=3",
      "f32[2,1,150], const f32[1,36,150] in -0.2..0.2, const f32[1,36,9], none, none, f32[1,1,9], "
      "f32[1,1,9], const f32[1,27]; lamina_cell_clip=0.6 @outputs=3",
  };
  static constexpr const char* two_way_examples[] = {
      "f32[4,2,5], const f32[2,12,5], const f32[2,12,3], const f32[2,24], none, f32[2,2,3]; "
      "direction=\"bidirectional\" @outputs=3"};
  static constexpr int gates = 4, states = 2;
  static constexpr GateGroup groups[] = {{0, 4}};
  static constexpr const char* default_activations[] = {"Sigmoid", "Tanh", "Tanh"};

  explicit Lstm(const Node& node)
      : is_coupled(node.attribute("input_forget", false)),
        cell_clip(node.attribute("lamina_cell_clip", infinity)) {
    require(cell_clip > 0, "lamina_cell_clip is ", cell_clip, ", but must be positive");
  }

  void advance(const TimeStep& step) const {
    const int64_t size = step.size;
    float *input = step.work, *output = input + size, *forget = output + size,
          *candidate = forget + size;
    float *hidden = step.state, *cell = hidden + size;
    step.add_from_input(0, step.work);
    step.add_from_state(0, hidden, step.work);
    const auto open = [&](int gate, float* sums) {
      add_values(step.tile, peepholes, gate * size, size, sums, cell);
      step.activate(0, sums);
    };
    open(0, input);
    if (is_coupled) {
      for (int64_t i = 0; i < size; ++i) forget[i] = 1 - input[i];
    } else {
      open(2, forget);
    }
    step.activate(1, candidate);
    for (int64_t i = 0; i < size; ++i)
      cell[i] = std::clamp(forget[i] * cell[i] + input[i] * candidate[i], -cell_clip, cell_clip);
    open(1, output);
    std::copy_n(cell, size, hidden);
    step.activations[2].apply(step.loops, hidden, size, infinity);
    for (int64_t i = 0; i < size; ++i) hidden[i] *= output[i];
  }

  bool is_coupled;
  float cell_clip;  // TFLite's bound on the cell state, which ONNX lacks.
};

}  // namespace lamina::recurrent
