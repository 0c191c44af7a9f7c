#include "core/driver/task_layers.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/words.hpp"
#include "core/compiler/passes/passes.hpp"
#include "core/driver/boundary.hpp"
#include "core/driver/detector_file.hpp"
#include "core/importer/best_class.hpp"

namespace lamina::core {
namespace {

detector::Description description_of(const DetectorOptions& options) {
  detector::Description description = describe_detector(options.name);
  detector::Selection& selection = description.selection;
  selection.score_threshold = options.score_threshold.value_or(selection.score_threshold);
  selection.iou_threshold = options.iou_threshold.value_or(selection.iou_threshold);
  selection.max_detections = options.max_detections.value_or(selection.max_detections);
  return description;
}

Graph cut_at_heads(Graph graph, const std::vector<std::string>& heads) {
  std::vector<std::string> problems;
  graph = cut_graph(std::move(graph), {.cut_outputs = heads}, problems);
  if (problems.empty()) return graph;
  // cut_graph() takes the names for those of a flag.
  for (std::string& problem : problems) problem.erase(0, problem.find(' ') + 1);
  throw Problems("", problems);
}

ImageShape first_image(const Graph& graph, const CompileOptions& options) {
  check(!graph.inputs.empty(), "the model has no input");
  InputSpec input = input_specs(graph)[0];
  input.preprocessing.layout = options.of_input(input.name).preprocessing.layout;
  check(image_shape(input).has_value(),
        "the model's first input must be the image, but it is {}\nmake that a constant with --bind",
        input.describe());
  return *image_shape(input);
}

TaskNotes notes_of(const detector::Detector& found) {
  using detector::Background;
  const Background background = found.conventions.background;
  const detector::Selection& selection = found.selection;
  return {fmt::format("{}; keeps {} above {:g}, with overlaps up to {:g}", found.summary,
                      selection.max_detections, selection.score_threshold, selection.iou_threshold),
          selection.score_threshold, found.first_class + (background == Background::first ? 1 : 0),
          found.first_class + found.columns() - (background == Background::last ? 1 : 0)};
}

}  // namespace

Graph find_detector(Graph graph, const CompileOptions& options, const Registry& registry,
                    Task& task, std::vector<std::string>& problems) {
  const DetectorOptions& wanted = options.detector;
  if (wanted.name.empty()) {
    if (wanted.score_threshold || wanted.iou_threshold || wanted.max_detections)
      problems.emplace_back(
          "--score-threshold, --iou-threshold and --max-detections need --detector");
    return graph;
  }
  collect(problems, fmt::format("--detector {}: ", wanted.name), [&] {
    check(!options.argmax, "it gives boxes, and --argmax classes: choose one");
    check(options.all_outputs == OutputFormat{} && options.named_outputs.empty(),
          "detections are always float32 in pixels: leave out the options for the outputs' format");
    detector::Description description = description_of(wanted);
    graph = description.heads.empty() ? detector::cut_own_decoder(graph, description)
                                      : cut_at_heads(graph, description.heads);
    Graph plain = import_encodings(graph);
    if (description.anchor_table != detector::Description::AnchorTable::none)
      graph.outputs.pop_back();
    for (Tensor& tensor : plain.tensors) tensor.encoding.reset();
    const Resolution resolved = try_resolve(std::move(plain), registry);
    if (!resolved.problems.empty()) return;
    task.detector = detector::recognize_detector(
        resolved.graph, first_image(resolved.graph, options), description, registry);
    task.notes = notes_of(*task.detector);
  });
  return graph;
}

void pick_best_classes(Graph& graph, const CompileOptions& options, const Registry& registry,
                       Task& task) {
  if (!options.argmax || task.detector) return;
  check(!graph.inputs.empty() && !graph.outputs.empty(), "the model has no input or no output");
  const Tensor scores = graph[graph.outputs[0].tensor];
  const std::string output = fmt::format("output {} ({} {})", in_quotes(graph.outputs[0].name),
                                         scores.dtype, scores.shape);
  check(!scores.bound && (scores.dtype == DType::f32 || scores.quantization), "{} holds no scores",
        output);

  // Scores lie along the channels of a map, and otherwise along the last axis that has several.
  const InputSpec input = input_specs(graph)[0];
  const std::optional<ImageShape> map = takes_images(input) && scores.shape.size() == 4
                                            ? as_map_of(scores.shape, fitted_shape(input))
                                            : std::nullopt;
  int axis = scores.shape.size() - 1;
  while (axis > 0 && scores.shape[axis] == 1) --axis;
  check(
      map || scores.shape.size() < 2 || scores.shape.slice(1).product() == scores.shape[axis],
      "{} is neither a map of the image nor a list of scores, so its axis of classes is not known",
      output);
  if (map) axis = map->channels_last ? 3 : 1;
  check(axis >= 0 && scores.shape[axis] > 1, "{} has only one class", output);

  const size_t first_new = graph.nodes.size();
  add_best_class(graph, 0, axis);
  for (size_t i = first_new; i < graph.nodes.size(); ++i) registry.infer(graph, graph.nodes[i]);
  task.notes.end_class = scores.shape[axis];
}

Graph finish_task(Graph graph, const Task& task, const Registry& registry,
                  std::optional<Accuracy>& accuracy) {
  if (!task.detector) return graph;
  if (accuracy) {
    Accuracy::Output worst{detector::output_name, INFINITY};
    for (const Accuracy::Output& head : accuracy->outputs) {
      worst.snr_db = std::min(worst.snr_db, head.snr_db);
      worst.damage = std::max(worst.damage, head.damage);
    }
    accuracy->outputs = {worst};
  }
  return detector::attach_decoder(std::move(graph), *task.detector, registry);
}

}  // namespace lamina::core
