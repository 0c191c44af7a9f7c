#include "core/graph/graph.hpp"

namespace lamina::core {

bool Quantization::operator==(const Quantization& other) const {
  if (scales != other.scales || (scales.size() > 1 && axis != other.axis)) return false;
  for (int64_t channel = 0; channel < std::ssize(scales); ++channel) {
    if (zero_point(channel) != other.zero_point(channel)) return false;
  }
  return true;
}

std::vector<TensorId> Node::reads() const {
  std::vector<TensorId> all = inputs;
  if (epilogue) all.insert(all.end(), {epilogue->table, epilogue->residual});
  std::erase(all, no_tensor);
  return all;
}

const Attribute* Node::find_attribute(std::string_view wanted) const {
  for (const Attribute& attribute : attributes) {
    if (attribute.name == wanted) return &attribute;
  }
  return nullptr;
}

std::string Node::describe() const {
  const std::string quoted_op = in_quotes(op());
  return fmt::format("node {} ({}, opset {})",
                     in_quotes(stored_name != nullptr ? std::string_view(stored_name) : name),
                     quoted_op.substr(1, quoted_op.size() - 2), opset);
}

TensorId Graph::input_at(int64_t index) const {
  const int64_t state = index - std::ssize(inputs);
  if (index < 0 || state >= std::ssize(states)) return no_tensor;
  return state < 0 ? inputs[index].tensor : states[state].input;
}

TensorId Graph::output_at(int64_t index) const {
  const int64_t state = index - std::ssize(outputs);
  if (index < 0 || state >= std::ssize(states)) return no_tensor;
  return state < 0 ? outputs[index].tensor : states[state].output;
}

std::vector<TensorId> Graph::all_inputs() const {
  std::vector<TensorId> ids(inputs.size() + states.size());
  for (int64_t i = 0; i < std::ssize(ids); ++i) ids[i] = input_at(i);
  return ids;
}

std::vector<TensorId> Graph::all_outputs() const {
  std::vector<TensorId> ids(outputs.size() + states.size());
  for (int64_t i = 0; i < std::ssize(ids); ++i) ids[i] = output_at(i);
  return ids;
}

TensorId Graph::add(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(tensors.size() - 1);
}

TensorId Graph::add_constant(std::string name, const Array& values, Quantization quantization) {
  return add({std::move(name), values.dtype, values.shape, std::move(quantization), values.data});
}

}  // namespace lamina::core
