#include "core/tools/measure/runner.hpp"

#include <algorithm>

#include "core/graph/operands.hpp"
#include "core/interpreter/interpreter.hpp"
#include "core/planning/bound_program.hpp"
#include "core/simulator/simulator.hpp"

namespace lamina::core {
namespace {

// Cuts off the results of the images that only filled the batch.
void drop_padding(Array& array, const Tensor& tensor, const SampleSet& samples) {
  const bool has_batch_axis = array.data && !array.shape.empty() &&
                              array.shape[0] == samples.batch() &&
                              !(tensor.bound && tensor.bound->axis == 0);
  if (has_batch_axis) array = cut(array, 0, samples.batch() - samples.padding());
}

}  // namespace

ExecutorKind executor_named(const std::string& name) {
  if (name == "host") return ExecutorKind::host;
  if (name == "reference") return ExecutorKind::reference;
  check(name == "sim", "the executor is host, reference or sim, not {}", in_quotes(name));
  return ExecutorKind::sim;
}

Runner::Runner(Artifact artifact, const Registry& registry, ExecutorKind kind, int threads)
    : model_(std::make_shared<Model>(
          std::move(artifact), registry,
          kind == ExecutorKind::host ? Model::Kernels::tuned : Model::Kernels::portable)) {
  // The interpreter also runs views, whose layers the model has not loaded if the schedule made
  // them aliases. So every layer is loaded here, to refuse a missing plugin at once.
  for (const Node& node : graph().nodes) load_layer(graph(), node, registry);
  if (kind == ExecutorKind::host) host_ = std::make_unique<Context>(model_, threads);
  if (kind == ExecutorKind::sim) {
    simulator_ = std::make_unique<Simulator>(model_->artifact(), model_->registry());
  }
  state_ = host_ ? host_->state() : simulator_ ? simulator_->state() : initial_state(graph());
}

Runner::~Runner() = default;

const Interpreter& Runner::interpreter() {
  if (!interpreter_) interpreter_ = std::make_unique<Interpreter>(graph(), model_->registry());
  return *interpreter_;
}

std::vector<Array> Runner::run(std::span<const Array> inputs, bool raw, std::vector<Array>* trace) {
  if (trace != nullptr) trace->assign(graph().tensors.size(), {});
  if (!host_ && !simulator_) return run_reference(inputs, raw, trace);

  const StateArrays before = trace != nullptr ? initial_state(graph()) : StateArrays{};
  copy_state(state_, before);
  std::vector<Array> outputs;
  if (host_) outputs = host_->run(inputs, raw, {.trace = trace});
  if (simulator_) outputs = simulator_->run(inputs, raw, {.trace = trace});
  for (size_t i = 0; i < before.size(); ++i) (*trace)[graph().states[i].input] = before[i];
  if (trace != nullptr) complete(inputs, *trace);
  return outputs;
}

std::vector<Array> Runner::run(const SampleSet& samples, int64_t sample, bool raw,
                               std::vector<Array>* trace) {
  if (sample == 0 || samples.sequence(sample) != samples.sequence(sample - 1))
    reset_state(graph(), state_);
  return run(samples.read(sample), raw, trace);
}

std::vector<Array> Runner::run_reference(std::span<const Array> inputs, bool raw,
                                         std::vector<Array>* trace) {
  const std::vector<TensorId>& raw_outputs = model_->artifact().program.raw_outputs;
  std::vector<Array> integers(graph().outputs.size());
  const auto observe = [&](TensorId tensor, const Value& value) {
    if (trace != nullptr) (*trace)[tensor] = value.to_array();
    for (size_t i = 0; raw && i < integers.size(); ++i) {
      if (raw_outputs[i] == tensor) integers[i] = value.to_array();
    }
  };
  std::vector<Array> outputs = interpreter().run(inputs, {.tensor = observe}, state_);
  for (size_t i = 0; i < integers.size(); ++i) {
    if (!integers[i].data) continue;
    const std::optional<Bound>& bound = graph()[graph().outputs[i].tensor].bound;
    outputs[i] = bound ? cut(integers[i], bound->axis, outputs[i].shape[bound->axis]) : integers[i];
  }
  return outputs;
}

// Fills the gaps in a trace. Views and concatenations have no step in a schedule, so the
// interpreter computes their outputs from the tensors that were recorded.
void Runner::complete(std::span<const Array> inputs, std::vector<Array>& trace) {
  for (size_t i = 0; i < inputs.size(); ++i) trace[graph().inputs[i].tensor] = inputs[i];
  const auto is_missing = [&](TensorId tensor) {
    return tensor != no_tensor && !trace[tensor].data;
  };
  for (int index = 0; index < std::ssize(graph().nodes); ++index) {
    const std::vector<TensorId>& outputs = graph().nodes[index].outputs;
    if (std::none_of(outputs.begin(), outputs.end(), is_missing)) continue;
    const std::vector<Value> values =
        interpreter().layer(index).run([&](TensorId tensor) { return Value::of(trace[tensor]); });
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (is_missing(outputs[i])) trace[outputs[i]] = values[i].to_array();
    }
  }
}

void run_samples(Runner& runner, const SampleSet& samples, bool raw, bool with_trace,
                 const std::function<void(const SampleResult&)>& take, const Feedback& feedback) {
  const Graph& graph = runner.graph();
  for (int64_t i = 0; i < samples.size(); ++i) {
    SampleResult result;
    result.outputs = runner.run(samples, i, raw, with_trace ? &result.trace : nullptr);
    if (i + 1 == samples.size() && samples.padding() > 0) {
      for (size_t k = 0; k < result.outputs.size(); ++k) {
        drop_padding(result.outputs[k], graph[graph.outputs[k].tensor], samples);
      }
      for (TensorId id = 0; id < std::ssize(result.trace); ++id) {
        drop_padding(result.trace[id], graph[id], samples);
      }
    }
    take(result);
    if (samples.size() > 1) feedback.progress("running", i + 1, samples.size());
  }
}

void JoinedShape::add(const Dims& sample) {
  if (samples_++ == 0) largest_ = sample;
  for (int axis = 0; axis < sample.size(); ++axis) {
    largest_[axis] = std::max(largest_[axis], sample[axis]);
  }
  rows_ += sample.empty() ? 1 : sample[0];
}

Dims JoinedShape::joined() const {
  if (samples_ <= 1) return largest_;
  if (largest_.empty()) return {samples_};
  Dims shape = largest_;
  shape[0] = pads_rows_ ? largest_[0] * samples_ : rows_;
  return shape;
}

Dims JoinedShape::room_for(const Dims& sample) const {
  Dims room = largest_;
  if (!pads_rows_ && !room.empty()) room[0] = sample[0];
  return room;
}

}  // namespace lamina::core
