#include "core/quantize/judge.hpp"

#include <cmath>

#include "core/quantize/form.hpp"
#include "core/quantize/parallel.hpp"

namespace lamina::core::quantizer {
namespace {

constexpr int64_t most_reference_bytes = int64_t{128} << 20;

// Indices and lists of detections jump with the least noise. What they are made from does not.
std::vector<bool> smooth_results(const Model& model) {
  const Graph& graph = model.graph;
  std::vector<bool> is_result = model.links.is_output;
  const auto is_smooth = [&](TensorId id) {
    return graph[id].dtype == DType::f32 && !graph[id].bound;
  };
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    bool jumps = false;
    for_each_variable(graph, node->outputs,
                      [&](TensorId id) { jumps |= is_result[id] && !is_smooth(id); });
    for_each_variable(graph, node->inputs,
                      [&](TensorId id) { is_result[id] = is_result[id] || jumps; });
  }
  for (TensorId id = 0; id < std::ssize(is_result); ++id) {
    is_result[id] = is_result[id] && is_smooth(id) && !graph[id].is_constant();
  }
  return is_result;
}

Array real_values(const Value& value, const Form& form) {
  if (value.dtype == DType::f32) return value.to_array();
  const Array reals = value.to_array().cast(DType::f32);
  for (float& each : reals.values<float>()) each = form.dequantize(static_cast<int32_t>(each));
  return reals;
}

struct Energies {
  double signal = 0, noise = 0;
};

Energies compare(const Array& expected, const Array& actual) {
  Energies power;
  if (!actual.data) return power;
  const std::span<const float> wanted = expected.values<float>(), got = actual.values<float>();
  for (size_t i = 0; i < wanted.size(); ++i) {
    const double x = wanted[i], error = std::isfinite(got[i]) ? got[i] - x : x;
    if (!std::isfinite(x)) continue;
    power.signal += x * x;
    power.noise += error * error;
  }
  return power;
}

}  // namespace

Judge::Judge(const Model& model, const Job& job, int64_t most_samples) : job_(job) {
  const Graph& graph = model.graph;
  int64_t bytes = 1;
  for (const bool is_judged : smooth_results(model)) {
    if (is_judged) bytes += graph.tensors[place_.size()].bytes();
    place_.push_back(is_judged ? judged_++ : -1);
  }
  for (const Input& input : graph.inputs) bytes += graph[input.tensor].bytes();
  const std::vector<int64_t> chosen =
      job.some_samples(std::clamp<int64_t>(most_reference_bytes / bytes, 1, most_samples));
  inputs_.resize(chosen.size());
  expected_.resize(chosen.size());
  const Interpreter interpreter(graph, job.registry, Interpreter::Kernels::tuned);
  parallel_for(std::ssize(chosen), job.options.threads, [&](int64_t i) {
    inputs_[i] = job.read_sample(graph, chosen[i]);
    expected_[i] = results_of(graph, interpreter, i);
  });
}

std::vector<Array> Judge::results_of(const Graph& graph, const Interpreter& interpreter,
                                     size_t sample) const {
  std::vector<Array> results(judged_);
  interpreter.run(inputs_[sample], {[&](TensorId id, const Value& value) {
                    if (id >= std::ssize(place_) || place_[id] < 0) return;
                    results[place_[id]] = real_values(value, Form::of(graph[id]));
                  }});
  return results;
}

double Judge::error_of(const Graph& graph) const {
  const Interpreter interpreter(graph, job_.registry, Interpreter::Kernels::tuned);
  std::vector<std::vector<Energies>> powers(inputs_.size());
  parallel_for(std::ssize(inputs_), job_.options.threads, [&](int64_t sample) {
    const std::vector<Array> results = results_of(graph, interpreter, sample);
    for (int i = 0; i < judged_; ++i)
      powers[sample].push_back(compare(expected_[sample][i], results[i]));
  });
  double error = 0;
  for (int i = 0; i < judged_; ++i) {
    Energies total;
    for (const std::vector<Energies>& sample : powers) {
      total = {total.signal + sample[i].signal, total.noise + sample[i].noise};
    }
    if (total.signal > 0) error += total.noise / total.signal / judged_;
  }
  return error;
}

}  // namespace lamina::core::quantizer
