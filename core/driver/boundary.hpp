// The edits that options make to a model's inputs and outputs. Each adds its faults to `problems`
// and does what it still can, so that later faults are found too.
#pragma once

#include <string>
#include <vector>

#include "core/driver/options.hpp"

namespace lamina::core {

// Makes the graph begin and end at the tensors that --input and --output name.
Graph cut_graph(Graph graph, const CompileOptions& options, std::vector<std::string>& problems);

// Turns the inputs of --bind into constants, applies --shape, and sets an open batch size to 1.
Graph fix_inputs(Graph graph, const CompileOptions& options, std::vector<std::string>& problems);

// Turns the pairs of --state into states. An output that --output names stays an output too.
Graph attach_states(Graph graph, const CompileOptions& options, std::vector<std::string>& problems);

// Records how images become inputs, and adds the layers that take a camera's frames.
Graph attach_preprocessing(Graph graph, const CompileOptions& options,
                           std::vector<std::string>& problems);

bool has_open_axis(const Dims& shape);

}  // namespace lamina::core
