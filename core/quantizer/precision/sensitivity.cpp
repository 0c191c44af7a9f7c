#include "core/quantizer/precision/sensitivity.hpp"

#include <numeric>

#include "core/quantizer/lowering/tables.hpp"

namespace lamina::core::quantizer {
namespace {

// The multiply-accumulates that a round of probes may take: about half a minute of one core.
constexpr double usual_work = 8e11;
constexpr int64_t fewest_samples = 2, most_probe_samples = 64;
constexpr int64_t most_probe_steps = 512;  // The same for a model with state.
constexpr int64_t most_held_bytes = int64_t{512} << 20;

// Each unit costs a run of the model and several lowerings of it.
int64_t most_units(const FloatModel& model) {
  constexpr double most_nodes_lowered = 2e5;
  const double affordable =
      std::min(usual_work / model.work(), most_nodes_lowered / std::ssize(model.facts));
  return static_cast<int64_t>(std::clamp<double>(affordable, 32, 320));
}

// Joins runs of `length` units of one kind.
std::vector<Unit> joined_in_runs(const std::vector<Unit>& units, int64_t length) {
  std::vector<Unit> runs;
  // For each kind of unit: the index of its current run, and how many units of the kind were seen.
  std::map<std::tuple<Precision, bool, bool>, std::pair<size_t, int64_t>> open;
  for (const Unit& unit : units) {
    auto& [run, count] = open[{unit.precision, unit.is_product, unit.is_fixed}];
    if (count++ % length == 0) {
      run = runs.size();
      runs.push_back(unit);
    } else {
      runs[run].has_range |= unit.has_range;
      runs[run].nodes.insert(runs[run].nodes.end(), unit.nodes.begin(), unit.nodes.end());
      std::sort(runs[run].nodes.begin(), runs[run].nodes.end());
    }
  }
  return runs;
}

// Returns the recipe that probes start from, with every layer in f32. The model's encodings of
// activations are dropped too, since their rounding is not the error of any layer.
Recipe all_in_f32(Recipe recipe) {
  if (is_pinned(recipe.model->graph)) {
    FloatModel model = *recipe.model;
    for (Tensor& tensor : model.graph.tensors) {
      if (!tensor.is_constant()) tensor.encoding.reset();
    }
    recipe.model = std::make_shared<const FloatModel>(std::move(model));
    recipe.cache = std::make_shared<LoweringCache>();
  }
  const PrecisionAssignment assignment =
      assign_precisions(*recipe.model, *recipe.calibration, recipe.requests);
  Requests& requests = recipe.requests;
  requests.precision = Precision::int8;
  for (size_t index = 0; index < assignment.choices.size(); ++index) {
    requests.precisions[index].reset();
    requests.floors[index] = assignment.choices[index].follows ? Precision::int8 : Precision::f32;
  }
  return recipe;
}

Recipe recipe_for(const Probe& probe, Recipe recipe) {
  Requests& requests = recipe.requests;
  for (const int node : probe.nodes) {
    requests.precisions[node] = probe.precision;
    requests.floors[node] = Precision::int8;
    if (!probe.has_bundles) requests.bundlings[node] = Bundling::none;
  }
  if (probe.rounds_result) requests.never_widened = probe.nodes.back();
  return recipe;
}

// By node: whether the user gave a range to its result, directly or through layers that follow it.
std::vector<bool> writers_of_given_ranges(const Recipe& recipe,
                                          const PrecisionAssignment& assignment) {
  const FloatModel& model = *recipe.model;
  std::vector<bool> found(assignment.choices.size());
  for (int index = static_cast<int>(found.size()) - 1; index >= 0; --index) {
    if (recipe.requests.ranges[index]) found[index] = true;
    if (!found[index] || !assignment.choices[index].follows) continue;
    for_each_variable(model.graph, model.graph.nodes[index].inputs, [&](TensorId id) {
      if (const int producer = model.links.producer[id]; producer != no_node)
        found[producer] = true;
    });
  }
  return found;
}

int first_changed_node(const Recipe& recipe) {
  const std::vector<PrecisionAssignment::Choice> choices =
      assign_precisions(*recipe.model, *recipe.calibration, recipe.requests).choices;
  const auto is_changed = [](const PrecisionAssignment::Choice& choice) {
    return choice.precision != Precision::f32;
  };
  return static_cast<int>(std::find_if(choices.begin(), choices.end(), is_changed) -
                          choices.begin());
}

}  // namespace

std::vector<Unit> units_of(const Recipe& recipe) {
  const FloatModel& model = *recipe.model;
  const PrecisionAssignment assignment =
      assign_precisions(model, *recipe.calibration, recipe.requests);
  std::vector<Unit> units;
  std::vector<bool> is_taken(assignment.choices.size());
  const std::vector<bool> has_range = writers_of_given_ranges(recipe, assignment);
  for (int index = 0; index < std::ssize(assignment.choices); ++index) {
    const PrecisionAssignment::Choice& choice = assignment.choices[index];
    const Node& node = model.graph.nodes[index];
    const bool is_table = choice.mode == PrecisionAssignment::Mode::table;
    bool is_pinned = false;
    for_each_variable(model.graph, node.outputs, [&](TensorId id) {
      is_pinned |= QuantParams::pinned(model.graph[id]).has_value();
    });
    // Where views cut a concatenation into parts again, each reader's probe gives its part a scale
    // of its own. So the error of the scale that the parts share needs a probe too.
    const bool has_own_error =
        !choice.follows ||
        (model.facts[index].is_concatenation() &&
         choice.mode == PrecisionAssignment::Mode::kernel && model.is_taken_apart[node.outputs[0]]);
    // A smoothing node rounds only for the products that read it, and they answer for that.
    if (!has_own_error || is_pinned || model.is_smoothing(index) ||
        (is_table ? assignment.is_inside_table[node.outputs[0]]
                  : choice.mode != PrecisionAssignment::Mode::kernel)) {
      continue;
    }
    Unit unit{is_table ? table_nodes(model, assignment, index) : std::vector{index},
              choice.precision, model.facts[index].is_product};
    // Two tables of one root may begin with the same nodes, which the first of them answers for.
    std::erase_if(unit.nodes, [&](int part) { return is_taken[part]; });
    for (const int part : unit.nodes) {
      is_taken[part] = true;
      unit.is_fixed |= recipe.requests.precisions[part].has_value();
      unit.has_range |= has_range[part];
    }
    units.push_back(std::move(unit));
  }
  return joined_in_runs(units,
                        std::max<int64_t>(ceil_div(std::ssize(units), most_units(model)), 1));
}

std::vector<Damage> run_probes(const std::vector<Probe>& probes, const Recipe& recipe,
                               const Evaluator& evaluator, const QuantizeContext& context,
                               double effort) {
  if (probes.empty()) return {};
  const Recipe base = all_in_f32(recipe);
  const FloatModel& model = *base.model;
  std::vector<double> work_from(model.facts.size() + 1);
  for (int index = static_cast<int>(model.facts.size()) - 1; index >= 0; --index)
    work_from[index] = work_from[index + 1] + model.facts[index].work;

  // The probes run in the order of their first changed nodes, so that the unchanged f32 nodes
  // before those run only once. With state, those nodes see the changed ones' errors too.
  std::vector<std::pair<int, size_t>> order;
  double work = 1;
  for (const Probe& probe : probes) {
    order.emplace_back(context.states > 0 ? 0 : first_changed_node(recipe_for(probe, base)),
                       order.size());
    work += work_from[order.back().first];
  }
  std::sort(order.begin(), order.end());

  const int64_t fit_in_memory = most_held_bytes / Stepper::peak_bytes(model.graph);
  const double affordable =
      std::min(effort * usual_work / work, static_cast<double>(fit_in_memory));
  const double most = context.states > 0 ? most_probe_steps : most_probe_samples;
  const auto samples =
      std::min(static_cast<int64_t>(std::clamp<double>(affordable, fewest_samples, effort * most)),
               std::ssize(evaluator.inputs()));
  const Interpreter f32_layers(model.graph, context.registry, Interpreter::Kernels::tuned);
  Stepper head(model.graph, std::span(evaluator.inputs()).first(samples), context);
  std::vector<Damage> damages(probes.size());
  int64_t done = 0;
  for (const auto& [first, index] : order) {
    context.show("measuring layers' errors", done++, std::ssize(order));
    head.run_up_to(first);
    Recipe probed = recipe_for(probes[index], base);
    damages[index] = evaluator.measure(lower(probed, context), head, f32_layers);
  }
  context.show("measuring layers' errors", done, done);
  return damages;
}

}  // namespace lamina::core::quantizer
