// resolve() checks the model's inputs, has a NodeWalk go through its nodes, and words the problems
// that they find.
#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "core/base/shell.hpp"
#include "core/compiler/passes/node_walk.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/graph/state.hpp"

namespace lamina::core {
namespace {

std::string open_dimensions(const Input& input, const Dims& shape) {
  std::string shown, example;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const bool is_open = shape[axis] < 0;
    const bool is_named = axis < std::ssize(input.dim_names) && !input.dim_names[axis].empty();
    const std::string name = in_quotes(is_named ? input.dim_names[axis] : "?");
    shown +=
        fmt::format("{}{}", axis == 0 ? "" : ", ",
                    is_open ? name.substr(1, name.size() - 2) : fmt::format("{}", shape[axis]));
    example += fmt::format("{}{}", axis == 0 ? "" : "x",
                           !is_open    ? shape[axis]
                           : axis == 0 ? 1
                                       : 224);
  }
  return fmt::format("input {} has open dimensions [{}]: fix them, as in --shape {}",
                     in_quotes(input.name), shown, shell_word(input.name + "=" + example));
}

// Returns what is wrong with a model's input, or an empty string.
std::string input_problem(const Input& input, const Tensor& tensor) {
  if (std::find(tensor.shape.begin(), tensor.shape.end(), -1) != tensor.shape.end()) {
    return open_dimensions(input, tensor.shape);
  }
  try {
    check(tensor.is_known(), "its type and shape are not known");
    tensor.bytes();
  } catch (const Error& error) {
    return fmt::format("input {}: {}", in_quotes(input.name), error.what());
  }
  return {};
}

std::string plugin_hint(const Node& node, const std::string& model) {
  std::string folder = node.type;
  for (char& c : folder) c = static_cast<char>(std::tolower(static_cast<uint8_t>(c)));
  return fmt::format("\nstart one with: lamina plugin new {} --from {} -o {}",
                     shell_word(node.type), model == unnamed_model ? "MODEL" : shell_word(model),
                     shell_word(folder));
}

// Adds the faults to the resolution's problems, except those of nodes that were pruned, such as the
// nodes of a branch that is not taken. An unknown operator is listed once for all its nodes.
void list_faults(const std::vector<NodeFault>& faults, const std::string& model,
                 Resolution& resolution) {
  struct Unknown {
    size_t place;
    int64_t others = 0;
  };
  std::vector<std::string>& list = resolution.problems;
  std::map<std::string_view, const Node*> nodes;
  for (const Node& node : resolution.graph.nodes) nodes[node.name] = &node;
  std::map<std::string, Unknown> unknown;
  for (const NodeFault& fault : faults) {
    const auto found = nodes.find(fault.node);
    if (found == nodes.end()) continue;
    const Node& node = *found->second;
    if (!fault.is_unknown_operator) {
      list.push_back(fault.problem);
    } else if (unknown.try_emplace(node.op(), Unknown{list.size()}).second) {
      list.push_back(fault.problem + plugin_hint(node, model));
    } else {
      ++unknown[node.op()].others;
    }
  }
  for (const auto& [op, first] : unknown) {
    if (first.others == 0) continue;
    std::string& problem = list[first.place];
    problem.insert(problem.find('\n'), fmt::format(", here or in {} more {}", first.others,
                                                   first.others == 1 ? "node" : "nodes"));
  }
}

// Tells how to compile the part of the model that could be resolved. Its last tensors are those
// that unresolved nodes read, and the outputs that are sound. Returns nothing where that is not
// much help.
std::string cut_hint(const Graph& graph, const std::set<std::string>& names_in_model) {
  constexpr size_t most_names = 24;
  const Links links(graph);
  const auto is_unresolved = [&](int node) {
    const std::vector<TensorId>& outputs = graph.nodes[node].outputs;
    return std::any_of(outputs.begin(), outputs.end(),
                       [&](TensorId id) { return id != no_tensor && !graph[id].is_known(); });
  };
  std::string flags;
  size_t count = 0;
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    const std::vector<int>& readers = links.readers[id];
    if (!graph[id].is_known() || links.producer[id] == no_node ||
        !(links.is_output[id] || std::any_of(readers.begin(), readers.end(), is_unresolved))) {
      continue;
    }
    if (++count > most_names || !names_in_model.contains(graph[id].name)) return {};
    flags += " --output " + shell_word(graph[id].name);
  }
  return flags.empty() ? "" : "\nto compile what comes before, cut the model with" + flags;
}

}  // namespace

Resolution try_resolve(Graph graph, const Registry& registry, const std::string& model,
                       const DisabledPasses& disabled) {
  std::vector<Node> pending;
  WorkingGraph work(prune(std::move(graph)), pending);
  Resolver resolver(work, registry, disabled);
  std::vector<std::string> problems;
  NodeWalk walk(work, resolver, registry);
  std::set<std::string> names_in_model;
  for (const Tensor& tensor : work.graph.tensors) names_in_model.insert(tensor.name);
  std::vector<Input> inputs = work.graph.inputs;
  for (const StatePair& state : work.graph.states) inputs.push_back({state.name, state.input});
  for (const Input& input : inputs) {
    const std::string problem = input_problem(input, work.graph[input.tensor]);
    if (problem.empty()) continue;
    problems.push_back(problem);
    walk.block(input.tensor);
  }
  const bool has_sound_inputs = problems.empty();
  walk.walk(pending);
  for (const Output& output : work.graph.outputs) {
    if (!walk.is_list(output.tensor)) continue;
    problems.push_back(
        fmt::format("output {} is a sequence: only tensors are supported", in_quotes(output.name)));
  }
  Resolution resolution{work.finish(), std::move(problems)};
  const size_t listed = resolution.problems.size();
  list_faults(walk.faults(), model, resolution);
  if (has_sound_inputs && resolution.problems.size() > listed) {
    resolution.problems.back() += cut_hint(resolution.graph, names_in_model);
  }
  if (!resolution.problems.empty()) return resolution;
  for (const StatePair& state : resolution.graph.states) {
    if (std::string mismatch = mismatch_of(resolution.graph, state); !mismatch.empty())
      resolution.problems.push_back(std::move(mismatch));
  }
  return resolution;
}

Graph resolve(Graph graph, const Registry& registry, const std::string& model) {
  Resolution resolution = try_resolve(std::move(graph), registry, model);
  if (!resolution.problems.empty()) {
    throw Problems(model + " cannot be compiled", std::move(resolution.problems));
  }
  return std::move(resolution.graph);
}

}  // namespace lamina::core
