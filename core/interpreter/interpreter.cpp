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
  for (const TensorId id : graph.all_outputs())
    last_reader_[id] = static_cast<int>(graph.nodes.size());
}

std::vector<Array> Interpreter::run(std::span<const Array> inputs, const Observer& observer,
                                    const StateArrays& state) const {
  check_inputs(graph_, inputs);
  std::vector<Value> values(graph_.tensors.size());
  const auto store = [&](TensorId id, Value value) {
    if (observer.tensor) observer.tensor(id, value);
    if (last_reader_[id] < 0) value.data = {};
    values[id] = std::move(value);
  };
  for (size_t i = 0; i < inputs.size(); ++i) store(graph_.inputs[i].tensor, Value::of(inputs[i]));
  // The observer may keep the values, so they are a copy of the state.
  const StateArrays before = initial_state(graph_);
  if (!state.empty()) copy_state(state, before);
  for (size_t i = 0; i < before.size(); ++i) store(graph_.states[i].input, Value::of(before[i]));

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
  for (const TensorId id : graph_.all_outputs()) {
    const Tensor& tensor = graph_[id];
    const Array whole = tensor.is_constant() ? tensor.values() : values[id].to_array();
    outputs.push_back(tensor.bound
                          ? cut(whole, tensor.bound->axis, values[tensor.bound->source].real_extent)
                          : whole);
  }
  copy_state(std::span(outputs).last(graph_.states.size()), state);
  outputs.resize(graph_.outputs.size());
  return outputs;
}

}  // namespace lamina::core
