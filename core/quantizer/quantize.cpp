#include "core/quantizer/quantize.hpp"

#include <set>

#include "core/quantizer/calibration/scale_choice.hpp"
#include "core/quantizer/calibration/sequences.hpp"
#include "core/quantizer/calibration/wild_samples.hpp"
#include "core/quantizer/encodings/encodings.hpp"
#include "core/quantizer/equalization/smoothing.hpp"
#include "core/quantizer/evaluation/verdict.hpp"
#include "core/quantizer/precision/assignment.hpp"
#include "core/quantizer/precision/search.hpp"
#include "core/quantizer/precision/sensitivity.hpp"
#include "core/quantizer/weights/bias_correction.hpp"
#include "core/quantizer/weights/gptq.hpp"
#include "core/registry/builtin.hpp"

namespace lamina::core {
namespace {

using namespace quantizer;

void warn_of_unmet_requests(const Recipe& recipe, const QuantizeContext& context) {
  const Graph& graph = recipe.model->graph;
  const PrecisionAssignment assignment =
      assign_precisions(*recipe.model, *recipe.calibration, recipe.requests);
  const Requests asked = requests_of(graph, context.options);
  std::set<std::string> avoided_operators;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const TensorId output = node.outputs[0];
    if (output == no_tensor || graph[output].dtype != DType::f32) continue;
    const std::optional<Precision> wanted = asked.precisions[index];
    const Facts& facts = recipe.model->facts[index];
    if (!facts.misfit.empty() && wanted != Precision::f32) {
      context.warn("{} cannot be quantized, since {}", node.describe(), facts.misfit);
    } else if (wanted && !facts.rescales_channels &&
               wanted != assignment.choices[index].precision) {
      context.warn("{} cannot run in {}, so it runs in {}", node.describe(), *wanted,
                   assignment.choices[index].precision);
    } else if (!wanted && asked.precision != Precision::f32 && facts.takes_int8 &&
               recipe.requests.floors[index] != Precision::int8 &&
               assignment.choices[index].precision == Precision::f32 &&
               !is_builtin(context.registry.create(graph, node).plugin()) &&
               avoided_operators.insert(node.op()).second) {
      // The search works around an integer kernel that is wrong, but its author must hear of it.
      context.warn(
          "{} is left in f32, although plugin {} has an int8 kernel for it: `lamina plugin check` "
          "tells whether that kernel is right",
          node.describe(), in_quotes(node.binding.plugin));
    }
    if (recipe.requests.ranges[index] && QuantParams::pinned(graph[output])) {
      context.warn("{} keeps the scale that the model pins, not the override's range",
                   node.describe());
    } else if (recipe.requests.ranges[index] && assignment.written[output] == Precision::f32) {
      context.warn("{} writes f32, which needs no range, so the override's is not used",
                   node.describe());
    }
  }
  for (const Tensor& tensor : graph.tensors) {
    const std::optional<QuantParams> encoding = QuantParams::pinned(tensor);
    if (!context.options.symmetric_activations || !encoding || tensor.is_constant()) continue;
    if (encoding->zero_point == 0 ||
        (encoding->precision == Precision::int8 && encoding->zero_point == 128))
      continue;
    context.warn(
        "the target takes no zero points, but the model pins some, which are kept; the first is on "
        "{}",
        in_quotes(tensor.name));
    break;
  }
}

// A matrix that a layer with weights leaves in f32 without calling it precise is most likely a
// weight whose role was forgotten.
void warn_of_weights_without_role(const Lowered& lowered, const FloatModel& model,
                                  const QuantizeContext& context) {
  for (const auto& [index, place] : lowered.kernels) {
    const Roles& roles = model.facts[index].roles;
    const Node& node = lowered.graph.nodes[place];
    for (size_t i = 0; !roles.weights.empty() && i < model.graph.nodes[index].inputs.size(); ++i) {
      if (node.inputs[i] == no_tensor || roles.inputs[i].role != LAMINA_ROLE_OPAQUE) continue;
      const Tensor& input = lowered.graph[node.inputs[i]];
      const auto long_axes =
          std::count_if(input.shape.begin(), input.shape.end(), [](int64_t n) { return n > 1; });
      if (!input.is_constant() || input.dtype != DType::f32 || long_axes < 2) continue;
      context.warn("{} keeps the constant {} in f32, since its plugin gives input {} no role",
                   node.describe(), in_quotes(input.name), i);
    }
  }
}

// Tries GPTQ-style rounding. The recipe keeps rounding to nearest only if that is clearly better.
void fit_weights(Recipe& recipe, const Evaluator& evaluator, const QuantizeContext& context) {
  Recipe fitted = recipe;
  fitted.rounded =
      std::make_shared<const std::map<WeightsKey, RoundedWeights>>(round_weights(recipe, context));
  fitted.cache = std::make_shared<LoweringCache>();
  // Any change of the weights also changes how the activations happen to round. That alone moves
  // the damage by up to about 1 dB, which is this ratio.
  constexpr double chance = 1.26;
  if (!is_clearly_worse(evaluator.measure(lower(fitted, context)),
                        evaluator.measure(lower(recipe, context)), chance))
    recipe = std::move(fitted);
}

// Tries bias correction. The biases are fitted to the same samples that measure them, which
// flatters them, so they are kept only if both measures of the damage fall.
void correct_biases(Recipe& recipe, const Evaluator& evaluator, const QuantizeContext& context) {
  Recipe corrected = with_corrected_biases(recipe, evaluator.inputs(), context);
  const Damage with = evaluator.measure(lower(corrected, context)),
               without = evaluator.measure(lower(recipe, context));
  if (with.norm() < without.norm() && with.worst() < without.worst()) recipe = std::move(corrected);
}

}  // namespace

Quantized quantize(Graph graph, const Registry& registry, const Samples& samples,
                   const QuantizeOptions& options) {
  std::vector<std::string> problems = override_problems(graph, options.overrides);
  if (samples.count == 0 && !is_pinned(graph)) {
    problems.emplace_back("there are no calibration samples: give typical inputs with --calib");
  }
  if (!problems.empty()) throw Problems("the model cannot be quantized", std::move(problems));

  const Samples typical = without_wild_samples(graph, {registry, samples, options});
  const Samples with_state = with_recorded_state(graph, {registry, typical, options});
  const QuantizeContext context{registry, with_state, options, expose_states(graph)};
  graph = complete_encodings(prune(std::move(graph)), context);
  auto model = std::make_shared<const quantizer::FloatModel>(std::move(graph), registry);
  const bool tries_hard = options.effort == Effort::best && samples.count > 0;
  if (std::optional<Graph> smoothed = tries_hard ? with_smoothing(*model, context) : std::nullopt)
    model = std::make_shared<const quantizer::FloatModel>(std::move(*smoothed), registry);
  const ChannelSets sets =
      tries_hard ? find_channel_sets(*model, requests_of(model->graph, options), {}, registry)
                 : ChannelSets{};
  Recipe recipe = Recipe::of(model, context, sets.axes);
  for (const std::string& warning : recipe.calibration->warnings) context.warn("{}", warning);

  const bool searches =
      options.widening != Widening::none || options.bundles == Bundles::where_harmless;
  std::optional<Evaluator> evaluator;
  if (samples.count > 0 && (tries_hard || searches || options.gives_verdict))
    evaluator.emplace(*model, context);
  if (tries_hard) recipe = choose_scales(std::move(recipe), sets, *evaluator, context);
  recipe.requests.bundlings = wished_bundles(*recipe.model, context);
  if (tries_hard) {
    fit_weights(recipe, *evaluator, context);
    choose_range_rule(recipe, *evaluator, context);
  }
  if (evaluator && searches) choose_precisions(recipe, *evaluator, context);
  if (tries_hard) correct_biases(recipe, *evaluator, context);

  Lowered lowered = lower(recipe, context);
  warn_of_unmet_requests(recipe, context);
  warn_of_weights_without_role(lowered, *recipe.model, context);
  std::optional<Accuracy> accuracy;
  if (evaluator && options.gives_verdict && !(is_pinned(model->graph) && units_of(recipe).empty()))
    accuracy = assess(lowered, recipe, *evaluator, context);
  hide_states(lowered.graph, context.states);
  return {prune(std::move(lowered.graph)), std::move(accuracy)};
}

bool is_pinned(const Graph& graph) {
  return std::any_of(graph.tensors.begin(), graph.tensors.end(),
                     [](const Tensor& tensor) { return tensor.encoding && !tensor.is_constant(); });
}

}  // namespace lamina::core
