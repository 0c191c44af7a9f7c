#include "core/quantizer/precision/search.hpp"

#include <cmath>
#include <set>

#include "core/compiler/passes/passes.hpp"
#include "core/quantizer/precision/sensitivity.hpp"

namespace lamina::core::quantizer {
namespace {

enum Rung { bundled, paired, in_int8, in_int16, in_f32, rung_count };

// The share of the noise of whole bundles that remains with bundles of two, and the share of the
// noise of int8 that remains with int16. The built-in layers' int16 weights have 11 to 13 bits.
constexpr double noise_left_by_pairs = 0.4, noise_left_by_int16 = 1e-3;
// A layer's time with AVX2, relative to its time with bundles of four. See docs/kernels.md.
constexpr double slowdown_of_pairs = 1.15, slowdown_without_bundles = 1.55;
// The exponent of the penalty for size: doubling the bytes of constants counts as 7% more latency.
constexpr double weight_of_size = 0.1;
// A kernel that is not exact counts as this many times the latency, so it is the last resort.
constexpr double inexact_penalty = 4;
constexpr int most_measurements = 7;

// What one search may change, and when it has done enough.
struct Goal {
  bool widens_products = false, widens_others = false, drops_bundles = false;
  Rung top = in_f32;
  // The search aims for this damage. If the widest variant's damage times `slack` is greater, it
  // aims for that instead.
  double damage = 1, slack = 1.5;
  double price = 0;  // See price_of_damage.
  double max_slowdown = INFINITY;
  double effort = 1;  // See run_probes().
};

class Search {
 public:
  Search(const Recipe& recipe, const Goal& goal, const Evaluator& evaluator,
         const QuantizeContext& context)
      : start_(recipe),
        goal_(goal),
        evaluator_(evaluator),
        context_(context),
        units_(units_of(recipe)) {
    Variant first;
    for (const Unit& unit : units_) {
      const bool has_bundles = std::any_of(unit.nodes.begin(), unit.nodes.end(), [&](int node) {
        return recipe.requests.bundlings[node] != Bundling::none;
      });
      first.rungs.push_back(unit.precision == Precision::int16 ? in_int16
                            : has_bundles                      ? bundled
                                                               : in_int8);
    }
    path_.push_back(std::move(first));
  }

  Recipe run() {
    target_ = goal_.damage;
    const double at_first = measure(0);
    // Where little damage is left, no gain would be worth the time that probes take.
    constexpr double least_gain = 0.03;
    if (at_first <= target_ && goal_.price * at_first < least_gain) return start_;
    const Rungs widest = widest_rungs();
    if (widest == path_[0].rungs) return start_;
    Recipe widest_recipe = recipe_of(widest);
    target_ =
        std::max(target_, goal_.slack * evaluator_.measure(lower(widest_recipe, context_)).worst());
    if (at_first <= target_ && target_ > goal_.damage) return start_;

    probe();
    is_exact_ = is_exact(lowered(path_[0].rungs));
    path_[0].latency = latency(path_[0].rungs);
    path_[0].predicted = predicted(path_[0].rungs).worst();
    for (int round = 0; round < most_measurements; ++round) {
      extend_path();
      const size_t best = best_variant(false);
      if (path_[best].measured) break;
      measure(best);
    }
    const size_t best = best_variant(true);
    if (*path_[best].measured <= target_ || std::isfinite(goal_.max_slowdown))
      return recipe_of(path_[best].rungs);
    // The target was not met, so the probes missed some of the damage. Try every move that they
    // found useful, and only then fall back on the widest variant.
    while (take_best_move()) {
    }
    return measure(path_.size() - 1) <= target_ ? recipe_of(path_.back().rungs) : widest_recipe;
  }

 private:
  using Rungs = std::vector<Rung>;  // By unit.
  struct Variant {
    Rungs rungs;
    double latency = 0, predicted = 0;
    std::optional<double> measured;
  };

  bool may_reach(size_t index, Rung rung) const {
    const Unit& unit = units_[index];
    if (rung <= in_int8) return goal_.drops_bundles;
    if (rung == in_f32 && unit.has_range) return false;
    return rung <= goal_.top && !unit.is_fixed &&
           (unit.is_product ? goal_.widens_products : goal_.widens_others) &&
           (rung != in_f32 || !context_.options.require_exact ||
            std::all_of(unit.nodes.begin(), unit.nodes.end(),
                        [&](int node) { return start_.model->graph.nodes[node].binding.exact; }));
  }

  Rungs widest_rungs() const {
    Rungs rungs = path_[0].rungs;
    for (size_t unit = 0; unit < units_.size(); ++unit) {
      for (int rung = rungs[unit] + 1; rung < rung_count; ++rung) {
        if (may_reach(unit, Rung(rung))) rungs[unit] = Rung(rung);
      }
    }
    return rungs;
  }

  Recipe recipe_of(const Rungs& rungs) const {
    Recipe recipe = start_;
    for (size_t unit = 0; unit < units_.size(); ++unit) {
      if (rungs[unit] == path_[0].rungs[unit]) continue;
      for (const int node : units_[unit].nodes) {
        Bundling& bundling = recipe.requests.bundlings[node];
        bundling = std::min(bundling, rungs[unit] == paired ? Bundling::pairs : Bundling::none);
        if (rungs[unit] < in_int16) continue;
        Precision& floor = recipe.requests.floors[node];
        floor = wider(floor, rungs[unit] == in_int16 ? Precision::int16 : Precision::f32);
      }
    }
    return recipe;
  }

  Lowered lowered(const Rungs& rungs) const {
    Recipe recipe = recipe_of(rungs);
    return lower(recipe, context_);
  }

  static bool is_exact(const Lowered& variant) {
    const std::vector<Node>& nodes = variant.graph.nodes;
    return std::all_of(nodes.begin(), nodes.end(),
                       [](const Node& node) { return node.binding.exact; });
  }

  // The fused graph's latency on the target, with the penalties for size and for inexact kernels.
  double latency(const Rungs& rungs) const {
    const Lowered variant = lowered(rungs);
    // The cost model assumes that each layer has the bundles that its plugin asks for.
    std::unordered_map<std::string_view, double> slowdowns;
    for (const auto& [node, setting] : variant.weighted) {
      const Graph& graph = start_.model->graph;
      const uint32_t wished = bundle_mask_of(graph[graph.nodes[node].inputs[setting.role.input]],
                                             setting.role, start_.requests.bundlings[node]);
      if (setting.dtype() != DType::i8 || setting.bundle_mask == wished) continue;
      slowdowns[graph.nodes[node].name] =
          setting.bundle_mask != 0 ? slowdown_of_pairs : slowdown_without_bundles;
    }
    const Graph fused = fuse(prune(variant.graph), context_.registry);
    const std::vector<double> each = context_.options.latency(fused);
    double total = 1e-12, bytes = 1;
    for (size_t i = 0; i < each.size(); ++i) {
      const auto found = slowdowns.find(fused.nodes[i].name);
      total += each[i] * (found == slowdowns.end() ? 1 : found->second);
    }
    for (const Tensor& tensor : fused.tensors)
      bytes += tensor.is_constant() ? static_cast<double>(tensor.bytes()) : 0;
    return total * std::pow(bytes, weight_of_size) *
           (is_exact_ && !is_exact(variant) ? inexact_penalty : 1);
  }

  double measure(size_t index) {
    Variant& variant = path_[index];
    if (!variant.measured) {
      variant.measured = evaluator_.measure(lowered(variant.rungs)).worst();
    }
    return *variant.measured;
  }

  // Fills `damages_`. The damage with bundles of two and in int16 is estimated from that in int8. A
  // unit is probed in int16 only if it does much damage in int8 and may go on to f32.
  void probe() {
    damages_.resize(units_.size());
    const auto run_round = [&](const std::vector<std::pair<size_t, Rung>>& wanted) {
      std::vector<Probe> probes;
      for (const auto& [unit, rung] : wanted)
        probes.push_back({units_[unit].nodes, rung == in_int16 ? Precision::int16 : Precision::int8,
                          rung == bundled});
      // The same samples serve both rounds, so that the difference of two probes is not chance.
      const std::vector<Damage> found =
          run_probes(probes, start_, evaluator_, context_, goal_.effort);
      for (size_t i = 0; i < wanted.size(); ++i)
        damages_[wanted[i].first][wanted[i].second] = found[i];
    };
    const Rungs &first = path_[0].rungs, widest = widest_rungs();
    std::vector<std::pair<size_t, Rung>> wanted;
    for (size_t unit = 0; unit < units_.size(); ++unit) {
      if (widest[unit] == first[unit]) continue;
      wanted.emplace_back(unit, first[unit]);
      if (first[unit] == bundled) wanted.emplace_back(unit, in_int8);
    }
    run_round(wanted);
    wanted.clear();
    for (size_t unit = 0; unit < units_.size(); ++unit) {
      auto& damage = damages_[unit];
      damage[paired].add(damage[bundled], noise_left_by_pairs);
      damage[paired].add(damage[in_int8], 1 - noise_left_by_pairs);
      damage[in_int16].add(damage[in_int8], noise_left_by_int16);
      if (widest[unit] == in_f32 && damage[in_int8].worst() > 2 * target_)
        wanted.emplace_back(unit, in_int16);
    }
    run_round(wanted);
  }

  Damage predicted(const Rungs& rungs) const {
    Damage sum;
    for (size_t unit = 0; unit < units_.size(); ++unit) sum.add(damages_[unit][rungs[unit]]);
    return sum;
  }

  // Returns a variant's damage as measured, or else as predicted and corrected by the nearest
  // measured variant. The path's first variant is used for that only if no other is measured, since
  // its damage may be too great to extrapolate from.
  double estimate(size_t index) const {
    const Variant& variant = path_[index];
    if (variant.measured) return *variant.measured;
    size_t nearest = 0;
    for (size_t other = 1; other < path_.size(); ++other) {
      const auto distance = [&](size_t to) { return std::max(to, index) - std::min(to, index); };
      if (path_[other].measured && (nearest == 0 || distance(other) < distance(nearest)))
        nearest = other;
    }
    const Variant& known = path_[nearest];
    // Where the probes overstated the measured damage, they are assumed to overstate it by the same
    // ratio throughout. Where they understated it, the ratio is kept if products may be widened.
    // Otherwise the damage that they missed is assumed to stay.
    if (*known.measured < known.predicted)
      return variant.predicted * (nearest == 0 ? 1 : *known.measured / known.predicted);
    const bool scales = goal_.widens_products && known.predicted > 0;
    return scales ? variant.predicted * *known.measured / known.predicted
                  : variant.predicted + *known.measured - known.predicted;
  }

  size_t best_variant(bool only_measured) const {
    const auto score = [&](size_t index) {
      const double damage = estimate(index);
      const double excess = std::max(damage - target_, 0.0);
      return std::pair(excess, std::log(path_[index].latency) + goal_.price * damage);
    };
    size_t best = 0;
    for (size_t index = 1; index < path_.size(); ++index) {
      if ((!only_measured || path_[index].measured) && score(index) < score(best)) best = index;
    }
    return best;
  }

  // Takes moves until the estimated damage is well below the target.
  void extend_path() {
    const double enough = (goal_.price > 0 ? 0.2 : 0.8) * target_;
    while (estimate(path_.size() - 1) > enough && take_best_move()) {
    }
  }

  // Returns the latency that a move adds to the path's last variant. It is costly to find, since
  // the whole graph is lowered and fused, so it is cached.
  double cost_of(size_t unit, Rung rung) {
    const auto [known, is_new] = costs_.try_emplace({unit, rung});
    if (is_new) {
      Rungs rungs = path_.back().rungs;
      rungs[unit] = rung;
      known->second = latency(rungs) - path_.back().latency;
    }
    return known->second;
  }

  // Forgets the cached costs of a unit that moved and of its neighbours, since the conversions
  // between them have changed.
  void forget_costs_around(size_t changed) {
    const FloatModel& model = *start_.model;
    std::vector<int> unit_of(model.graph.nodes.size(), -1);
    for (size_t unit = 0; unit < units_.size(); ++unit) {
      for (const int node : units_[unit].nodes) unit_of[node] = static_cast<int>(unit);
    }
    std::vector<int> open = units_[changed].nodes;
    std::set<int> seen(open.begin(), open.end()), around{static_cast<int>(changed)};
    const auto visit = [&](int node) {
      if (node == no_node || !seen.insert(node).second) return;
      if (unit_of[node] >= 0)
        around.insert(unit_of[node]);
      else if (model.facts[node].only_moves() || model.facts[node].traits.has(LAMINA_TRAIT_CLAMP))
        open.push_back(node);
    };
    while (!open.empty()) {
      const Node& node = model.graph.nodes[open.back()];
      open.pop_back();
      for_each_variable(model.graph, node.inputs,
                        [&](TensorId id) { visit(model.links.producer[id]); });
      for_each_variable(model.graph, node.outputs, [&](TensorId id) {
        for (const int reader : model.links.readers[id]) visit(reader);
      });
    }
    std::erase_if(costs_, [&](const auto& cost) {
      return around.contains(static_cast<int>(cost.first.first));
    });
  }

  // Appends the variant that removes the most damage for its time, or returns false if none does.
  bool take_best_move() {
    // Every move counts as costing at least this share of the latency, and must remove at least
    // this share of the damage. The latter is a thousand times less where f32 is ruled out.
    constexpr double least_cost = 1e-3, least_gain = 1e-3;
    const Variant last = path_.back();
    const Damage now = predicted(last.rungs);
    const double allowed = goal_.max_slowdown * path_[0].latency,
                 free = least_cost * path_[0].latency;

    std::vector<std::tuple<double, size_t, Rung>> moves;
    for (size_t unit = 0; unit < units_.size(); ++unit) {
      for (int rung = last.rungs[unit] + 1; rung < rung_count; ++rung) {
        if (!may_reach(unit, Rung(rung))) continue;
        Damage after = now;
        after.add(damages_[unit][last.rungs[unit]], -1);
        after.add(damages_[unit][rung]);
        // f32 is for what int16 cannot hold, and not for the last thousandth of a unit's noise.
        if (rung == in_f32 && last.rungs[unit] != in_int16 && may_reach(unit, in_int16) &&
            damages_[unit][in_int16].norm() < 0.05 * target_)
          continue;
        const double gain = now.norm() - after.norm();
        if (gain > least_gain * (goal_.top == in_f32 ? now.norm() : 1e-3 * now.norm()))
          moves.emplace_back(gain, unit, Rung(rung));
      }
    }
    std::sort(moves.rbegin(), moves.rend());
    while (true) {
      std::optional<std::pair<size_t, Rung>> best;
      double best_rate = 0;
      for (const auto& [gain, unit, rung] : moves) {
        if (gain / free <= best_rate) break;
        const double cost = cost_of(unit, rung), rate = gain / std::max(cost, free);
        if (rate > best_rate && last.latency + cost <= allowed)
          best = {unit, rung}, best_rate = rate;
      }
      if (!best) return false;
      Variant next{last.rungs};
      next.rungs[best->first] = best->second;
      next.latency = latency(next.rungs);
      // A cost that was found some moves ago may have grown since.
      const bool was_stale =
          next.latency - last.latency > costs_[*best] + free || next.latency > allowed;
      costs_[*best] = next.latency - last.latency;
      if (was_stale) continue;
      next.predicted = predicted(next.rungs).worst();
      path_.push_back(std::move(next));
      forget_costs_around(best->first);
      return true;
    }
  }

  const Recipe& start_;
  const Goal& goal_;
  const Evaluator& evaluator_;
  const QuantizeContext& context_;
  std::vector<Unit> units_;
  std::vector<std::array<Damage, rung_count>> damages_;  // By unit and rung.
  std::map<std::pair<size_t, Rung>, double> costs_;
  std::vector<Variant> path_;
  double target_ = 0;
  bool is_exact_ = false;
};

// Bundles may cost 1 dB, or else leave the damage this far below what is tolerated.
Goal harmless_bundles(Effort effort) {
  return {.drops_bundles = true,
          .damage = effort == Effort::best ? 0.03 : 0.3,
          .slack = 1.26,
          .effort = effort == Effort::best ? 0.5 : 0.1};
}

}  // namespace

std::vector<Bundling> wished_bundles(const FloatModel& model, const QuantizeContext& context) {
  std::vector bundlings(model.facts.size(), Bundling::none);
  if (context.options.bundles == Bundles::never || context.samples.count == 0) return bundlings;
  for (size_t index = 0; index < bundlings.size(); ++index) {
    const Facts& facts = model.facts[index];
    if (!facts.takes_int8 && !facts.takes_int16) continue;
    // The layer need not be linear: rounding in bundles looks only at the weights.
    for (const Roles::Weight& weight : facts.roles.weights) {
      const Tensor& values = model.graph[model.graph.nodes[index].inputs[weight.role.input]];
      if (bundle_mask_of(values, weight.role, Bundling::whole) != 0)
        bundlings[index] = Bundling::whole;
    }
  }
  return bundlings;
}

void choose_precisions(Recipe& recipe, const Evaluator& evaluator, const QuantizeContext& context) {
  const QuantizeOptions& options = context.options;
  const bool may_drop_bundles = options.bundles == Bundles::where_harmless;
  const double max_slowdown = options.max_slowdown.value_or(INFINITY);
  const auto search = [&](const Goal& goal) {
    recipe = Search(recipe, goal, evaluator, context).run();
  };
  const Requests before = recipe.requests;
  switch (options.widening) {
    case Widening::as_needed:
      search({.widens_products = true,
              .widens_others = true,
              .drops_bundles = may_drop_bundles,
              .price = price_of_damage,
              .max_slowdown = max_slowdown,
              .effort = options.effort == Effort::best ? 1 : 0.25});
      break;
    case Widening::as_allowed:
      search({.widens_products = true,
              .widens_others = true,
              .drops_bundles = may_drop_bundles,
              .top = in_int16,
              .damage = 0,
              .slack = 0,
              .max_slowdown = max_slowdown});
      break;
    case Widening::between_products:
      // Bundles are left out meanwhile, so that no layer is widened to make up for them.
      if (may_drop_bundles) std::ranges::fill(recipe.requests.bundlings, Bundling::none);
      search({.widens_others = true, .slack = 1.26, .effort = 0.5});
      recipe.requests.bundlings = before.bundlings;
      [[fallthrough]];
    case Widening::none:
      if (may_drop_bundles) search(harmless_bundles(options.effort));
  }
  if (options.max_slowdown && recipe.requests.floors == before.floors &&
      recipe.requests.bundlings == before.bundlings &&
      (options.widening == Widening::as_allowed ||
       evaluator.measure(lower(recipe, context)).worst() > 1)) {
    context.warn(
        "--max-slowdown {:g} buys nothing: no layer that would gain can be widened within it",
        max_slowdown);
  }
}

}  // namespace lamina::core::quantizer
