#include "core/quantizer/weights/gptq.hpp"

#include <atomic>
#include <cmath>
#include <numeric>

#include "core/base/parallel_for.hpp"
#include "core/compiler/passes/linear_layer.hpp"
#include "core/quantizer/equalization/channel_sets.hpp"
#include "core/quantizer/lowering/lowering.hpp"
#include "core/quantizer/stepper.hpp"
#include "core/quantizer/weights/least_squares.hpp"
#include "core/quantizer/weights/shown_products.hpp"
#include "core/quantizer/weights/weight_rounder.hpp"

namespace lamina::core::quantizer {
namespace {

constexpr int64_t most_bytes_of_inputs = int64_t{512} << 20;
constexpr int64_t most_taps = 2048, most_matrix_elements = int64_t{1} << 25;
constexpr int64_t checked_rows = 16;
// The regression gets this many rows for each weight of a filter, since more fit no better. The two
// bounds apply to very small and very deep filters.
constexpr int64_t rows_per_weight = 16, fewest_rows = 2048, most_rows = 8192;

// Returns how many samples to fit to: usually 32, fewer if they are huge and more if they are tiny.
int64_t sample_count(const Graph& graph) {
  const int64_t bytes = Stepper::peak_bytes(graph);
  return std::max(std::clamp<int64_t>(most_bytes_of_inputs / bytes, 1, 32),
                  std::min<int64_t>(most_bytes_of_inputs / 32 / bytes, 256));
}

int64_t rows_wanted(const WeightLayout& layout) {
  return std::min(
      std::clamp<int64_t>(rows_per_weight * layout.inputs * layout.taps(), fewest_rows, most_rows),
      most_matrix_elements / layout.group_outputs());
}

// Chooses an output position for each row of the regression. Row r is taken from sample r modulo
// the number of samples.
std::vector<int64_t> choose_positions(const WeightLayout& layout, int64_t available,
                                      int64_t samples) {
  const int64_t each = std::clamp<int64_t>(rows_wanted(layout) / samples, 1, available);
  // Steps of the golden ratio spread evenly over rows and columns alike.
  auto step = static_cast<int64_t>(static_cast<double>(available) * 0.618034);
  while (std::gcd(step, available) != 1) ++step;
  std::vector<int64_t> positions;
  for (int64_t row = 0; row < each * samples; ++row) {
    positions.push_back((row % samples * each + row / samples) * step % available);
  }
  return positions;
}

// The setting, and the same with each smaller bundle mask that the search may fall back on.
std::vector<WeightSetting> with_smaller_bundles(WeightSetting setting, const Tensor& weights,
                                                Bundles bundles) {
  std::vector<WeightSetting> settings{setting};
  if (bundles != Bundles::where_harmless || setting.bundle_mask == 0) return settings;
  for (const Bundling bundling : {Bundling::pairs, Bundling::none}) {
    setting.bundle_mask = bundle_mask_of(weights, setting.role, bundling);
    if (setting.bundle_mask != settings.back().bundle_mask) settings.push_back(setting);
  }
  return settings;
}

// One weight of a node, to be fitted to the samples that the stepper holds.
class WeightFit {
 public:
  WeightFit(const FloatModel& model, int index, const Roles::Weight& weight,
            const QuantizeContext& context)
      : model_(model),
        index_(index),
        node_(model.graph.nodes[index]),
        facts_(model.facts[index]),
        weight_(weight),
        weights_(model.graph[node_.inputs[weight.role.input]]),
        layout_(weights_.shape, weight.role),
        biases_(biases_at(model.graph, node_, facts_.corrected_bias(weight))),
        context_(context) {
    if (facts_.corrected_bias(weight) >= 0) biases_.resize(layout_.outputs);
  }

  // Returns the rounded weights for each setting, or none if it is unknown what they multiply.
  std::vector<RoundedWeights> run(const std::vector<WeightSetting>& settings,
                                  Stepper& stepper) const {
    if (weights_.encoding || layout_.taps() > most_taps) return {};
    stepper.run_up_to(index_);
    const int64_t affordable =
        most_matrix_elements / (layout_.inputs * layout_.groups * layout_.taps());
    const std::optional<Patches> patches =
        facts_.roles.summary.linear ? traced_patches(stepper)
                                    : shown_patches(stepper, weight_.role.input, layout_,
                                                    std::min(rows_wanted(layout_), affordable));
    return patches ? round_on(*patches, settings) : std::vector<RoundedWeights>{};
  }

 private:
  template <class Solve>
  void for_each_group(const Patches& patches, const Solve& solve) const {
    parallel_for(layout_.groups, context_.options.threads, [&](int64_t group) {
      solve(Regression{layout_, group, patches, weights_.data.as<const float>(), biases_});
    });
  }

  // Empty if the layer is not a matrix product of its weights with patches of its input.
  std::optional<Patches> traced_patches(Stepper& stepper) const {
    const Graph& graph = model_.graph;
    if (!LinearLayer::of(graph, node_, facts_.roles) || facts_.activations.size() != 1 ||
        !sums_over_channels(graph, node_, facts_, weight_)) {
      return std::nullopt;
    }
    const lamina_input_role& input = facts_.roles.inputs[weight_.role.partner];
    const Tensor& activation = graph[node_.inputs[input.input]];
    const int64_t available = graph[node_.outputs[0]].shape.product() / layout_.outputs;
    if (activation.is_constant() || activation.bytes() == 0 || available == 0) return std::nullopt;
    const std::vector<Value> inputs = stepper.values_of(node_.inputs[input.input]);
    const std::vector<int64_t> positions = choose_positions(layout_, available, std::ssize(inputs));
    const auto sources = trace_taps(model_, index_, positions, context_.registry);
    if (!sources || positions.size() < 2) return std::nullopt;

    stepper.run_up_to(index_ + 1);
    const int64_t few = std::min(checked_rows, std::ssize(positions));
    const Patches outputs(stepper.values_of(node_.outputs[0]),
                          facts_.roles.summary.output_channel_axis,
                          {positions.begin(), positions.begin() + few}, 1);
    std::atomic<bool> is_product = true;
    for_each_group({inputs,
                    input.channel_axis,
                    {sources->begin(), sources->begin() + few * layout_.taps()},
                    layout_.taps()},
                   [&](const Regression& problem) {
                     if (!gives(problem, outputs)) is_product = false;
                   });
    if (!is_product) return std::nullopt;
    return Patches(inputs, input.channel_axis, *sources, layout_.taps());
  }

  std::vector<RoundedWeights> round_on(const Patches& patches,
                                       const std::vector<WeightSetting>& settings) const {
    const std::vector<float> summed = biases_at(model_.graph, node_, weight_.bias);
    std::vector<WeightRounder> rounders;
    std::vector<RoundedWeights> results(settings.size(), {{}, biases_});
    std::vector<Rounding> roundings;
    for (const WeightSetting& setting : settings)
      rounders.emplace_back(quantize_weights(weights_, summed, setting), setting);
    for (size_t i = 0; i < settings.size(); ++i) {
      roundings.push_back({[&, i](int64_t output, int64_t channel, int64_t tap, float wanted) {
                             return rounders[i].round(output, channel,
                                                      layout_.offset(output, channel, tap), wanted);
                           },
                           results[i].biases});
    }
    for_each_group(patches, [&](const Regression& problem) {
      round_by_least_squares(problem, roundings,
                             layout_.groups == 1 ? context_.options.threads : 1);
    });
    for (size_t i = 0; i < settings.size(); ++i) results[i].weights = rounders[i].result();
    return results;
  }

  const FloatModel& model_;
  int index_;
  const Node& node_;
  const Facts& facts_;
  const Roles::Weight& weight_;
  const Tensor& weights_;
  WeightLayout layout_;
  std::vector<float> biases_;  // Those that take up the mean error. Empty if there can be none.
  const QuantizeContext& context_;
};

}  // namespace

std::map<WeightsKey, RoundedWeights> round_weights(Recipe& recipe, const QuantizeContext& context) {
  const FloatModel& model = *recipe.model;
  const std::multimap<int, WeightSetting> weighted = lower(recipe, context).weighted;
  const std::vector<int64_t> chosen = context.some_samples(sample_count(model.graph));
  std::vector<std::vector<Array>> inputs(chosen.size());
  parallel_for(std::ssize(chosen), context.options.threads,
               [&](int64_t i) { inputs[i] = context.read_sample(model.graph, chosen[i]); });
  Stepper stepper(model.graph, inputs, context);
  inputs.clear();

  std::map<WeightsKey, RoundedWeights> rounded;
  int64_t done = 0;
  for (const auto& [index, wanted] : weighted) {
    context.show("rounding weights", done++, std::ssize(weighted));
    const Tensor& weights = model.graph[model.graph.nodes[index].inputs[wanted.role.input]];
    if (!sums_over_inputs(weights.shape, wanted.role)) continue;
    const std::vector<WeightSetting> settings =
        with_smaller_bundles(wanted, weights, context.options.bundles);
    const WeightFit fit(model, index, *model.facts[index].roles.weight_of(wanted.role.input),
                        context);
    std::vector<RoundedWeights> results = fit.run(settings, stepper);
    for (size_t i = 0; i < results.size(); ++i)
      rounded[{index, settings[i]}] = std::move(results[i]);
  }
  context.show("rounding weights", done, done);
  return rounded;
}

}  // namespace lamina::core::quantizer
