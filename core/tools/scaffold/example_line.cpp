#include "core/tools/scaffold/example_line.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "core/base/words.hpp"
#include "core/tools/scaffold/spelling.hpp"

namespace lamina::core::scaffold {
namespace {

constexpr int64_t most_values_written = 16;

// A float is never written like an integer, since that would change the kind of an attribute.
std::string written(float value) {
  char digits[32];
  const std::string number(digits, std::to_chars(digits, std::end(digits), value).ptr);
  return number.find_first_not_of("-0123456789") == std::string::npos ? number + ".0" : number;
}

std::string written(int64_t value) { return fmt::format("{}", value); }

std::string written(const std::string& value) {
  std::string quoted = "\"";
  for (const char c : std::string_view(value.c_str())) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

template <class List>
std::string written_list(const List& values) {
  std::vector<std::string> parts;
  for (const auto& value : values) parts.push_back(written(value));
  return joined(parts, ",");
}

std::string written_type(DType dtype, const Dims& shape) {
  return fmt::format("{}[{}]", short_name(dtype), written_list(shape));
}

// Small constants often decide shapes, so their values are written out. Larger ones, such as
// weights, become random values in the same range.
std::string written_values(const Array& array, const char* prefix_of_random) {
  const std::string type = written_type(array.dtype, array.shape);
  const bool is_float = array.dtype == DType::f32 || array.dtype == DType::f64;
  const std::vector<float> values = array.to_vector<float>();
  if (array.count() <= (is_float ? 4 : most_values_written)) {
    return fmt::format("{} = {{{}}}", type,
                       is_float ? written_list(values) : written_list(array.to_vector<int64_t>()));
  }
  const auto [low, high] = std::minmax_element(values.begin(), values.end());
  if (!std::isfinite(*high - *low)) return prefix_of_random + type;
  return fmt::format("{}{} in {:g}..{:g}", prefix_of_random, type, *low, *high);
}

std::string written_attribute(const Attribute& attribute) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '.'; };
  const std::string& name = attribute.name;
  const auto value = [&]<class Value>(const Value& values) {
    if constexpr (std::is_same_v<Value, Array>) {
      return written_values(values, "");
    } else {
      return values.size() == 1 ? written(values[0]) : "[" + written_list(values) + "]";
    }
  };
  return fmt::format("{}={}",
                     std::all_of(name.begin(), name.end(), is_plain) ? name : written(name),
                     std::visit(value, attribute.value));
}

}  // namespace

std::string example_line(const Graph& graph, const Node& node) {
  std::vector<std::string> inputs, rest;
  int activations = 0;
  for (const TensorId id : node.inputs) {
    if (id == no_tensor || graph[id].is_constant()) {
      inputs.push_back(id == no_tensor ? "none" : written_values(graph[id].values(), "const "));
      continue;
    }
    inputs.push_back(written_type(graph[id].dtype, graph[id].shape));
    // The first keeps the default range. Each later one gets its own, as it would in a model.
    if (graph[id].dtype == DType::f32 && ++activations > 1) {
      inputs.back() += fmt::format(" in {:g}..{}", -1.0 / activations, 2 * activations - 1);
    }
  }
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.name.empty()) rest.push_back(written_attribute(attribute));
  }
  if (node.outputs.size() > 1) rest.push_back(fmt::format("@outputs={}", node.outputs.size()));
  if (node.domain.empty() || node.opset != 1) rest.push_back(fmt::format("@opset={}", node.opset));
  return joined(inputs) + (rest.empty() ? "" : "; " + joined(rest, " "));
}

}  // namespace lamina::core::scaffold
