#include "core/quantizer/precision/requests.hpp"

#include <algorithm>
#include <cmath>

#include "core/compiler/passes/passes.hpp"

#include "core/quantizer/weights/weight_layout.hpp"

namespace lamina::core {
namespace {

// Not fnmatch(): layers' names hold brackets and backslashes, which must stay text.
bool glob_matches(std::string_view pattern, std::string_view name) {
  size_t p = 0, n = 0, star = std::string_view::npos, resume = 0;
  while (n < name.size()) {
    if (p < pattern.size() && pattern[p] == '*') {
      star = p++;
      resume = n;
    } else if (p < pattern.size() && (pattern[p] == '?' || pattern[p] == name[n])) {
      ++p;
      ++n;
    } else if (star != std::string_view::npos) {
      p = star + 1;
      n = ++resume;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', p) == std::string_view::npos;
}

bool names(const std::string& pattern, const Node& node) {
  const auto matches = [&](const std::string& name) { return glob_matches(pattern, name); };
  return matches(node.name) || std::any_of(node.fused.begin(), node.fused.end(), matches);
}

bool names_whole_of(const std::string& pattern, const Node& part) {
  const size_t separator = part.name.rfind(part_separator);
  return separator != std::string::npos && glob_matches(pattern, part.name.substr(0, separator));
}

// A range may also be given under the name of its tensor, where no layer has that name.
bool gives_range_by_tensor(const LayerOverride& each, const Graph& graph, const Node& node) {
  const auto is_meant = [&](TensorId id) {
    return id != no_tensor && graph[id].name == each.pattern;
  };
  return each.range && std::any_of(node.outputs.begin(), node.outputs.end(), is_meant) &&
         std::none_of(graph.nodes.begin(), graph.nodes.end(),
                      [&](const Node& other) { return names(each.pattern, other); });
}

// Users often give a tensor's name, or only the end of a layer's.
std::string hint_for(const std::string& pattern, const Graph& graph) {
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.outputs) {
      if (id == no_tensor || !glob_matches(pattern, graph[id].name)) continue;
      return fmt::format("tensor {} is written by {}", in_quotes(graph[id].name),
                         in_quotes(node.name));
    }
  }
  for (const Node& node : graph.nodes) {
    if (names("*" + pattern + "*", node))
      return fmt::format("did you mean {}?", in_quotes(node.name));
  }
  return "lamina inspect lists the layers' names";
}

}  // namespace

std::vector<std::string> override_problems(const Graph& graph,
                                           const std::vector<LayerOverride>& overrides) {
  std::vector<std::string> problems;
  for (const LayerOverride& each : overrides) {
    const std::string who = fmt::format("the override {}", in_quotes(each.pattern));
    const auto is_named = [&](const Node& node) {
      return names(each.pattern, node) || names_whole_of(each.pattern, node) ||
             (!each.precision && gives_range_by_tensor(each, graph, node));
    };
    if (std::none_of(graph.nodes.begin(), graph.nodes.end(), is_named)) {
      problems.push_back(
          fmt::format("{} matches no layer\n"
                      "{}",
                      who, hint_for(each.pattern, graph)));
    }
    if (each.range && !(std::isfinite(each.range->low) && std::isfinite(each.range->high) &&
                        each.range->low < each.range->high)) {
      problems.push_back(fmt::format(
          "{} has the range {:g} to {:g}: both ends must be finite, and the first below the second",
          who, each.range->low, each.range->high));
    }
  }
  return problems;
}

uint32_t quantizer::bundle_mask_of(const Tensor& weights, const lamina_input_role& role,
                                   Bundling bundling) {
  if (bundling == Bundling::none || weights.encoding || !sums_over_inputs(weights.shape, role))
    return 0;
  return bundling == Bundling::pairs ? role.bundle_mask & -role.bundle_mask : role.bundle_mask;
}

quantizer::Requests quantizer::requests_of(const Graph& graph, const QuantizeOptions& options) {
  Requests requests{options.precision};
  for (const Node& node : graph.nodes) {
    std::optional<Precision>& precision = requests.precisions.emplace_back();
    std::optional<Range>& range = requests.ranges.emplace_back();
    for (const LayerOverride& each : options.overrides) {
      const bool is_named = names(each.pattern, node);
      if (each.precision && (is_named || names_whole_of(each.pattern, node))) {
        precision = each.precision;
      }
      if (each.range && (is_named || gives_range_by_tensor(each, graph, node))) range = each.range;
    }
  }
  requests.floors.resize(graph.nodes.size(), Precision::int8);
  requests.bundlings.resize(graph.nodes.size(), Bundling::none);
  return requests;
}

}  // namespace lamina::core
