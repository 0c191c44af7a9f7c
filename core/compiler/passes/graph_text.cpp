#include "core/compiler/passes/graph_text.hpp"

#include <algorithm>

#include "core/base/words.hpp"

namespace lamina::core {
namespace {

constexpr int64_t most_values_shown = 8;

std::string scales_text(const Quantization& q) {
  if (q.scales.size() == 1) return fmt::format("scale {} zero {}", q.scale(), q.zero_point());
  const auto [low, high] = std::minmax_element(q.scales.begin(), q.scales.end());
  return fmt::format("scales {:g}..{:g} on axis {}", *low, *high, q.axis);
}

template <class Values>
std::string list_text(const Values& values) {
  std::vector<std::string> words;
  for (const auto& value : values) {
    if (std::ssize(words) == 4 * most_values_shown) {
      words.emplace_back("...");
      break;
    }
    if constexpr (std::is_arithmetic_v<typename Values::value_type>) {
      words.push_back(fmt::format("{}", value));
    } else {
      words.push_back(in_quotes(value));
    }
  }
  return joined(words);
}

// A few values are shown. Of more, a hash shows whether a pass has changed them.
std::string values_text(const Array& array) {
  if (array.count() > most_values_shown) {
    const std::string_view bytes(reinterpret_cast<const char*>(array.data.data()),
                                 static_cast<size_t>(array.data.size()));
    return fmt::format("hash {:08x}", static_cast<uint32_t>(std::hash<std::string_view>()(bytes)));
  }
  const bool is_real = array.dtype == DType::f32 || array.dtype == DType::f64;
  return fmt::format("{{{}}}", is_real ? list_text(array.to_vector<float>())
                                       : list_text(array.to_vector<int64_t>()));
}

std::string attribute_text(const Attribute& attribute) {
  return std::visit(
      []<class Value>(const Value& value) {
        if constexpr (std::is_same_v<Value, Array>) {
          return fmt::format("{} {} {}", value.dtype, value.shape, values_text(value));
        } else {
          return value.size() == 1 ? list_text(value) : "[" + list_text(value) + "]";
        }
      },
      attribute.value);
}

std::string operand_text(const Graph& graph, TensorId id) {
  if (id == no_tensor) return "none";
  const Tensor& tensor = graph[id];
  return fmt::format("{} {}{}", in_quotes(tensor.name), type_text(tensor),
                     tensor.is_constant() ? " = " + values_text(tensor.values()) : "");
}

std::string node_text(const Graph& graph, const Node& node) {
  std::string text = node.describe();
  if (!node.binding.plugin.empty())
    text += fmt::format(" in {} by {}", node.precision, in_quotes(node.binding.plugin));
  const auto line = [&](const char* label, const std::string& rest) {
    text += fmt::format("\n  {:<9}{}", label, rest);
  };
  const auto clamp = [&](float low, float high) {
    if (low != -Epilogue::unbounded || high != Epilogue::unbounded)
      line("clamp", fmt::format("{:g}..{:g}", low, high));
  };
  for (const Attribute& attribute : node.attributes)
    line("with", fmt::format("{} = {}", in_quotes(attribute.name), attribute_text(attribute)));
  for (const TensorId id : node.inputs) line("reads", operand_text(graph, id));
  for (const Quantization& inner : node.inner) line("inner", scales_text(inner));
  if (const std::optional<Epilogue>& epilogue = node.epilogue) {
    clamp(epilogue->low, epilogue->high);
    if (epilogue->table != no_tensor) line("table", operand_text(graph, epilogue->table));
    if (epilogue->residual != no_tensor) line("adds", operand_text(graph, epilogue->residual));
    clamp(epilogue->sum_low, epilogue->sum_high);
  }
  for (const TensorId id : node.outputs) line("writes", operand_text(graph, id));
  for (const std::string& name : node.fused) line("absorbed", in_quotes(name));
  return text + "\n";
}

}  // namespace

std::string type_text(const Tensor& tensor) {
  if (!tensor.is_known()) return "of unknown shape";
  std::string text = fmt::format("{} {}", tensor.dtype, tensor.shape);
  if (tensor.bound) text += fmt::format(" at most, on axis {}", tensor.bound->axis);
  if (tensor.quantization) text += " " + scales_text(tensor.quantization);
  if (const std::optional<QdqEncoding>& pinned = tensor.encoding)
    text += fmt::format(" pinned to {} {}", pinned->dtype, scales_text(pinned->quantization));
  return text;
}

std::string graph_text(const Graph& graph) {
  std::string text;
  for (const Input& input : graph.inputs)
    text += fmt::format("input {}\n", operand_text(graph, input.tensor));
  for (const Node& node : graph.nodes) text += node_text(graph, node);
  for (const Output& output : graph.outputs) {
    text += fmt::format("output {} is {}\n", in_quotes(output.name),
                        operand_text(graph, output.tensor));
  }
  for (const StatePair& state : graph.states) {
    text += fmt::format("state {} becomes {}\n", operand_text(graph, state.input),
                        operand_text(graph, state.output));
  }
  return text;
}

}  // namespace lamina::core
