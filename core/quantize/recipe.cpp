#include "core/quantize/recipe.hpp"

namespace lamina::core::quantizer {

Lowered follow(Recipe& recipe, const Job& job) {
  const Model& model = *recipe.model;
  const Calibration& calibration = *recipe.calibration;
  // Without conversions there is nothing to fall back on.
  job.registry.service(LAMINA_SERVICE_CONVERT);
  while (true) {
    const Plan planned = plan(model, calibration, recipe.requests);
    const Scales scales(model, planned, calibration, recipe.requests, recipe.range_rule, job);
    Lowered lowered = lower(model, planned, scales, calibration, recipe.requests, job);
    if (lowered.declined.empty()) return lowered;
    for (const auto& [node, reason] : lowered.declined) {
      job.warn("layer ", in_quotes(model.graph.nodes[node].name), " stays f32: ", reason);
      recipe.requests.precisions[node] = Precision::f32;
    }
  }
}

}  // namespace lamina::core::quantizer
