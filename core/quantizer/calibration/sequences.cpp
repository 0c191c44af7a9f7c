#include "core/quantizer/calibration/sequences.hpp"

#include <memory>

#include "core/interpreter/interpreter.hpp"

namespace lamina::core::quantizer {

Samples with_recorded_state(const Graph& graph, const QuantizeContext& context) {
  constexpr int64_t most_bytes = int64_t{2} << 30;
  const Samples& samples = context.samples;
  if (graph.states.empty() || samples.count == 0) return samples;
  const int64_t fitting = most_bytes / std::max<int64_t>(state_bytes(graph), 1);
  check(samples.count <= fitting,
        "calibration keeps the state of each sample, and those of {} samples exceed 2 GiB\n"
        "take fewer with --calib-count {}",
        samples.count, fitting);

  const auto recorded = std::make_shared<std::vector<StateArrays>>();
  const Interpreter interpreter(graph, context.registry, Interpreter::Kernels::tuned);
  const StateArrays state = initial_state(graph);
  bool is_ever_carried = false;
  for (int64_t sample = 0; sample < samples.count; ++sample) {
    context.show("running sequences", sample, samples.count);
    if (samples.begins_sequence(sample)) reset_state(graph, state);
    is_ever_carried |= !samples.begins_sequence(sample);
    copy_state(state, recorded->emplace_back(initial_state(graph)));
    interpreter.run(context.read_sample(graph, sample), {}, state);
  }
  context.show("running sequences", samples.count, samples.count);
  if (!is_ever_carried) {
    context.warn(
        "each calibration sample begins with a fresh state, so the scales and the verdict hold "
        "only "
        "if the model is reset before each run\nif it streams, give its frames in one file or "
        "array");
  }

  Samples result = samples;
  result.read = [&samples, recorded](int64_t index) {
    std::vector<Array> inputs = samples.read(index);
    inputs.insert(inputs.end(), (*recorded)[index].begin(), (*recorded)[index].end());
    return inputs;
  };
  return result;
}

std::vector<std::vector<int64_t>> choose_excerpts(const Samples& samples, int64_t most) {
  // Where not all samples can be run, a few long excerpts balance variety against the time that
  // errors get to build up.
  constexpr int64_t usual_excerpts = 4, shortest = 32;
  const int64_t longest =
      samples.count <= most ? most : std::min(most, std::max(most / usual_excerpts, shortest));
  std::vector<std::vector<int64_t>> all;
  for (int64_t sample = 0; sample < samples.count; ++sample) {
    if (samples.begins_sequence(sample) || std::ssize(all.back()) == longest) all.emplace_back();
    all.back().push_back(sample);
  }
  std::vector<std::vector<int64_t>> chosen;
  int64_t taken = 0;
  for (std::vector<int64_t>& excerpt : all) {
    // An excerpt is taken whenever the samples so far have had no more than their share.
    if (taken * samples.count > excerpt[0] * most || taken == most) continue;
    excerpt.resize(std::min(std::ssize(excerpt), most - taken));
    taken += std::ssize(chosen.emplace_back(std::move(excerpt)));
  }
  return chosen;
}

}  // namespace lamina::core::quantizer
