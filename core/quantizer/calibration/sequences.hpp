// A model with state is calibrated on sequences. The f32 model runs through them once in a closed
// loop, and the state that each sample meets is kept. From then on the states are inputs and
// outputs like any other, so that samples can be run singly, in any order and in parallel. Only the
// evaluator closes the loop again, to see the error that builds up.
#pragma once

#include "core/quantizer/context.hpp"

namespace lamina::core::quantizer {

// Returns the context's samples, each followed by the values of the graph's states. The result
// refers to those samples.
Samples with_recorded_state(const Graph& graph, const QuantizeContext& context);

// Chooses up to `most` samples, as runs of neighbours from one sequence each, spread over all.
std::vector<std::vector<int64_t>> choose_excerpts(const Samples& samples, int64_t most);

}  // namespace lamina::core::quantizer
