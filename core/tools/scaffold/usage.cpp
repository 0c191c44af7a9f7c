// Finds an operator's nodes in a model that cannot be compiled yet, and the shapes that they get.
#include <algorithm>
#include <set>

#include "core/base/words.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/tools/scaffold/skeleton.hpp"

namespace lamina::core::scaffold {
namespace {

constexpr int64_t guessed_extent = 32;

std::string op_name(const Operator& op) { return Node{.domain = op.domain, .type = op.type}.op(); }

std::set<std::string> provided_operators(const Registry& registry) {
  std::set<std::string> provided;
  for (const auto& plugin : registry.plugins()) {
    for (const LayerType& type : plugin->layers) {
      provided.insert(op_name({type.layer.domain, type.layer.type}));
    }
    for (const lamina_rewrite& rewrite : plugin->rewrites) {
      provided.insert(op_name({rewrite.domain, rewrite.type}));
    }
  }
  return provided;
}

// Gives an output what the file declares. An open extent is taken to be that of the first input.
// Returns false if the declaration is of no use.
bool take_declaration(const Tensor& declared, const Dims& first_input, Tensor& output) {
  Dims shape = declared.shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) shape[axis] = axis < first_input.size() ? first_input[axis] : 1;
  }
  try {
    byte_count(declared.dtype, shape);
  } catch (const Error&) {
    return false;
  }
  output.dtype = declared.dtype;
  output.shape = shape;
  return true;
}

Usage find_usage(Graph model, const std::vector<Tensor>& declared, const Operator& op,
                 const Registry& registry) {
  Usage usage{op};
  for (const Input& input : model.inputs) {
    Dims& shape = model[input.tensor].shape;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] >= 0) continue;
      shape[axis] = axis == 0 ? 1 : guessed_extent;
      usage.has_guessed_shapes = usage.has_guessed_shapes || axis > 0;
    }
  }
  // The nodes are moved to a domain that no plugin has, so that they are neither folded nor
  // rewritten. Their outputs become the model's, so that they are not pruned either.
  const std::string hidden = "lamina.new";
  for (Node& node : model.nodes) {
    if (node.domain != op.domain || node.type != op.type) continue;
    node.domain = hidden;
    for (const TensorId id : node.outputs) {
      if (id != no_tensor) model.outputs.push_back({model[id].name, id});
    }
  }
  usage.graph = try_resolve(std::move(model), registry).graph;

  // The shapes after an unknown operator are unknown too. Where the file declares none, the best
  // guess is that each layer keeps the shape of its input.
  std::map<std::string_view, const Tensor*> declarations;
  for (const Tensor& tensor : declared) declarations[tensor.name] = &tensor;
  Graph& graph = usage.graph;
  std::vector<bool> is_guessed(graph.tensors.size());
  usage.is_declared = is_guessed;
  std::vector<Node> guessed;
  for (Node node : graph.nodes) {
    const std::vector<TensorId> reads = node.reads();
    for (const TensorId id : node.outputs) {
      if (id == no_tensor || graph[id].is_known()) continue;
      const Dims first_input = reads.empty() ? Dims{guessed_extent} : graph[reads[0]].shape;
      const auto found = declarations.find(graph[id].name);
      usage.is_declared[id] =
          found != declarations.end() && take_declaration(*found->second, first_input, graph[id]);
      if (usage.is_declared[id]) continue;
      graph[id].dtype = DType::f32;
      graph[id].shape = first_input;
      is_guessed[id] = true;
    }
    if (node.domain != hidden) continue;
    node.domain = op.domain;
    const bool is_sure =
        std::none_of(reads.begin(), reads.end(), [&](TensorId id) { return is_guessed[id]; });
    (is_sure ? usage.nodes : guessed).push_back(node);
  }
  usage.has_guessed_shapes = usage.has_guessed_shapes || usage.nodes.empty();
  usage.nodes.insert(usage.nodes.end(), guessed.begin(), guessed.end());
  usage.sure_count = std::max<size_t>(usage.nodes.size() - guessed.size(), 1);
  check(!usage.nodes.empty(), "no node of {} has an output", in_quotes(op_name(op)));
  return usage;
}

}  // namespace

Operator find_operator(const Graph& model, const std::string& name, const Registry& registry) {
  const std::set<std::string> provided = provided_operators(registry);
  std::map<std::string, Operator> exact, loose;
  std::set<std::string> lacking;
  for (const Node& node : model.nodes) {
    const Operator op{node.domain, node.type};
    if (!provided.contains(node.op())) lacking.insert(in_quotes(node.op()));
    if (name == node.op() || name == node.type) exact[node.op()] = op;
    if (lower_case(name) == lower_case(node.type)) loose[node.op()] = op;
  }
  std::map<std::string, Operator>& found = exact.empty() ? loose : exact;
  check(
      !found.empty(), "the model has no node of the operator {}{}", in_quotes(name),
      lacking.empty() ? "" : "\n  no plugin provides: " + joined({lacking.begin(), lacking.end()}));
  std::vector<std::string> candidates;
  for (const auto& [spelled, op] : found) {
    if (!provided.contains(spelled)) candidates.push_back(spelled);
  }
  if (found.size() == 1) return found.begin()->second;
  if (candidates.size() == 1) return found[candidates[0]];
  if (found.contains(name)) return found[name];
  candidates.clear();
  for (const auto& [spelled, op] : found) candidates.push_back(in_quotes(spelled));
  fail("the model has several such operators: name one of {}", joined(candidates));
}

Project project_from_model(Graph model, const std::vector<Tensor>& declared, const Operator& op,
                           Skeleton kind, const Registry& registry) {
  const Usage usage = find_usage(std::move(model), declared, op, registry);
  Project project = project_from_template("pointwise", op);
  project[project_name(op) + ".cpp"] = skeleton_source(usage, kind);
  project[project_name(op) + "_test.cpp"] = skeleton_test(usage);
  return project;
}

}  // namespace lamina::core::scaffold
