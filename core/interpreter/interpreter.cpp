#include "core/interpreter/interpreter.hpp"

#include "core/registry/isa.hpp"

namespace lamina::core {

Interpreter::Interpreter(const Graph& graph, const Registry& registry, Kernels kernels)
    : graph_(graph), last_reader_(graph.tensors.size(), -1) {
  const Isa isa = kernels == Kernels::tuned ? host_isa() : Isa::scalar;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    Layer layer = registry.create(graph, graph.nodes[index]);
    if (kernels == Kernels::tuned) layer.prepare(isa);
    layers_.emplace_back(std::move(layer));
    for (const TensorId id : graph.nodes[index].reads()) last_reader_[id] = index;
  }
  for (const Output& output : graph.outputs) {
    last_reader_[output.tensor] = static_cast<int>(graph.nodes.size());
  }
}

std::vector<Array> Interpreter::run(std::span<const Array> inputs, const Observer& observer) const {
  check_inputs(graph_, inputs);
  std::vector<Value> values(graph_.tensors.size());
  const auto store = [&](TensorId id, Value value) {
    if (observer.tensor) observer.tensor(id, value);
    if (last_reader_[id] < 0) value.data = {};
    values[id] = std::move(value);
  };
  for (size_t i = 0; i < inputs.size(); ++i) store(graph_.inputs[i].tensor, Value::of(inputs[i]));

  for (int index = 0; index < std::ssize(layers_); ++index) {
    const Node& node = graph_.nodes[index];
    InnerObserver observe;
    if (observer.inner) {
      observe = [&](int inner, std::span<const float> seen) { observer.inner(index, inner, seen); };
    }
    std::vector<Value> results =
        layers_[index].run([&](TensorId id) { return values[id]; }, observe);
    for (const TensorId id : node.reads()) {
      if (last_reader_[id] == index) values[id].data = {};
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (node.outputs[i] != no_tensor) store(node.outputs[i], std::move(results[i]));
    }
  }

  std::vector<Array> outputs;
  for (const Output& output : graph_.outputs) {
    const Tensor& tensor = graph_[output.tensor];
    const Array whole = tensor.is_constant() ? tensor.values() : values[output.tensor].to_array();
    outputs.push_back(tensor.bound
                          ? cut(whole, tensor.bound->axis, values[tensor.bound->source].real_extent)
                          : whole);
  }
  return outputs;
}

}  // namespace lamina::core
