#include "core/quantizer/calibration/wild_samples.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace lamina::core::quantizer {
namespace {

// A sample is wild if it would cost the others more than two of their eight bits.
constexpr float wild_ratio = 4;
// One sample in this many may be wild. If there are more, they are what the data are like.
constexpr int64_t samples_per_wild_one = 16, fewest_to_compare = 8;

}  // namespace

Samples without_wild_samples(const Graph& graph, const QuantizeContext& context) {
  const int64_t count = context.samples.count;
  if (count < fewest_to_compare) return context.samples;
  // By input: each sample's largest magnitude, and the sample.
  std::vector reaches(graph.inputs.size(), std::vector<std::pair<float, int64_t>>(count));
  context.for_each("reading samples", count, [&](int64_t sample) {
    const std::vector<Array> inputs = context.read_sample(graph, sample);
    for (size_t i = 0; i < inputs.size(); ++i) {
      float reach = 0;
      if (inputs[i].dtype == DType::f32) {
        for (const float value : inputs[i].values<float>())
          reach = std::max(reach, std::abs(value));
      }
      reaches[i][sample] = {reach, sample};
    }
  });

  std::set<int64_t> wild;
  for (size_t i = 0; i < reaches.size(); ++i) {
    auto& sorted = reaches[i];
    std::sort(sorted.rbegin(), sorted.rend());
    int64_t first_typical = std::max<int64_t>(count / samples_per_wild_one, 1);
    while (first_typical > 0 &&
           !(sorted[first_typical].first > 0 &&
             sorted[first_typical - 1].first > wild_ratio * sorted[first_typical].first)) {
      --first_typical;
    }
    for (const auto& [reach, sample] : std::span(sorted).first(first_typical)) {
      if (!wild.insert(sample).second) continue;
      context.warn(
          "{} is left out: input {} reaches {:g} there, and {:g} in the others. If such values are "
          "real, give more samples that hold them",
          context.sample_name(sample), in_quotes(graph.inputs[i].name), reach,
          sorted[first_typical].first);
    }
  }

  std::vector<int64_t> kept;
  for (int64_t sample = 0; sample < count; ++sample) {
    if (!wild.contains(sample)) kept.push_back(sample);
  }
  const Samples& all = context.samples;
  return {std::ssize(kept), [&all, kept](int64_t index) { return all.read(kept[index]); },
          [&all, kept](int64_t index) {
            return all.name ? all.name(kept[index]) : fmt::format("{}", kept[index]);
          },
          [&all, kept](int64_t index) { return all.sequence ? all.sequence(kept[index]) : 0; }};
}

}  // namespace lamina::core::quantizer
