#include "core/driver/compile.hpp"

#include "core/compiler/schedule/schedule.hpp"
#include "core/driver/exactness.hpp"
#include "core/driver/inputs.hpp"
#include "core/driver/output_formats.hpp"
#include "core/driver/pass_list.hpp"
#include "core/io/accuracy_text.hpp"

namespace lamina::core {
namespace {

void check_exact(const Graph& graph, const std::string& model) {
  std::vector<std::string> problems;
  for (const Node& node : graph.nodes) {
    if (node.binding.exact) continue;
    problems.push_back(fmt::format(
        "{}: the {} kernel of plugin {} is not bit-exact\n"
        "{}, end the graph before it with --output, or drop --require-exact",
        node.describe(), node.precision, in_quotes(node.binding.plugin),
        node.precision == Precision::f32 ? "quantize the layer" : "make that kernel exact"));
  }
  if (!problems.empty())
    throw Problems(model + " cannot be compiled with --require-exact", problems);
}

// Whether every layer is exact, and whether it fits the target's memories, shows only once the
// graph is quantized. Where either is in doubt, this runs the rest of the pipeline quickly on one
// sample, so that a refusal comes before the real calibration.
void rehearse(const Graph& folded, const CompileInputs& inputs, const CompileOptions& options,
              const Registry& registry) {
  const bool may_not_fit = !inputs.target.application_core && inputs.target.memories.size() > 1 &&
                           options.target != "host";
  if (!inputs.quantization || inputs.samples.count == 0) return;
  if (!options.require_exact && !may_not_fit) return;

  Samples one_sample = inputs.samples;
  one_sample.count = 1;
  QuantizeOptions quick = *inputs.quantization;
  quick.effort = Effort::fast;
  quick.widening = Widening::none;
  quick.gives_verdict = false;
  quick.bundles = Bundles::never;
  quick.progress = nullptr;
  quick.warn = nullptr;

  PassRunner passes(options, registry);
  Graph graph = quantize(folded, registry, one_sample, quick).graph;
  graph = passes.run_plugins(LAMINA_AFTER_QUANTIZATION, std::move(graph));
  graph = passes.run(fuse_pass, fuse, std::move(graph));
  graph = format_outputs(std::move(graph), options, registry);
  if (options.require_exact) check_exact(graph, options.model);
  schedule(std::move(graph), registry, inputs.target);
}

}  // namespace

Artifact compile(const CompileOptions& options, const Registry& registry,
                 const Feedback& feedback) {
  // Import and resolve.
  PassRunner passes(options, registry, feedback);
  CompileInputs inputs = prepare_inputs(options, registry, feedback, &passes);

  // Fold into weights, and let the plugins edit the f32 graph.
  Graph graph = passes.run(fold_pass, fold_into_weights, std::move(inputs.graph));
  graph = passes.run_plugins(LAMINA_BEFORE_QUANTIZATION, std::move(graph), inputs.samples);

  // Quantize, and let the plugins edit the result.
  rehearse(graph, inputs, options, registry);
  Quantized quantized = inputs.quantization ? quantize(std::move(graph), registry, inputs.samples,
                                                       *inputs.quantization)
                                            : Quantized{std::move(graph)};
  passes.dump(quantize_pass, quantized.graph);
  graph = passes.run_plugins(LAMINA_AFTER_QUANTIZATION, std::move(quantized.graph), inputs.samples,
                             &quantized.accuracy);

  // Fuse, attach a detector's decoder, and give the outputs the formats that were asked for.
  graph = passes.run(fuse_pass, fuse, std::move(graph));
  graph = finish_task(std::move(graph), inputs.task, registry, quantized.accuracy);
  graph = format_outputs(std::move(graph), options, registry);
  graph = withdraw_false_exactness(std::move(graph), registry, feedback.warn);
  if (options.require_exact) check_exact(graph, options.model);

  // Schedule.
  std::vector<std::string> warnings;
  Artifact artifact = schedule(std::move(graph), registry, inputs.target, &warnings);
  artifact.accuracy = std::move(quantized.accuracy);
  inputs.task.notes.write(artifact.metadata);

  for (const std::string& warning : warnings) feedback.warn(warning);
  if (artifact.accuracy && artifact.accuracy->verdict != Accuracy::Verdict::good)
    feedback.warn(complaint(*artifact.accuracy));
  return artifact;
}

}  // namespace lamina::core
