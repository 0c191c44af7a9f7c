#include "core/toolchain/runner.hpp"

#include <algorithm>

#include "core/interpreter/interpreter.hpp"
#include "core/runtime/bound_program.hpp"
#include "core/toolchain/data/tensors.hpp"
#ifndef LAMINA_RUNTIME_ONLY
#include "core/simulator/simulator.hpp"
#endif

namespace lamina::core {
namespace {

// Joins each position of the samples' lists, without the images that only filled the last batch.
std::vector<Array> join_each(std::vector<std::vector<Array>> runs, const SampleSet& samples) {
  std::vector<Array> joined(runs[0].size());
  for (size_t i = 0; i < joined.size(); ++i) {
    if (!runs[0][i].data) continue;
    std::vector<Array> parts;
    for (std::vector<Array>& run : runs) parts.push_back(std::move(run[i]));
    joined[i] = join(parts);
    if (samples.padding() > 0 && !parts[0].shape.empty() && parts[0].shape[0] == samples.batch()) {
      joined[i] = cut(joined[i], 0, joined[i].shape[0] - samples.padding());
    }
  }
  return joined;
}

}  // namespace

ExecutorKind executor_named(const std::string& name) {
  if (name == "host") return ExecutorKind::host;
  if (name == "reference") return ExecutorKind::reference;
  check(name == "sim", "the executor is host, reference or sim, not ", in_quotes(name));
  return ExecutorKind::sim;
}

Runner::Runner(Artifact artifact, const Registry& registry, ExecutorKind kind, int threads)
    : model_(std::make_shared<Model>(
          std::move(artifact), registry,
          kind == ExecutorKind::host ? Model::Kernels::tuned : Model::Kernels::portable)) {
  // The interpreter also runs views, which the model has not loaded if they became aliases.
  for (const Node& node : graph().nodes) load_layer(graph(), node, registry);
  if (kind == ExecutorKind::host) host_ = std::make_unique<Context>(model_, threads);
  if (kind == ExecutorKind::sim) {
#ifdef LAMINA_RUNTIME_ONLY
    fail("this is a runtime-only build, which has no simulator");
#else
    simulator_ = std::make_shared<Simulator>(model_->artifact(), model_->registry());
#endif
  }
}

Runner::~Runner() = default;

const Interpreter& Runner::interpreter() {
  if (!interpreter_) interpreter_ = std::make_unique<Interpreter>(graph(), model_->registry());
  return *interpreter_;
}

std::vector<Array> Runner::run(std::span<const Array> inputs, bool raw, std::vector<Array>* trace) {
  if (trace != nullptr) trace->assign(graph().tensors.size(), {});
  if (!host_ && !simulator_) return run_reference(inputs, raw, trace);

  std::vector<Array> outputs;
  if (host_) outputs = host_->run(inputs, raw, {.trace = trace});
#ifndef LAMINA_RUNTIME_ONLY
  if (simulator_) outputs = simulator_->run(inputs, raw, {.trace = trace});
#endif
  if (trace != nullptr) complete(inputs, *trace);
  return outputs;
}

std::vector<Array> Runner::run_reference(std::span<const Array> inputs, bool raw,
                                         std::vector<Array>* trace) {
  const std::vector<TensorId>& raw_outputs = model_->artifact().program.raw_outputs;
  std::vector<Array> integers(raw_outputs.size());
  const auto observe = [&](TensorId tensor, const Value& value) {
    if (trace != nullptr) (*trace)[tensor] = value.to_array();
    for (size_t i = 0; raw && i < raw_outputs.size(); ++i) {
      if (raw_outputs[i] == tensor) integers[i] = value.to_array();
    }
  };
  std::vector<Array> outputs = interpreter().run(inputs, {.tensor = observe});
  for (size_t i = 0; i < integers.size(); ++i) {
    if (!integers[i].data) continue;
    const std::optional<Bound>& bound = graph()[graph().outputs[i].tensor].bound;
    outputs[i] = bound ? cut(integers[i], bound->axis, outputs[i].shape[bound->axis]) : integers[i];
  }
  return outputs;
}

// A schedule does not compute views and concatenations: they are worked out from what it did.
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

Results run_samples(Runner& runner, const SampleSet& samples, bool raw, bool with_trace,
                    const Feedback& feedback) {
  std::vector<std::vector<Array>> outputs, traces(with_trace ? samples.size() : 1);
  for (int64_t i = 0; i < samples.size(); ++i) {
    outputs.push_back(runner.run(samples.read(i), raw, with_trace ? &traces[i] : nullptr));
    if (samples.size() > 1) feedback.progress("running", i + 1, samples.size());
  }
  return {join_each(std::move(outputs), samples), join_each(std::move(traces), samples)};
}

}  // namespace lamina::core
