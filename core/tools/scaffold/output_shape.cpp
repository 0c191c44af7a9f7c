#include "core/tools/scaffold/output_shape.hpp"

#include <algorithm>
#include <functional>

#include "core/base/words.hpp"
#include "core/tools/scaffold/spelling.hpp"

namespace lamina::core::scaffold {
namespace {

constexpr int64_t largest_factor = 16;

// A way to get an extent from a node. Its value is negative for a node that it does not apply to.
struct Formula {
  std::string code;
  std::function<int64_t(const Node&)> value;
};

Formula input_extent(const Graph& graph, size_t input, int axis) {
  return {fmt::format("node_.input({}).dim({})", input, axis), [=, &graph](const Node& node) {
            const bool is_there = input < node.inputs.size() && node.inputs[input] != no_tensor &&
                                  axis < graph[node.inputs[input]].shape.size();
            return is_there ? graph[node.inputs[input]].shape[axis] : -1;
          }};
}

std::vector<Formula> attribute_values(const Node& first) {
  std::vector<Formula> formulas;
  for (const Attribute& attribute : first.attributes) {
    const auto* ints = std::get_if<Attribute::Ints>(&attribute.value);
    if (ints == nullptr || ints->size() > max_rank) continue;
    const std::string name = string_literal(attribute.name);
    for (size_t i = 0, count = ints->size(); i < count; ++i) {
      formulas.push_back(
          {count == 1 ? fmt::format("node_.attribute<int64_t>({})", name)
                      : fmt::format("node_.attribute<std::vector<int64_t>>({}).at({})", name, i),
           [=, &attribute](const Node& node) -> int64_t {
             const Attribute* own = node.find_attribute(attribute.name);
             const auto* values = own ? std::get_if<Attribute::Ints>(&own->value) : nullptr;
             return values != nullptr && values->size() == count ? (*values)[i] : -1;
           }});
    }
  }
  return formulas;
}

// The likeliest formulas come first. `extent` is what the first node needs.
std::vector<Formula> formulas_for(const Graph& graph, const Node& first, int axis, int64_t extent) {
  const Formula same_axis = input_extent(graph, 0, axis);
  const Formula number{fmt::format("{}", extent), [extent](const Node&) { return extent; }};
  std::vector<Formula> formulas{same_axis};
  if (extent == 1) formulas.push_back(number);  // Anything else would match 1 by chance.
  for (Formula& formula : attribute_values(first)) formulas.push_back(std::move(formula));
  for (size_t input = 0; input < first.inputs.size(); ++input) {
    for (int other = 0; other < max_rank; ++other) {
      formulas.push_back(input_extent(graph, input, other));
    }
  }
  for (int64_t factor = 2; factor <= largest_factor; ++factor) {
    formulas.push_back({fmt::format("{} * {}", same_axis.code, factor),
                        [=](const Node& node) { return same_axis.value(node) * factor; }});
    formulas.push_back({fmt::format("{} / {}", same_axis.code, factor), [=](const Node& node) {
                          const int64_t whole = same_axis.value(node);
                          return whole % factor == 0 ? whole / factor : -1;
                        }});
  }
  formulas.push_back(number);
  return formulas;
}

}  // namespace

std::optional<OutputShape> declared_output(const Usage& usage, size_t output) {
  const Graph& graph = usage.graph;
  std::vector<const Node*> nodes;
  bool is_like_input = true;
  for (const Node& node : usage.nodes) {
    const TensorId id = output < node.outputs.size() ? node.outputs[output] : no_tensor;
    if (id == no_tensor || !usage.is_declared[id]) continue;
    nodes.push_back(&node);
    const TensorId x = node.inputs.empty() ? no_tensor : node.inputs[0];
    is_like_input = is_like_input && x != no_tensor && graph[x].dtype == graph[id].dtype &&
                    graph[x].shape == graph[id].shape;
  }
  if (is_like_input) return std::nullopt;

  const Tensor& first = graph[nodes[0]->outputs[output]];
  std::vector<std::string> extents;
  for (int axis = 0; axis < first.shape.size(); ++axis) {
    const std::vector<Formula> formulas = formulas_for(graph, *nodes[0], axis, first.shape[axis]);
    const auto fits_all = [&](const Formula& formula) {
      return std::all_of(nodes.begin(), nodes.end(), [&](const Node* node) {
        const Dims& shape = graph[node->outputs[output]].shape;
        return shape.size() != first.shape.size() || formula.value(*node) == shape[axis];
      });
    };
    const auto found = std::find_if(formulas.begin(), formulas.end(), fits_all);
    extents.push_back(found != formulas.end()
                          ? found->code
                          : formulas.back().code + " /* Decide: other nodes differ. */");
  }
  return OutputShape{first.dtype, "{" + joined(extents) + "}", fmt::format("{}", first.shape)};
}

}  // namespace lamina::core::scaffold
