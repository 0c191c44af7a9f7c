// The state of a model that streams, such as a denoiser or a wake word: values that each run leaves
// for the next. Graph::states lists them, and whoever runs the graph holds an array for each.
//
// Within one run a state is an input and an output like any other, so layers, the scheduler and the
// executor know nothing of it. Only after a run has succeeded is the output copied to the input.
#pragma once

#include <span>

#include "core/graph/graph.hpp"

namespace lamina::core {

// The arrays are changed in place, so a copy of this list stands for the same state.
using StateArrays = std::vector<Array>;

// A state begins as real zeros, which for quantized integers are their zero point.
StateArrays initial_state(const Graph& graph);
void reset_state(const Graph& graph, const StateArrays& state);
// Sets one array for each state to the values of another.
void copy_state(std::span<const Array> from, const StateArrays& to);

// A saved state is the arrays' bytes, one after another. Both functions fail on any other size.
int64_t state_bytes(const Graph& graph);
void save_state(const StateArrays& state, std::span<std::byte> to);
void restore_state(const StateArrays& state, std::span<const std::byte> from);

// For code that looks at single runs: makes the states the graph's last inputs and outputs, and
// returns their number. hide_states() undoes that.
int expose_states(Graph& graph);
void hide_states(Graph& graph, int count);

// Says why a state's output cannot be the next run's input. Empty if it can.
std::string mismatch_of(const Graph& graph, const StatePair& state);

}  // namespace lamina::core
