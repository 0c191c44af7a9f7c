#include "core/quantize/improvement.hpp"

#include "core/quantize/bundles.hpp"
#include "core/quantize/channel_tables.hpp"
#include "core/quantize/equalisation.hpp"
#include "core/quantize/mixed.hpp"
#include "core/quantize/refinement.hpp"

namespace lamina::core::quantizer {
namespace {

constexpr int64_t judged_samples = 16;

// The guard: of all that it is offered, it keeps what is closest to f32 on the samples.
class Best {
 public:
  Best(Lowered first, const Judge& judge)
      : judge_(judge), lowered_(std::move(first)), error_(judge.error_of(lowered_.graph)) {}

  bool offer(Lowered trial) {
    const double error = judge_.error_of(trial.graph);
    if (!(error < error_)) return false;
    error_ = error;
    lowered_ = std::move(trial);
    return true;
  }
  const Lowered& lowered() const { return lowered_; }

 private:
  const Judge& judge_;
  Lowered lowered_;
  double error_;
};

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

// The steps that change a recipe.
void choose_scales(Recipe& recipe, const ChannelSets& sets, const Judge& judge, const Job& job) {
  recipe.range_rule = RangeRule::with_tails;
  Best best(follow(recipe, job), judge);
  const auto attempt = [&](Recipe trial) {
    if (best.offer(follow(trial, job))) recipe = std::move(trial);
  };
  attempt(with_least_error_ranges(recipe));
  if (sets.count > 0) attempt(equalised(recipe, sets, job));
  if (job.options.mixed) attempt(widen_where_it_pays(recipe, job));
}

// The steps that change the quantized graph.
Lowered polished(Recipe& recipe, const Judge& judge, const Job& job) {
  Best best(follow(recipe, job), judge);
  if (auto trial = with_channel_tables(best.lowered(), recipe, job)) best.offer(std::move(*trial));
  best.offer(refine(best.lowered(), *recipe.model, job));
  return best.lowered();
}

}  // namespace

Lowered improve(Recipe& recipe, const ChannelSets& sets, const Job& job) {
  const Judge judge(*recipe.model, job, judged_samples);
  choose_scales(recipe, sets, judge, job);
  return finish_with_bundles(recipe, job,
                             [&](Recipe& chosen) { return polished(chosen, judge, job); });
}

}  // namespace lamina::core::quantizer
