// resolve() goes through the nodes once, in order, and hands each to the Resolver. This file has
// that loop, and words the problems that it finds.
#include <algorithm>
#include <cctype>
#include <map>

#include "core/base/shell.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/compiler/passes/resolver.hpp"
#include "core/graph/state.hpp"
#include "core/importer/import.hpp"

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

void check_not_refused(const Node& node) {
  const Attribute* refusal = node.find_attribute(refusal_attribute);
  const auto* reasons = refusal ? std::get_if<Attribute::Strings>(&refusal->value) : nullptr;
  if (reasons != nullptr && !reasons->empty()) fail("{}: {}", node.describe(), reasons->front());
}

struct Fault {
  std::string node, problem;
  bool is_unknown_operator = false;
};

std::string plugin_hint(const Node& node, const std::string& model) {
  std::string folder = node.type;
  for (char& c : folder) c = static_cast<char>(std::tolower(static_cast<uint8_t>(c)));
  return fmt::format("\nstart one with: lamina plugin new {} --from {} -o {}",
                     shell_word(node.type), model == unnamed_model ? "MODEL" : shell_word(model),
                     shell_word(folder));
}

// Adds the faults to the resolution's problems, except those of nodes that were pruned, such as the
// nodes of a branch that is not taken. An unknown operator is listed once for all its nodes.
void list_faults(const std::vector<Fault>& faults, const std::string& model,
                 Resolution& resolution) {
  struct Unknown {
    size_t place;
    int64_t others = 0;
  };
  std::vector<std::string>& list = resolution.problems;
  std::map<std::string_view, const Node*> nodes;
  for (const Node& node : resolution.graph.nodes) nodes[node.name] = &node;
  std::map<std::string, Unknown> unknown;
  for (const Fault& fault : faults) {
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

bool is_sound_choice(const Node& node) {
  return node.find_attribute(choice_attribute) != nullptr &&
         node.inputs.size() == 1 + 2 * node.outputs.size() &&
         std::count(node.inputs.begin(), node.inputs.end(), no_tensor) == 0 &&
         std::count(node.outputs.begin(), node.outputs.end(), no_tensor) == 0;
}

// A choice is the node that an importer makes of a conditional. Its inputs are the condition and
// the results of both branches. If the condition is a constant, this replaces the choice's outputs
// by the results of the branch that is taken, and returns true.
bool choose(const Node& original, const Node& node, WorkingGraph& work,
            std::vector<bool>& is_blocked) {
  const Tensor& condition = work.graph[node.inputs[0]];
  if (!condition.is_constant() || condition.shape.product() != 1) return false;
  const size_t first = condition.values().to_vector<float>()[0] != 0 ? 1 : 1 + node.outputs.size();
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    is_blocked[node.outputs[i]] = is_blocked[original.inputs[first + i]];
    work.replace(node.outputs[i], node.inputs[first + i]);
  }
  work.count_reads(node, -1);
  work.release(node.reads());
  return true;
}

}  // namespace

Resolution try_resolve(Graph graph, const Registry& registry, const std::string& model,
                       const DisabledPasses& disabled) {
  std::vector<Node> pending;
  WorkingGraph work(prune(std::move(graph)), pending);
  Resolver resolver(work, registry, disabled);
  std::vector<std::string> problems;
  std::vector<Fault> faults;
  // A tensor is blocked if it depends on a node or an input that has a fault. Its shape is then
  // unknown, so all that can be checked of its readers is whether their operators are known.
  std::vector<bool> is_blocked(work.graph.tensors.size());
  std::vector<Input> inputs = work.graph.inputs;
  for (const StatePair& state : work.graph.states) inputs.push_back({state.name, state.input});
  for (const Input& input : inputs) {
    const std::string problem = input_problem(input, work.graph[input.tensor]);
    is_blocked[input.tensor] = !problem.empty();
    if (!problem.empty()) problems.push_back(problem);
  }

  for (const Node& original : pending) {
    Node node = original;
    bool blocked = false;
    for (TensorId& id : node.inputs) {
      blocked = blocked || (id != no_tensor && is_blocked[id]);
      id = work.current(id);
    }
    // The reads are counted again, since two inputs may have been replaced by the same tensor.
    work.count_reads(original, -1);
    work.count_reads(node, 1);
    const bool is_choice = is_sound_choice(node);
    if (is_choice && choose(original, node, work, is_blocked)) continue;
    try {
      if (!is_choice || !is_blocked[original.inputs[0]]) check_not_refused(node);
      if (!blocked) {
        resolver.settle(node);
        continue;
      }
      if (!is_choice && !resolver.is_known(node)) registry.create(work.graph, node);
    } catch (const UnknownOperator& error) {
      faults.push_back({node.name, error.what(), true});
    } catch (const std::exception& error) {
      const std::string problem = error.what();
      const bool names_it = problem.starts_with(node.describe());
      faults.push_back(
          {node.name, names_it ? problem : fmt::format("{}: {}", node.describe(), problem)});
    }
    for (const TensorId id : node.outputs) {
      if (id == no_tensor) continue;
      is_blocked[id] = true;
      work.graph[id].dtype = DType::unknown;
    }
    work.append(std::move(node));
  }
  Resolution resolution{work.finish(), std::move(problems)};
  list_faults(faults, model, resolution);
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
