#include "core/importer/tflite/variables.hpp"

#include <algorithm>

#include "core/base/words.hpp"

namespace lamina::core::tflite {
namespace {

// LiteRT copies a variable's bytes, which keeps their meaning only between tensors that are alike.
void check_alike(const Tensor& written, const Tensor& read) {
  check(written.dtype == read.dtype && written.encoding == read.encoding,
        "{} is assigned to it and {} is read from it, which differ in type or in scale",
        in_quotes(written.name), in_quotes(read.name));
}

bool is_zero(const Tensor& constant) {
  return std::ranges::all_of(constant.values().to_vector<double>(),
                             [](double value) { return value == 0; });
}

}  // namespace

void Variables::read(const std::string& name, TensorId result) {
  Variable& variable = all_[name];
  if (variable.current == no_tensor) {
    variable.inherited = variable.current = result;
    return;
  }
  check_alike(graph_[variable.current], graph_[result]);
  graph_.nodes.push_back({graph_[result].name, "", "Identity", 13, {variable.current}, {result}});
}

void Variables::finish(const std::string& name, const Variable& variable) {
  Tensor& inherited = graph_[variable.inherited];
  const std::optional<Tensor>& initial = variable.initial;
  if (initial) {
    check(initial->is_constant(), "its first value is computed, and not stored in the file");
    check_alike(*initial, inherited);
  }
  if (variable.current == variable.inherited) {
    check(initial.has_value(), "it is read, but never gets a value");
    inherited.shape = initial->shape;
    inherited.data = initial->data;
    return;
  }
  check(!initial || is_zero(*initial),
        "it begins with other values than zero, but a model's state begins as zeros\n"
        "convert the model with that state as an input and an output");
  check_alike(graph_[variable.current], inherited);
  graph_.states.push_back({name, variable.inherited, variable.current});
}

void Variables::finish(std::vector<std::string>& problems) {
  for (const auto& entry : all_) {
    if (entry.second.inherited == no_tensor) continue;
    collect(problems, fmt::format("variable {}: ", in_quotes(entry.first)),
            [&] { finish(entry.first, entry.second); });
  }
}

}  // namespace lamina::core::tflite
