#include "core/quantize/improvement.hpp"

#include "core/quantize/bundles.hpp"
#include "core/quantize/equalisation.hpp"
#include "core/quantize/mixed.hpp"
#include "core/quantize/refinement.hpp"

namespace lamina::core::quantizer {
namespace {

constexpr int64_t judged_samples = 16;

Recipe equalised(Recipe recipe, const ChannelSets& sets, const Job& job) {
  recipe.model = std::make_shared<const Model>(equalise(*recipe.model, sets, *recipe.calibration),
                                               job.registry);
  recipe.calibration = std::make_shared<const Calibration>(calibrate(recipe.model->graph, job));
  return recipe;
}

Recipe with_least_error_ranges(Recipe recipe) {
  recipe.range_rule = RangeRule::least_error;
  return recipe;
}

}  // namespace

Lowered improve(Recipe& recipe, const ChannelSets& sets, const Job& job) {
  const Judge judge(*recipe.model, job, judged_samples);
  recipe.range_rule = RangeRule::with_tails;
  Lowered best = follow(recipe, job);
  double least = judge.error_of(best.graph);
  const auto keep_if_better = [&](Lowered trial) {
    const double error = judge.error_of(trial.graph);
    if (!(error < least)) return false;
    least = error;
    best = std::move(trial);
    return true;
  };
  const auto attempt = [&](Recipe trial) {
    if (keep_if_better(follow(trial, job))) recipe = std::move(trial);
  };

  attempt(with_least_error_ranges(recipe));
  if (sets.count > 0) attempt(equalised(recipe, sets, job));
  if (job.options.mixed) attempt(widen_where_it_pays(recipe, job));
  // Bundles buy time, not accuracy, so what follows is measured against them.
  if (Recipe bundled = with_bundles(recipe, job);
      bundled.requests.bundle_masks != recipe.requests.bundle_masks) {
    recipe = std::move(bundled);
    best = follow(recipe, job);
    least = judge.error_of(best.graph);
  }
  keep_if_better(refine(best, *recipe.model, job));
  return best;
}

}  // namespace lamina::core::quantizer
