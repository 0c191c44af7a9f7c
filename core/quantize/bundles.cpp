#include "core/quantize/bundles.hpp"

#include <array>
#include <cmath>
#include <span>

#include "core/quantize/channel_sets.hpp"
#include "core/quantize/judge.hpp"
#include "core/rewrite/channels.hpp"

namespace lamina::core::quantizer {
namespace {

// Bundles may add this share to the outputs' noise, which is 1 dB...
constexpr double tolerated_share = 0.26;
// ...or else this much noise over signal: 40 dB below it, or 30 dB where plain ranges will do.
double tolerated_noise(Effort effort) { return effort == Effort::best ? 1e-4 : 1e-3; }

constexpr int64_t bundling_samples = 8, probing_samples = 2;
// Each probe costs a run of the model, so the layers of a deep one are taken several at a time.
int64_t most_probes(Effort effort) { return effort == Effort::best ? 64 : 16; }

uint32_t pairs_of(uint32_t bundle_mask) { return bundle_mask & -bundle_mask; }

struct Wish {
  int node;  // In the model.
  WeightSetting setting;
  double products;

  TensorId weights(const Graph& graph) const {
    return graph.nodes[node].inputs[setting.role.input];
  }
  Tensor rounded(const Graph& graph, uint32_t bundle_mask) const {
    WeightSetting granted = setting;
    granted.bundle_mask = bundle_mask;
    return quantize_weights(graph[weights(graph)], {}, granted);
  }
};

std::vector<Wish> wishes_of(const Model& model, const Lowered& lowered) {
  std::vector<Wish> wishes;
  for (const WeightedNode& weighted : lowered.weighted) {
    const lamina_input_role& role = weighted.setting.role;
    const Node& node = model.graph.nodes[weighted.origin];
    const Tensor& weights = model.graph[node.inputs[role.input]];
    if (role.bundle_mask == 0 || weighted.setting.dtype() != DType::i8 || weights.pin ||
        weights.bytes() == 0 ||
        !sums_over_channels(model.graph, node, model.facts[weighted.origin])) {
      continue;
    }
    const int64_t depth = weights.shape.product() / weights.shape[role.channel_axis];
    const int64_t results = model.graph[node.outputs[0]].shape.product();
    wishes.push_back({weighted.origin, weighted.setting,
                      static_cast<double>(depth) * static_cast<double>(results)});
  }
  return wishes;
}

// In proportion to the noise that rounding adds.
double squared_steps(const Tensor& rounded) {
  double sum = 0;
  for (const double scale : rounded.quantization.scales) sum += scale * scale;
  return sum;
}

// The outputs' noise if nothing were rounded but these layers' weights, in whole bundles. In f32
// that is smooth and adds up, which the difference of two quantized runs does not.
double noise_of(std::span<const Wish> wishes, const Model& model, const Judge& judge) {
  Graph probe = model.graph;
  for (const Wish& wish : wishes) {
    const lamina_input_role& role = wish.setting.role;
    const Tensor rounded = wish.rounded(model.graph, role.bundle_mask);
    const Array reals = rounded.values().cast(DType::f32);
    float* const values = reals.values<float>().data();
    Channels(reals.shape, role.channel_axis).for_each([&](int64_t c, int64_t i) {
      values[i] *= rounded.quantization.scale(c);
    });
    probe.nodes[wish.node].inputs[role.input] = probe.add_constant(rounded.name, reals);
  }
  return judge.error_of(probe);
}

// Some layers go from whole bundles to pairs, or from pairs to none.
struct Fallback {
  std::span<const Wish> wishes;
  bool keeps_pairs;
  double noise_saved, time_lost;
};

// The two steps back for these layers.
std::array<Fallback, 2> fallbacks_of(std::span<const Wish> wishes, const Model& model,
                                     const Judge& judge) {
  // The share of the noise of whole bundles that is left with pairs, and with none.
  double in_pairs = 0, alone = 0, products = 0;
  for (const Wish& wish : wishes) {
    const uint32_t mask = wish.setting.role.bundle_mask;
    const double whole = squared_steps(wish.rounded(model.graph, mask)) * std::ssize(wishes);
    in_pairs += squared_steps(wish.rounded(model.graph, pairs_of(mask))) / whole;
    alone += squared_steps(wish.rounded(model.graph, 0)) / whole;
    products += wish.products;
  }
  // Each halving of the bundles doubles the sums that must be widened to 32 bits.
  const double noise = noise_of(wishes, model, judge);
  return {{{wishes, true, noise * (1 - in_pairs), products},
           {wishes, false, noise * (in_pairs - alone), 2 * products}}};
}

// The best bargains first.
std::vector<Fallback> rank_fallbacks(std::span<const Wish> wishes, const Model& model,
                                     const Job& job) {
  const Judge judge(model, job, probing_samples);
  const int64_t count = std::ssize(wishes);
  const int64_t probes = std::min(count, most_probes(job.options.effort));
  std::vector<Fallback> fallbacks;
  for (int64_t probe = 0; probe < probes; ++probe) {
    job.show("choosing weight bundles", probe, probes);
    const int64_t first = probe * count / probes, end = (probe + 1) * count / probes;
    const auto steps = fallbacks_of(wishes.subspan(first, end - first), model, judge);
    fallbacks.insert(fallbacks.end(), steps.begin(), steps.end());
  }
  job.show("choosing weight bundles", probes, probes);
  std::stable_sort(fallbacks.begin(), fallbacks.end(), [](const Fallback& a, const Fallback& b) {
    return a.noise_saved * b.time_lost > b.noise_saved * a.time_lost;
  });
  return fallbacks;
}

// Until the bundles add no more noise than is tolerated. `added` is what they all were seen to add.
void fall_back(std::vector<uint32_t>& masks, const std::vector<Fallback>& fallbacks, double added,
               double tolerated) {
  double probed = 0;
  for (const Fallback& fallback : fallbacks) probed += fallback.noise_saved;
  // The probes round to nearest, so they overstate what is left after least squares.
  const double share = std::min(added / probed, 1.0);
  for (const Fallback& fallback : fallbacks) {
    if (!(share * probed > tolerated)) return;
    probed -= fallback.noise_saved;
    for (const Wish& wish : fallback.wishes) {
      masks[wish.node] = fallback.keeps_pairs ? pairs_of(masks[wish.node]) : 0;
    }
  }
}

}  // namespace

Lowered finish_with_bundles(Recipe& recipe, const Job& job, const Finish& finish) {
  if (job.options.bundles == Bundles::never || job.samples.count == 0) return finish(recipe);
  const Model& model = *recipe.model;
  const Lowered nearest = follow(recipe, job);
  const std::vector<Wish> wishes = wishes_of(model, nearest);
  Recipe plain = recipe;
  std::vector<uint32_t>& masks = recipe.requests.bundle_masks;
  for (const Wish& wish : wishes) masks[wish.node] = wish.setting.role.bundle_mask;
  Lowered bundled = finish(recipe);
  if (wishes.empty() || job.options.bundles == Bundles::always) return bundled;

  // From the cheapest evidence that the bundles are harmless to the dearest.
  const Judge judge(model, job, bundling_samples);
  const auto tolerated = [&](double without) {
    return std::max(tolerated_share * without, tolerated_noise(job.options.effort));
  };
  const double with = judge.error_of(bundled.graph);
  if (with <= tolerated(0)) return bundled;
  const double rough = judge.error_of(nearest.graph);
  if (judge.error_of(follow(recipe, job).graph) - rough <= tolerated(rough)) return bundled;
  const double without = judge.error_of(finish(plain).graph);
  if (with - without <= tolerated(without)) return bundled;

  const std::vector<uint32_t> whole = masks;
  fall_back(masks, rank_fallbacks(wishes, model, job), with - without, tolerated(without));
  return masks == whole ? bundled : finish(recipe);
}

}  // namespace lamina::core::quantizer
