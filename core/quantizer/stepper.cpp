#include "core/quantizer/stepper.hpp"

#include <algorithm>

#include "core/base/parallel_for.hpp"
#include "core/graph/links.hpp"
#include "core/registry/isa.hpp"

namespace lamina::core::quantizer {
namespace {

std::vector<std::vector<TensorId>> expiries(const Graph& graph) {
  const Links links(graph);
  std::vector<std::vector<TensorId>> expiring(graph.nodes.size() + 1);
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    if (graph[id].is_constant() || (links.readers[id].empty() && links.producer[id] == no_node))
      continue;
    expiring[links.readers[id].empty() ? links.producer[id] + 1 : links.readers[id].back()]
        .push_back(id);
  }
  return expiring;
}

}  // namespace

Stepper::Stepper(const Graph& graph, std::span<const std::vector<Array>> inputs,
                 const QuantizeContext& context)
    : graph_(graph), context_(context), expiring_(expiries(graph)), values_(inputs.size()) {
  for (size_t sample = 0; sample < inputs.size(); ++sample) {
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      values_[sample][graph.inputs[i].tensor] = Value::of(inputs[sample][i]);
    }
  }
}

WholeLayer Stepper::next_layer() const {
  Layer prepared = context_.registry.create(graph_, graph_.nodes[next_]);
  prepared.prepare(host_isa());
  return WholeLayer(std::move(prepared));
}

void Stepper::observe_next(
    const std::function<void(int64_t, int, const lamina_convolution&)>& see) const {
  const WholeLayer layer = next_layer();
  parallel_for(std::ssize(values_), context_.options.threads, [&](int64_t sample) {
    layer.run([&](TensorId id) { return values_[sample].at(id); }, {},
              [&](int weight, const lamina_convolution& product) { see(sample, weight, product); });
  });
}

void Stepper::run_up_to(int node) {
  for (; next_ < node; ++next_) {
    const std::vector<TensorId>& outputs = graph_.nodes[next_].outputs;
    const WholeLayer layer = next_layer();
    parallel_for(std::ssize(values_), context_.options.threads, [&](int64_t sample) {
      std::unordered_map<TensorId, Value>& values = values_[sample];
      std::vector<Value> results = layer.run([&](TensorId id) { return values.at(id); });
      for (const TensorId id : expiring_[next_]) values.erase(id);
      for (size_t i = 0; i < results.size(); ++i) {
        if (outputs[i] != no_tensor) values[outputs[i]] = std::move(results[i]);
      }
    });
  }
}

std::vector<Value> Stepper::values_of(TensorId id) const {
  std::vector<Value> all;
  for (const auto& values : values_) all.push_back(values.at(id));
  return all;
}

int64_t Stepper::peak_bytes(const Graph& graph) {
  const std::vector<std::vector<TensorId>> expiring = expiries(graph);
  int64_t held = 0, peak = 1;
  for (const Input& input : graph.inputs) held += graph[input.tensor].bytes();
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const TensorId id : graph.nodes[index].outputs)
      held += id == no_tensor ? 0 : graph[id].bytes();
    peak = std::max(peak, held);
    for (const TensorId id : expiring[index]) held -= graph[id].bytes();
  }
  return peak;
}

}  // namespace lamina::core::quantizer
