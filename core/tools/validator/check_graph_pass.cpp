#include "core/tools/validator/check_graph_pass.hpp"

#include <algorithm>

#include "core/compiler/passes/plugin_pass.hpp"
#include "core/interpreter/interpreter.hpp"
#include "core/quantizer/quantize.hpp"
#include "core/tools/validator/isolation.hpp"

namespace lamina::core::validator {
namespace {

Graph graph_at(Precision precision, const Graph& folded, const Network& network,
               const Registry& registry) {
  if (precision == Precision::f32) return folded;
  const Samples samples{1, [&](int64_t) { return network.inputs; }};
  return quantize(folded, registry, samples, {.precision = precision, .effort = Effort::fast})
      .graph;
}

bool has_only_exact_integers(const Graph& graph) {
  return std::all_of(graph.nodes.begin(), graph.nodes.end(), [](const Node& node) {
    return node.binding.exact && node.precision != Precision::f32;
  });
}

std::vector<Array> outputs_of(const Graph& graph, const Network& network,
                              const Registry& registry) {
  return Interpreter(graph, registry, Interpreter::Kernels::tuned).run(network.inputs);
}

void check_results(const Graph& before, const Graph& after, const Network& network,
                   const Registry& registry, const lamina_graph_pass& pass) {
  if (pass.least_snr_db > 0) {
    const OutputChange change = largest_change(before, after, registry, {network.inputs});
    if (change.snr_db >= pass.least_snr_db) return;
    throw Fault{"pass",
                fmt::format("it changes the result by more than it says: output {} keeps {:.1f} "
                            "dB, not {:g}",
                            in_quotes(change.output), change.snr_db, pass.least_snr_db),
                "match only what the replacement computes, or lower `least_snr_db`"};
  }
  const bool is_exact = has_only_exact_integers(before) && has_only_exact_integers(after);
  const Result expected{outputs_of(before, network, registry)},
      actual{outputs_of(after, network, registry)};
  if (const auto found = difference({}, expected, actual, is_exact)) {
    throw Fault{"pass", "it changes the result: " + *found,
                "check every attribute, constant and scale that the edit relies on; a pass that is "
                "meant to approximate says so with `least_snr_db`"};
  }
}

}  // namespace

Network example_network(const Specimen& listing) {
  Network network = network_of(listing);
  Graph& graph = network.graph;
  graph.nodes.pop_back();
  graph.outputs.clear();
  for (const TensorId id : listing.node.reads()) graph.outputs.push_back({graph[id].name, id});
  Resolution resolution = try_resolve(std::move(graph), *listing.registry);
  if (!resolution.problems.empty()) {
    const std::string& problem = resolution.problems[0];
    throw Fault{"examples", problem.substr(0, problem.find("\nstart one with")),
                "list only nodes that a plugin on the path takes"};
  }
  network.graph = std::move(resolution.graph);
  return network;
}

Specimen listed_node(Specimen listing) {
  if (listing.node.inputs.size() != 1 || listing.graph.nodes.empty() ||
      listing.graph.nodes.back().outputs[0] != listing.node.inputs[0]) {
    throw Fault{"examples", "the anchor is \"*\", and the example names no operator",
                "write the whole node, as in Op(f32[2,3])"};
  }
  listing.node = std::move(listing.graph.nodes.back());
  listing.graph.nodes.pop_back();
  return listing;
}

std::optional<std::vector<Array>> check_graph_pass(const Network& network, const Registry& registry,
                                                   const lamina_graph_pass& pass) {
  const Plugin& plugin = *registry.plugins()[0];
  const Graph folded = fold_into_weights(network.graph, registry);
  std::vector<Array> outputs;
  bool has_applied = false;
  for (const Precision precision : {Precision::f32, Precision::int8, Precision::int16}) {
    if (precision != Precision::f32 && pass.stage == LAMINA_BEFORE_QUANTIZATION) break;
    enter_run(name_of(precision));
    const Graph before = graph_at(precision, folded, network, registry);
    enter_hook("pass");
    PassResult after;
    try {
      after = run_plugin_pass(before, plugin, pass, registry);
    } catch (const Error& error) {
      throw Fault{"pass", std::string(error.what()).substr(describe(plugin, pass).size() + 2),
                  "replace a tensor only by one of its type, shape and scale that does not depend "
                  "on its consumers, and add only nodes that a plugin takes"};
    }
    if (after.has_changed) check_results(before, after.graph, network, registry, pass);
    if (precision == Precision::f32) outputs = outputs_of(after.graph, network, registry);
    has_applied = has_applied || after.has_changed;
  }
  return has_applied ? std::optional(std::move(outputs)) : std::nullopt;
}

}  // namespace lamina::core::validator
