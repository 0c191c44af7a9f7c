// The core's side of lamina/abi/graph_pass.h: one run of a plugin's graph pass.
#pragma once

#include "core/compiler/passes/passes.hpp"

namespace lamina::core {

struct PassResult {
  Graph graph;
  bool has_changed = false;
};

// Runs the pass on a resolved graph, in f32 or quantized as its stage says. If the pass fails, or
// leaves a graph that cannot run, the error names it. `disabled` applies to the nodes that it adds.
PassResult run_plugin_pass(Graph graph, const Plugin& plugin, const lamina_graph_pass& pass,
                           const Registry& registry, const DisabledPasses& disabled = {});

// Names the pass for messages, as in: plugin "mine", pass "merge"
std::string describe(const Plugin& plugin, const lamina_graph_pass& pass);

// Runs both graphs on the inputs, and returns the lowest signal-to-noise ratio, in dB, that an
// output of `after` has against the same output of `before`.
struct OutputChange {
  std::string output;
  double snr_db = 0;
};
OutputChange largest_change(const Graph& before, const Graph& after, const Registry& registry,
                            const std::vector<std::vector<Array>>& samples);

}  // namespace lamina::core
