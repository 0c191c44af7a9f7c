#include "core/tools/diagnose/isolation.hpp"

#include <algorithm>

#include "core/tools/diagnose/discrepancy.hpp"
#include "core/tools/measure/trace.hpp"

namespace lamina::core {
namespace {

using Trace = Isolation::Trace;

// Returns what each layer computed. Where `forced` has a tensor, its readers are given that.
Trace run_forced(const Graph& graph, const Interpreter& layers, const Trace& inputs,
                 const Trace& forced) {
  Trace computed(graph.tensors.size());
  std::vector<Value> values(graph.tensors.size());
  for (const TensorId id : graph.all_inputs()) {
    computed[id] = inputs[id];
    values[id] = Value::of(inputs[id]);
  }
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const std::vector<Value> results =
        layers.layer(index).run([&](TensorId id) { return values[id]; });
    for (size_t i = 0; i < results.size(); ++i) {
      const TensorId id = graph.nodes[index].outputs[i];
      if (id == no_tensor) continue;
      computed[id] = results[i].to_array();
      // A tensor whose size depends on the data is not forced: its size may differ between runs.
      values[id] = forced[id].data && !graph[id].bound ? Value::of(forced[id]) : results[i];
    }
  }
  return computed;
}

}  // namespace

Isolation::Isolation(const Model& a, const Model& b, std::vector<TensorPair> pairs)
    : graph_a_(a.artifact().graph),
      graph_b_(b.artifact().graph),
      a_(graph_a_, a.registry(), Interpreter::Kernels::tuned),
      b_(graph_b_, b.registry(), Interpreter::Kernels::tuned),
      links_a_(graph_a_),
      pairs_(std::move(pairs)) {}

std::vector<Isolation::Result> Isolation::run(const Trace& a, const Trace& b) const {
  Trace forced_a(a.size()), forced_b(b.size());
  for (const TensorPair& pair : pairs_) {
    const Tensor &in_a = graph_a_[pair.a], &in_b = graph_b_[pair.b];
    forced_b[pair.b] = stored_values(in_b, real_values(in_a, a[pair.a]));
    forced_a[pair.a] = stored_values(in_a, real_values(in_b, forced_b[pair.b]));
  }
  const Trace expected = run_forced(graph_a_, a_, a, forced_a);
  const Trace actual = run_forced(graph_b_, b_, b, forced_b);
  std::vector<Result> results;
  for (const TensorPair& pair : pairs_) {
    results.push_back({real_values(graph_a_[pair.a], expected[pair.a]),
                       real_values(graph_b_[pair.b], actual[pair.b])});
  }
  return results;
}

std::vector<Array> Isolation::with_error_of(size_t pair, const Result& result,
                                            const Trace& a) const {
  const TensorId id = pairs_[pair].a;
  const Array values = real_values(graph_a_[id], a[id]).cast(DType::f32);
  const std::vector<float> expected = result.expected.to_vector<float>();
  const std::vector<float> actual = result.actual.to_vector<float>();
  const std::span<float> disturbed = values.values<float>();
  for (size_t i = 0; i < disturbed.size(); ++i) disturbed[i] += actual[i] - expected[i];

  // Every layer that depends on the tensor runs again. So do the layers whose output size depends
  // on the data, since a trace does not keep those sizes.
  std::vector<Value> changed(a.size());
  changed[id] = Value::of(stored_values(graph_a_[id], values));
  const auto is_changed = [&](TensorId each) { return static_cast<bool>(changed[each].data); };
  const auto is_bounded = [&](TensorId each) { return each != no_tensor && graph_a_[each].bound; };
  for (int index = 0; index < std::ssize(graph_a_.nodes); ++index) {
    const Node& node = graph_a_.nodes[index];
    const std::vector<TensorId> reads = node.reads();
    if (std::none_of(reads.begin(), reads.end(), is_changed) &&
        std::none_of(node.outputs.begin(), node.outputs.end(), is_bounded)) {
      continue;
    }
    std::vector<Value> results = a_.layer(index).run(
        [&](TensorId each) { return is_changed(each) ? changed[each] : Value::of(a[each]); });
    for (const TensorId each : reads) {
      if (!links_a_.is_output[each] && links_a_.readers[each].back() == index) changed[each] = {};
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const TensorId output = node.outputs[i];
      if (output != no_tensor && (output != id || is_bounded(id)))
        changed[output] = std::move(results[i]);
    }
  }
  std::vector<Array> outputs;
  for (const Output& output : graph_a_.outputs) {
    outputs.push_back(is_changed(output.tensor) ? changed[output.tensor].to_array() : Array{});
  }
  return outputs;
}

}  // namespace lamina::core
