#include "core/driver/inputs.hpp"

#include <algorithm>
#include <memory>
#include <set>

#include "core/base/files.hpp"
#include "core/base/paths.hpp"
#include "core/base/words.hpp"
#include "core/compiler/schedule/schedule.hpp"
#include "core/driver/batch.hpp"
#include "core/driver/boundary.hpp"
#include "core/driver/output_formats.hpp"
#include "core/driver/pass_list.hpp"
#include "core/io/npz.hpp"
#include "core/io/tensors.hpp"

namespace lamina::core {
namespace {

constexpr int64_t default_random_samples = 16;
constexpr double default_mixed_slowdown = 1.2;

bool has_samples(const CompileOptions& options) {
  return !options.calibration.empty() || options.samples.count > 0 || options.random_calibration;
}

// The precision of the layers that no override names, or none if nothing is to be quantized.
std::optional<Precision> base_precision(const CompileOptions& options, bool came_quantized) {
  const Precision precision = options.precision.value_or(
      has_samples(options) || came_quantized ? Precision::int8 : Precision::f32);
  const auto is_integer = [](const LayerOverride& layers) {
    return layers.precision.value_or(Precision::f32) != Precision::f32;
  };
  if (precision == Precision::f32 &&
      std::none_of(options.overrides.begin(), options.overrides.end(), is_integer)) {
    return {};
  }
  return precision;
}

Samples random_samples(const Graph& graph, int64_t count) {
  const auto read = [inputs = input_specs(graph)](int64_t index) {
    std::vector<Array> arrays;
    for (const InputSpec& input : inputs) {
      arrays.push_back(
          random_values(input.dtype, input.shape, index * inputs.size() + arrays.size()));
    }
    return arrays;
  };
  return {count, read, [](int64_t index) { return fmt::format("random sample {}", index); }};
}

Samples open_samples(const OpenedModel& model, const CompileOptions& options,
                     const Feedback& feedback) {
  if (options.samples.count > 0) return options.samples;
  if (options.calibration.empty()) {
    if (options.random_calibration || options.import.random_weights) {
      feedback.warn(
          "calibrating with random values: the artifact serves for planning, not for accuracy");
      const int64_t count = options.calibration_count;
      return random_samples(model.graph, count > 0 ? count : default_random_samples);
    }
    check(model.came_quantized,
          "quantizing needs samples of the input: give --calib PATH, with a few dozen typical "
          "images or tensors");
    return {};
  }
  const auto set =
      std::make_shared<SampleSet>(input_specs(model.graph), options.calibration, feedback);
  if (options.calibration_count > 0) set->keep_first(options.calibration_count);
  set->check_against_preprocessing();
  set->warn_of_assumed_sequence(model.graph);
  return {set->size(), [set](int64_t index) { return set->read(index); },
          [set](int64_t index) { return set->name(index); },
          [set](int64_t index) { return set->sequence(index); }};
}

// Checks only that the calibration data exist. No more can be checked while the inputs' shapes are
// unknown.
void check_presence(const std::vector<Source>& sources, std::vector<std::string>& problems) {
  for (const Source& source : sources) {
    if (source.values || is_folder(source.path)) continue;
    collect(problems, "--calib: ", [&] {
      const std::string archive = NpzPath::parse(source.path).file;
      const InputFile opened(archive.empty() ? source.path : archive);
    });
  }
}

QuantizeOptions quantize_options(Precision precision, const CompileOptions& options,
                                 const Registry& registry, const Target& target,
                                 const Feedback& feedback) {
  QuantizeOptions result;
  result.precision = precision;
  result.effort =
      options.import.random_weights || options.random_calibration ? Effort::fast : options.effort;
  result.symmetric_activations = target.symmetric_activations;
  result.bundles = options.bundles == Bundles::where_harmless && !target.weight_bundles
                       ? Bundles::never
                       : options.bundles;
  result.overrides = options.overrides;
  result.threads = options.threads;
  result.progress = feedback.progress;
  // The quantizer lowers many variants of the model, and each may meet the same obstacle.
  result.warn = [warn = feedback.warn,
                 said = std::make_shared<std::set<std::string>>()](const std::string& warning) {
    if (said->insert(warning).second) warn(warning);
  };
  result.require_exact = options.require_exact;
  result.latency = [&registry, target](const Graph& graph) {
    return estimate_node_latencies(graph, registry, target);
  };
  // Random weights or samples say nothing about accuracy, so there is no verdict and no layer is
  // widened.
  if (options.import.random_weights || options.random_calibration) return result;
  result.gives_verdict = true;
  if (options.mixed) {
    result.widening = Widening::as_allowed;
    result.max_slowdown = options.max_slowdown.value_or(default_mixed_slowdown);
  } else if (!options.precision) {
    result.widening = Widening::as_needed;
    result.max_slowdown = options.max_slowdown;
  } else if (precision == Precision::int8 && result.effort == Effort::best) {
    result.widening = Widening::between_products;
  }
  return result;
}

OpenedModel edit_and_resolve(Graph graph, const CompileOptions& options, const Registry& registry) {
  std::vector<std::string> problems;
  graph = cut_graph(std::move(graph), options, problems);
  graph = fix_inputs(std::move(graph), options, problems);
  Task task;
  graph = find_detector(std::move(graph), options, registry, task, problems);
  graph = import_encodings(std::move(graph));
  const bool came_quantized = is_pinned(graph);
  graph = attach_states(std::move(graph), options, problems);
  graph = attach_preprocessing(std::move(graph), options, problems);
  if (!base_precision(options, came_quantized)) {
    for (Tensor& tensor : graph.tensors) tensor.encoding.reset();
  }
  for (std::string& problem : disabling_problems(options.disabled_passes, registry))
    problems.push_back(std::move(problem));
  Graph imported = options.dump_graphs.empty() ? Graph() : graph;
  OpenedModel model{try_resolve(std::move(graph), registry, options.model, options.disabled_passes),
                    came_quantized, std::move(imported)};
  model.task = std::move(task);
  if (model.problems.empty()) {
    collect(problems,
            "--argmax: ", [&] { pick_best_classes(model.graph, options, registry, model.task); });
  }
  model.problems.insert(model.problems.begin(), problems.begin(), problems.end());
  return model;
}

}  // namespace

OpenedModel open_model(const CompileOptions& options, const Registry& registry) {
  Graph graph = options.model_bytes
                    ? import_model(options.model_bytes, options.model, options.import)
                    : import_model(options.model, options.import);
  const std::optional<CompileOptions> own_batch = with_own_batch(graph, options);
  if (!own_batch) return edit_and_resolve(std::move(graph), options, registry);

  OpenedModel model = edit_and_resolve(graph, options, registry);
  if (!model.problems.empty()) return model;
  const OpenedModel own = edit_and_resolve(std::move(graph), *own_batch, registry);
  const std::string fault =
      own.problems.empty() ? built_in_batch(own.graph, model.graph, registry) : "";
  if (!fault.empty()) model.problems.push_back(fault);
  return model;
}

CompileInputs prepare_inputs(const CompileOptions& options, const Registry& registry,
                             const Feedback& feedback, PassRunner* passes) {
  CompileInputs prepared;
  std::vector<std::string> problems;
  std::optional<OpenedModel> model;
  collect(problems, "", [&] { model = open_model(options, registry); });
  if (model) problems = model->problems;
  // These are dumped even if the model has problems, since they help to find the cause.
  if (model && passes != nullptr) {
    passes->dump(import_pass, model->imported);
    passes->dump(resolve_pass, model->graph);
  }
  collect(problems, fmt::format("--target {}: ", options.target),
          [&] { prepared.target = find_target(options.target); });

  const auto is_open = [&](const Input& input) {
    return has_open_axis(model->graph[input.tensor].shape);
  };
  const std::optional<Precision> precision =
      base_precision(options, model && model->came_quantized);
  if (!model || !precision ||
      std::any_of(model->graph.inputs.begin(), model->graph.inputs.end(), is_open)) {
    check_presence(options.calibration, problems);
  } else {
    collect(problems, options.calibration.empty() ? "" : "--calib: ", [&] {
      prepared.samples = open_samples(*model, options, feedback);
    });
  }
  if (model && model->problems.empty()) {
    collect(problems, "", [&] { format_outputs(model->graph, options, registry); });
  }
  if (model) {
    for (std::string& problem : override_problems(model->graph, options.overrides)) {
      problems.push_back(std::move(problem));
    }
  }
  if (!problems.empty()) throw Problems(options.model + " cannot be compiled", problems);

  if (options.max_slowdown &&
      ((options.precision && !options.mixed) || prepared.samples.count == 0))
    feedback.warn("--max-slowdown has an effect only with --calib, and --precision auto or mixed");

  if (model->task.detector) {
    for (const std::string& doubt : model->task.detector->doubts) feedback.warn(doubt);
  }

  prepared.graph = std::move(model->graph);
  prepared.task = std::move(model->task);
  if (precision)
    prepared.quantization =
        quantize_options(*precision, options, registry, prepared.target, feedback);
  return prepared;
}

}  // namespace lamina::core
