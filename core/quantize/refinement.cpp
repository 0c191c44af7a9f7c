#include "core/quantize/refinement.hpp"

#include <atomic>
#include <cmath>
#include <numeric>

#include "core/quantize/channel_sets.hpp"
#include "core/quantize/least_squares.hpp"
#include "core/quantize/parallel.hpp"
#include "core/quantize/stepper.hpp"
#include "core/quantize/weight_rounder.hpp"
#include "core/rewrite/linear_layer.hpp"

namespace lamina::core::quantizer {
namespace {

constexpr int64_t most_held_bytes = int64_t{512} << 20;
constexpr int64_t most_taps = 2048, most_matrix_elements = int64_t{1} << 25;
constexpr int64_t checked_rows = 16;
// More rows for each weight than this fit no better. The bounds are for small and for deep filters.
constexpr int64_t rows_per_weight = 16, fewest_rows = 2048, most_rows = 8192;

// 32 samples, fewer if they are huge and more if they are tiny.
int64_t sample_count(const Graph& graph) {
  const int64_t bytes = Stepper::peak_bytes(graph);
  return std::max(std::clamp<int64_t>(most_held_bytes / bytes, 1, 32),
                  std::min<int64_t>(most_held_bytes / 32 / bytes, 256));
}

// One for each row of the regression. Row r is taken from sample r modulo their count.
std::vector<int64_t> choose_positions(const WeightLayout& layout, int64_t available,
                                      int64_t samples) {
  const int64_t wanted = std::min(
      std::clamp<int64_t>(rows_per_weight * layout.inputs * layout.taps(), fewest_rows, most_rows),
      most_matrix_elements / layout.group_outputs());
  const int64_t each = std::clamp<int64_t>(wanted / samples, 1, available);
  // Steps of the golden ratio spread evenly over rows and columns alike.
  auto step = static_cast<int64_t>(static_cast<double>(available) * 0.618034);
  while (std::gcd(step, available) != 1) ++step;
  std::vector<int64_t> positions;
  for (int64_t row = 0; row < each * samples; ++row) {
    positions.push_back((row % samples * each + row / samples) * step % available);
  }
  return positions;
}

class Refiner {
 public:
  Refiner(Graph& graph, const Model& model, const std::vector<std::vector<Array>>& inputs,
          const Job& job)
      : graph_(graph),
        model_(model),
        job_(job),
        exact_(model.graph, inputs, job),
        rounded_(graph, inputs, job) {}

  void refine(const WeightedNode& weighted) {
    const Node& origin = model_.graph.nodes[weighted.origin];
    const Facts& facts = model_.facts[weighted.origin];
    if (!sums_over_channels(model_.graph, origin, facts)) return;
    const LinearLayer linear = *LinearLayer::of(model_.graph, origin, facts.roles);
    const lamina_input_role& input = facts.roles.inputs[facts.activations[0]];
    const Tensor &weights = model_.graph[origin.inputs[linear.weight.input]],
                 &activation = model_.graph[origin.inputs[input.input]];
    const WeightLayout layout(weights.shape, linear.weight);
    const int64_t available = model_.graph[origin.outputs[0]].shape.product() / linear.channels;
    if (weights.pin || activation.is_constant() || weights.bytes() == 0 ||
        activation.bytes() == 0 || available == 0 || layout.taps() > most_taps) {
      return;
    }

    exact_.run_up_to(weighted.origin);
    std::vector<Value> exact_inputs = exact_.values_of(origin.inputs[input.input]);
    const std::vector<int64_t> positions =
        choose_positions(layout, available, std::ssize(exact_inputs));
    const auto sources = trace_taps(model_, weighted.origin, positions, job_.registry);
    if (!sources || positions.size() < 2) return;
    exact_.run_up_to(weighted.origin + 1);
    const std::vector<Value> outputs = exact_.values_of(origin.outputs[0]);

    std::vector<float> biases =
        linear.bias < 0 ? std::vector<float>{} : linear.biases(model_.graph, origin);
    const auto for_each_group = [&](const Patches& x, const Patches& y, const auto& solve) {
      const Range range = Form::of(graph_[graph_.nodes[weighted.node].outputs[0]]).range();
      parallel_for(layout.groups, job_.options.threads, [&](int64_t group) {
        solve(Regression{layout, group, x, y, weights.data.as<const float>(), biases, range});
      });
    };
    const int64_t few = std::min(checked_rows, std::ssize(positions));
    std::atomic<bool> is_product = true;
    for_each_group(
        {std::move(exact_inputs),
         {},
         input.channel_axis,
         {sources->begin(), sources->begin() + few * layout.taps()},
         layout.taps()},
        {outputs, {}, linear.output_axis, {positions.begin(), positions.begin() + few}, 1},
        [&](const Regression& problem) {
          if (!is_exact(problem)) is_product = false;
        });
    if (!is_product) return;

    rounded_.run_up_to(weighted.node);
    WeightRounder rounder(graph_[weighted.plain_inputs[linear.weight.input]], weighted.setting);
    const RoundWeight round = [&](int64_t output, int64_t channel, int64_t tap, float wanted) {
      return rounder.round(output, channel, layout.offset(output, channel, tap), wanted);
    };
    for_each_group({rounded_.values_of(weighted.plain_inputs[input.input]), weighted.setting.input,
                    input.channel_axis, *sources, layout.taps()},
                   {outputs, {}, linear.output_axis, positions, 1}, [&](const Regression& problem) {
                     round_by_least_squares(problem, round,
                                            layout.groups == 1 ? job_.options.threads : 1);
                   });
    install(weighted, linear, rounder.result(), biases);
  }

 private:
  // Unless the sums would no longer fit their accumulators.
  void install(const WeightedNode& weighted, const LinearLayer& linear, Tensor weights,
               const std::vector<float>& biases) {
    const WeightSetting& setting = weighted.setting;
    const bool is_summed = model_.facts[weighted.origin].roles.find(LAMINA_ROLE_BIAS) >= 0;
    const std::vector<double> room = room_for_biases(weights, setting);
    std::vector<double> steps(biases.begin(), biases.end());
    for (int64_t c = 0; c < linear.channels; ++c) {
      if (!steps.empty()) {
        steps[c] /= is_summed
                        ? static_cast<double>(setting.input.scale) * weights.quantization.scale(c)
                        : setting.output_scale;
      }
      if (!((is_summed ? std::abs(steps[c]) : 0) + 1 <= room[c])) return;
    }
    Node& node = graph_.nodes[weighted.node];
    node.inputs = weighted.plain_inputs;
    weights.name = node.name + ":rounded";
    node.inputs[linear.weight.input] = graph_.add(std::move(weights));
    if (linear.bias >= 0) {
      if (linear.bias >= std::ssize(node.inputs)) node.inputs.resize(linear.bias + 1, no_tensor);
      TensorId& bias = node.inputs[linear.bias];
      const Dims shape = bias == no_tensor ? Dims{linear.channels} : graph_[bias].shape;
      bias =
          graph_.add_constant(node.name + ":corrected", store_biases(shape, steps, node.precision));
    }
    apply_layer_constants(graph_, node, model_, weighted.origin, job_.registry);
  }

  Graph& graph_;
  const Model& model_;
  const Job& job_;
  Stepper exact_, rounded_;
};

}  // namespace

Lowered refine(Lowered lowered, const Model& model, const Job& job) {
  const std::vector<int64_t> chosen = job.some_samples(sample_count(model.graph));
  std::vector<std::vector<Array>> inputs(chosen.size());
  parallel_for(std::ssize(chosen), job.options.threads,
               [&](int64_t i) { inputs[i] = job.read_sample(model.graph, chosen[i]); });
  Refiner refiner(lowered.graph, model, inputs, job);
  inputs.clear();
  const int64_t count = std::ssize(lowered.weighted);
  for (int64_t done = 0; done < count; ++done) {
    job.show("rounding weights", done, count);
    refiner.refine(lowered.weighted[done]);
  }
  job.show("rounding weights", count, count);
  return lowered;
}

}  // namespace lamina::core::quantizer
