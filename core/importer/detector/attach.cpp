// Writes the decoder's nodes. Each part becomes a view of the tensor that first holds it, so the
// conversions, concatenations and transposes that made the model's outputs are pruned.
#include "core/importer/builder.hpp"
#include "core/importer/detector/detector.hpp"

namespace lamina::core::detector {
namespace {

// Suppression seldom looks at more candidates than this before it has max_detections.
int64_t top_k_of(const Selection& selection) {
  return selection.top_k.value_or(std::max<int64_t>(2048, 8 * selection.max_detections));
}

Attribute activation_attribute(const char* name, Activation activation) {
  constexpr const char* names[] = {"none", "sigmoid", "softmax"};
  return text_attribute(name, names[static_cast<int>(activation)]);
}

std::vector<Attribute> score_attributes(const Detector& detector) {
  const Background background = detector.conventions.background;
  return {activation_attribute("activation", detector.conventions.activation),
          activation_attribute("objectness_activation", detector.objectness_activation),
          int_attribute("background", background == Background::none    ? -1
                                      : background == Background::first ? 0
                                                                        : detector.columns() - 1),
          int_attribute("multi_label", detector.is_multi_label),
          float_attribute("threshold", detector.selection.score_threshold),
          int_attribute("top_k", top_k_of(detector.selection))};
}

std::vector<Attribute> box_attributes(const Detector& detector) {
  constexpr const char* codings[] = {"deltas",    "yolov3",  "yolov5",
                                     "distances", "centers", "corners"};
  const Divisors& divisors = detector.conventions.divisors;
  std::vector<Attribute> attributes{
      text_attribute("coding", codings[static_cast<int>(detector.coding)]),
      int_attribute("y_first", detector.conventions.is_y_first),
      int_attribute("after_sigmoid", detector.are_boxes_squashed),
      {"divisors", Attribute::Floats(divisors.begin(), divisors.end())},
      int_attribute("classes", detector.columns()),
      int_attribute("first_class", detector.first_class),
      float_attribute("iou_threshold", detector.selection.iou_threshold),
      int_attribute("top_k", top_k_of(detector.selection)),
      int_attribute("max_detections", detector.selection.max_detections)};
  if (detector.anchor_table) return attributes;

  Attribute::Floats grids, sizes;
  for (const Level& level : detector.levels) {
    const auto& [origin, step, of_cell] = level.anchors;
    grids.insert(grids.end(), {origin.width, origin.height, step.width, step.height});
    for (const Size& size : of_cell) sizes.insert(sizes.end(), {size.width, size.height});
  }
  attributes.push_back({"grids", grids});
  attributes.push_back({"anchors", sizes});
  return attributes;
}

}  // namespace

Graph attach_decoder(Graph graph, const Detector& detector, const Registry& registry) {
  const Graph network = graph;
  Tracer tracer(network, registry);
  Builder builder(graph);
  const auto add = [&](const std::string& name, const char* type, std::vector<TensorId> inputs,
                       std::vector<TensorId> outputs, std::vector<Attribute> attributes) {
    builder.add(
        {name, "lamina", type, 1, std::move(inputs), std::move(outputs), std::move(attributes)});
    registry.infer(graph, graph.nodes.back());
  };
  const auto view = [&](const std::string& name, Part part) {
    const TensorId source = tracer.earliest_copy(part), result = builder.tensor(name);
    graph[result].quantization = graph[source].quantization;
    add(name, "StridedView", {source}, {result},
        {int_attribute("offset", part.offset),
         ints_attribute("shape", {part.shape.begin(), part.shape.end()}),
         ints_attribute("steps", {part.steps.begin(), part.steps.end()})});
    return result;
  };

  std::vector<TensorId> inputs;
  for (const Level& level : detector.levels) {
    const std::string name = fmt::format("{}/level{}/", output_name, inputs.size() / 3);
    std::vector<TensorId> scores{view(name + "scores", level.scores)};
    if (level.objectness) scores.push_back(view(name + "objectness", *level.objectness));
    const TensorId best = builder.tensor(name + "best"), indices = builder.tensor(name + "indices");
    add(name + "best", "TopScores", scores, {best, indices}, score_attributes(detector));
    inputs.insert(inputs.end(), {best, indices, view(name + "boxes", level.boxes)});
  }
  if (detector.anchor_table)
    inputs.push_back(
        builder.constant(fmt::format("{}/anchors", output_name), *detector.anchor_table));
  const TensorId rows = builder.tensor(output_name);
  add(output_name, "DecodeBoxes", inputs, {rows}, box_attributes(detector));
  graph.outputs = {{output_name, rows}};
  return prune(std::move(graph));
}

}  // namespace lamina::core::detector
