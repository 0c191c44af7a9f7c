#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "core/quantizer/calibration/calibration.hpp"
#include "core/quantizer/float_model.hpp"
#include "core/quantizer/precision/requests.hpp"
#include "core/quantizer/quant_params.hpp"
#include "core/quantizer/weights/weights.hpp"

namespace lamina::core::quantizer {

// The calibration methods: how a tensor's range for 8 bits follows from its histogram. They take
// the extremes as seen, the extremes with room for unseen tails, or the range of least squared
// error. See calibration/ranges.hpp.
enum class RangeRule { extremes, with_tails, least_error };

// Identifies one way in which a weight is rounded.
struct WeightsKey {
  WeightsKey(int of_node, const WeightSetting& setting)
      : node(of_node),
        input(setting.role.input),
        precision(setting.input.precision),
        bundle_mask(setting.bundle_mask) {}
  auto operator<=>(const WeightsKey&) const = default;

  int node, input;
  Precision precision;
  uint32_t bundle_mask;
};

// Integer weights, and real biases that make up for their mean error.
struct RoundedWeights {
  Tensor weights;
  std::vector<float> biases;  // For Facts::corrected_bias(). Empty if the model's own serve.
};

// The costly results of lowering, which stay the same while the search lowers one model again and
// again. Only one thread at a time may use the cache.
struct LoweringCache {
  // The int in the key is the last node of the only table that reads the tensor, or no_node.
  std::map<std::tuple<TensorId, Precision, RangeRule, int>, Range> ranges;
  std::map<std::tuple<WeightsKey, QuantParams, float>, RoundedWeights>
      weights;  // The key also holds the input's parameters and the output's scale.
  std::map<std::tuple<int, TensorId, QuantParams, QuantParams>, std::optional<Array>> tables;
  std::map<std::pair<TensorId, QuantParams>, Blob> constants;
};

// All the choices from which a quantized graph follows. Copies are cheap, so a change can be tried
// on a copy and then dropped.
struct Recipe {
  std::shared_ptr<const FloatModel> model;
  std::shared_ptr<const Calibration> calibration;
  Requests requests;
  RangeRule range_rule = RangeRule::extremes;
  // Weights that are not listed are rounded to nearest.
  std::shared_ptr<const std::map<WeightsKey, RoundedWeights>> rounded;
  // The cache must be replaced whenever the model, the calibration or the rounded weights are.
  std::shared_ptr<LoweringCache> cache = std::make_shared<LoweringCache>();

  // Calibrates the graph, and applies the user's overrides to it.
  static Recipe of(std::shared_ptr<const FloatModel> model, const QuantizeContext& context,
                   const std::vector<int>& channel_axes = {});
};

}  // namespace lamina::core::quantizer
