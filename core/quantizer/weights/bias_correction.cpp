#include "core/quantizer/weights/bias_correction.hpp"

#include <cmath>

#include "core/base/parallel_for.hpp"
#include "core/compiler/passes/channels.hpp"
#include "core/compiler/passes/linear_layer.hpp"
#include "core/quantizer/lowering/lowering.hpp"
#include "core/quantizer/stepper.hpp"
#include "core/quantizer/weights/shown_products.hpp"

namespace lamina::core::quantizer {
namespace {

// Returns each channel's mean of the f32 result minus the quantized one. The f32 result is clamped
// first, since the bias is not to blame for what the layer clips.
std::vector<double> mean_errors(const Value& wanted, const Value& given, const Node& node,
                                const QuantParams& params, int axis) {
  Range kept = params.range();
  if (node.epilogue)
    kept = {std::max(kept.low, node.epilogue->low), std::min(kept.high, node.epilogue->high)};
  const Array reals = wanted.to_array(), steps = given.to_array().cast(DType::i32);
  const float* expected = reals.values<float>().data();
  const int32_t* actual = steps.values<int32_t>().data();
  const Channels channels(reals.shape, axis);
  std::vector<double> means(channels.count);
  channels.for_each([&](int64_t c, int64_t i) {
    means[c] += std::min(std::max(expected[i], kept.low), kept.high) - params.dequantize(actual[i]);
  });
  for (double& mean : means) mean /= static_cast<double>(channels.outer * channels.inner);
  return means;
}

// By sample, the mean errors of the output of the linear layer that both steppers are about to run.
std::vector<std::vector<double>> errors_of_output(const Node& origin, int axis,
                                                  const Graph& lowered, Stepper& exact,
                                                  Stepper quantized, int threads) {
  const Node& node = lowered.nodes[quantized.next_node()];
  exact.run_up_to(exact.next_node() + 1);
  quantized.run_up_to(quantized.next_node() + 1);
  const std::vector<Value> wanted = exact.values_of(origin.outputs[0]),
                           given = quantized.values_of(node.outputs[0]);
  std::vector<std::vector<double>> errors(wanted.size());
  parallel_for(std::ssize(errors), threads, [&](int64_t sample) {
    errors[sample] = mean_errors(wanted[sample], given[sample], node,
                                 QuantParams::of(lowered[node.outputs[0]]), axis);
  });
  return errors;
}

// The same for the sums of one weight and its bias inside any other layer. A sum's mean is the
// product with the mean patch. Samples on which a kernel shows no product are left out.
std::vector<std::vector<double>> errors_of_sums(const Graph& graph, const Roles::Weight& weight,
                                                const RoundedWeights& rounded, const Stepper& exact,
                                                const Stepper& quantized) {
  const Node& origin = graph.nodes[exact.next_node()];
  const int input = weight.role.input;
  const WeightLayout layout(rounded.weights.shape, weight.role);
  const auto wanted = mean_patches(exact, input, layout),
             given = mean_patches(quantized, input, layout);
  const std::span<const float> reals = graph[origin.inputs[input]].data.as<const float>();
  const std::vector<float> steps = rounded.weights.values().to_vector<float>();
  std::vector<float> biases = biases_at(graph, origin, weight.bias);
  biases.resize(layout.outputs);
  std::vector<std::vector<double>> errors;
  for (size_t sample = 0; sample < wanted.size(); ++sample) {
    if (wanted[sample].empty() || given[sample].empty()) continue;
    std::vector<double>& of_sample = errors.emplace_back(layout.outputs);
    for (int64_t output = 0; output < layout.outputs; ++output) {
      const double scale = rounded.weights.quantization.scale(output);
      double error = static_cast<double>(biases[output]) - rounded.biases[output];
      int64_t at = output / layout.group_outputs() * layout.inputs * layout.taps();
      for (int64_t channel = 0; channel < layout.inputs; ++channel) {
        for (int64_t tap = 0; tap < layout.taps(); ++tap, ++at) {
          const int64_t element = layout.offset(output, channel, tap);
          error += reals[element] * wanted[sample][at] - scale * steps[element] * given[sample][at];
        }
      }
      of_sample[output] = error;
    }
  }
  return errors;
}

// Returns a channel's mean error, shrunk toward zero by its uncertainty. Each sample counts as one
// observation, however many positions it has. A mean within its standard error is chance and would
// not recur on other data, so it becomes zero.
double sure_part(const std::vector<std::vector<double>>& by_sample, size_t channel) {
  const auto samples = static_cast<double>(by_sample.size());
  double mean = 0, squares = 0;
  for (const std::vector<double>& errors : by_sample) mean += errors[channel] / samples;
  for (const std::vector<double>& errors : by_sample)
    squares += std::pow(errors[channel] - mean, 2);
  const double doubt = squares / (samples * (samples - 1));
  return mean * mean > doubt ? mean - doubt / mean : 0;
}

bool may_correct(const FloatModel& model, int index, const Roles::Weight& weight) {
  const Graph& graph = model.graph;
  const Node& node = graph.nodes[index];
  const Facts& facts = model.facts[index];
  const Tensor& weights = graph[node.inputs[weight.role.input]];
  if (facts.corrected_bias(weight) < 0 || weights.encoding) return false;
  if (!facts.roles.summary.linear) return sums_over_inputs(weights.shape, weight.role);
  return LinearLayer::of(graph, node, facts.roles) && graph[node.outputs[0]].bytes() > 0 &&
         !graph[node.outputs[0]].bound && !facts.is_precise(node.outputs[0]);
}

// Returns each weight as the recipe rounds it, with biases only where those may be corrected.
std::map<WeightsKey, RoundedWeights> weights_in_use(const Recipe& recipe, const Lowered& lowered) {
  const FloatModel& model = *recipe.model;
  std::map<WeightsKey, RoundedWeights> all;
  for (const auto& [index, setting] : lowered.weighted) {
    const Facts& facts = model.facts[index];
    const Roles::Weight& weight = *facts.roles.weight_of(setting.role.input);
    const WeightsKey key(index, setting);
    RoundedWeights used = recipe.cache->weights.at({key, setting.input, setting.output_scale});
    if (!may_correct(model, index, weight)) {
      used.biases.clear();
    } else if (used.biases.empty()) {
      used.biases = biases_at(model.graph, model.graph.nodes[index], facts.corrected_bias(weight));
      used.biases.resize(used.weights.shape[weight.role.channel_axis]);
    }
    all[key] = std::move(used);
  }
  return all;
}

}  // namespace

Recipe with_corrected_biases(Recipe recipe, std::span<const std::vector<Array>> inputs,
                             const QuantizeContext& context) {
  // The model is lowered anew for each weight. That would take minutes in the very deepest models,
  // so they are left uncorrected.
  constexpr int64_t most_nodes_lowered = 200'000, most_bytes = int64_t{512} << 20;
  const FloatModel& model = *recipe.model;
  Lowered lowered = lower(recipe, context);
  const std::multimap<int, WeightSetting> weighted = lowered.weighted;
  inputs =
      inputs.first(std::min(std::ssize(inputs), most_bytes / Stepper::peak_bytes(model.graph)));
  if (inputs.size() < 2 || std::ssize(weighted) * std::ssize(model.facts) > most_nodes_lowered)
    return recipe;

  const Recipe uncorrected = recipe;
  const auto rounded =
      std::make_shared<std::map<WeightsKey, RoundedWeights>>(weights_in_use(recipe, lowered));
  recipe.rounded = rounded;
  recipe.cache = std::make_shared<LoweringCache>(*recipe.cache);
  recipe.cache->weights.clear();
  lowered = lower(recipe, context);  // Layers that had no bias have one from here on.
  Stepper exact(model.graph, inputs, context), quantized(lowered.graph, inputs, context);
  int64_t done = 0;
  for (const auto& [index, setting] : weighted) {
    context.show("correcting biases", done++, std::ssize(weighted));
    const WeightsKey key(index, setting);
    std::vector<float>& biases = rounded->at(key).biases;
    if (biases.empty()) continue;
    exact.run_up_to(index);
    quantized.run_up_to(lowered.kernels.at(index));
    const Roles& roles = model.facts[index].roles;
    const std::vector<std::vector<double>> errors =
        roles.summary.linear
            ? errors_of_output(model.graph.nodes[index], roles.summary.output_channel_axis,
                               lowered.graph, exact, quantized, context.options.threads)
            : errors_of_sums(model.graph, *roles.weight_of(key.input), rounded->at(key), exact,
                             quantized);
    if (errors.size() < 2) continue;
    for (size_t c = 0; c < biases.size(); ++c)
      biases[c] += static_cast<float>(sure_part(errors, c));
    std::erase_if(recipe.cache->weights,
                  [&](const auto& cached) { return std::get<WeightsKey>(cached.first) == key; });
    Lowered next = lower(recipe, context);
    // A bias that no longer fits its accumulator can change the graph's tensors, and the stepper
    // cannot go on in a different graph.
    if (next.graph.tensors.size() != lowered.graph.tensors.size()) return uncorrected;
    lowered = std::move(next);
  }
  context.show("correcting biases", done, done);
  return recipe;
}

}  // namespace lamina::core::quantizer
