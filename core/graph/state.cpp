#include "core/graph/state.hpp"

#include <algorithm>
#include <utility>

#include "core/base/error.hpp"

namespace lamina::core {
namespace {

void check_saved_size(const StateArrays& state, size_t given) {
  int64_t bytes = 0;
  for (const Array& array : state) bytes += array.data.size();
  check(static_cast<uint64_t>(bytes) == given, "the model's state has {} bytes, not {}", bytes,
        given);
}

}  // namespace

StateArrays initial_state(const Graph& graph) {
  StateArrays state;
  for (const StatePair& each : graph.states)
    state.push_back(Array::zeros(graph[each.input].dtype, graph[each.input].shape));
  reset_state(graph, state);
  return state;
}

void reset_state(const Graph& graph, const StateArrays& state) {
  for (size_t i = 0; i < state.size(); ++i) {
    const Quantization& quantization = graph[graph.states[i].input].quantization;
    visit_dtype(state[i].dtype, [&]<class T>(T) {
      std::ranges::fill(state[i].values<T>(), static_cast<T>(quantization.zero_point()));
    });
  }
}

void copy_state(std::span<const Array> from, const StateArrays& to) {
  for (size_t i = 0; i < to.size(); ++i)
    std::copy_n(from[i].data.data(), to[i].data.size(), to[i].data.data());
}

int64_t state_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const StatePair& each : graph.states) bytes += graph[each.input].bytes();
  return bytes;
}

void save_state(const StateArrays& state, std::span<std::byte> to) {
  check_saved_size(state, to.size());
  std::byte* next = to.data();
  for (const Array& array : state) next = std::copy_n(array.data.data(), array.data.size(), next);
}

void restore_state(const StateArrays& state, std::span<const std::byte> from) {
  check_saved_size(state, from.size());
  for (const Array& array : state) {
    std::copy_n(from.data(), array.data.size(), array.data.data());
    from = from.subspan(array.data.size());
  }
}

int expose_states(Graph& graph) {
  const std::vector<StatePair> states = std::exchange(graph.states, {});
  for (const StatePair& each : states) {
    graph.inputs.push_back({each.name, each.input});
    graph.outputs.push_back({each.name, each.output});
  }
  return static_cast<int>(states.size());
}

void hide_states(Graph& graph, int count) {
  const size_t inputs = graph.inputs.size() - count, outputs = graph.outputs.size() - count;
  for (int i = 0; i < count; ++i) {
    const Input& input = graph.inputs[inputs + i];
    graph.states.push_back({input.name, input.tensor, graph.outputs[outputs + i].tensor});
  }
  graph.inputs.resize(inputs);
  graph.outputs.resize(outputs);
}

std::string mismatch_of(const Graph& graph, const StatePair& state) {
  const Tensor &input = graph[state.input], &output = graph[state.output];
  if (input.dtype == output.dtype && input.shape == output.shape && !output.bound) return {};
  return fmt::format("state {} is {} {}, but its next value {} is {} {}{}", in_quotes(state.name),
                     input.dtype, input.shape, in_quotes(output.name), output.dtype, output.shape,
                     output.bound ? ", or smaller as the data decide" : "");
}

}  // namespace lamina::core
