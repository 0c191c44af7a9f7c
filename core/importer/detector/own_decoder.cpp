#include "core/importer/detector/own_decoder.hpp"

#include <algorithm>

#include "core/importer/builder.hpp"

namespace lamina::core::detector {
namespace {

// Formats without a schema write the float 10.0 as 10.
float number_of(const Node& node, std::string_view name) {
  const Attribute* attribute = node.find_attribute(name);
  check(attribute != nullptr, "{} has no {}", node.describe(), name);
  return std::holds_alternative<Attribute::Ints>(attribute->value)
             ? static_cast<float>(int_of(node, name, 0))
             : float_of(node, name, 0);
}

void describe_tflite(const Node& node, Description& description) {
  description.anchor_table = Description::AnchorTable::tflite;
  description.classes = int_of(node, "num_classes", 0);
  description.is_y_first = true;
  description.counts_background = false;
  description.divisors = {number_of(node, "x_scale"), number_of(node, "y_scale"),
                          number_of(node, "w_scale"), number_of(node, "h_scale")};
  if (!description.is_multi_label)
    description.is_multi_label = int_of(node, "use_regular_nms", 0) != 0;
}

void describe_caffe(const Node& node, Description& description) {
  const Attribute* code = node.find_attribute("code_type");
  const auto* names = code != nullptr ? std::get_if<Attribute::Strings>(&code->value) : nullptr;
  const bool has_deltas = names != nullptr ? *names == Attribute::Strings{"CENTER_SIZE"}
                                           : int_of(node, "code_type", 1) == 2;
  const int64_t background = int_of(node, "background_label_id", 0);
  const bool is_last = background == int_of(node, "num_classes", 0) - 1;
  check(has_deltas && int_of(node, "share_location", 1) != 0 &&
            int_of(node, "normalized_bbox", 1) != 0 && (background <= 0 || is_last),
        "{} can be replaced only if it has CENTER_SIZE boxes that all classes share, in fractions, "
        "and any background first or last\nleave --detector out to keep it",
        node.describe());
  description.anchor_table = Description::AnchorTable::caffe;
  description.background = background < 0    ? Background::none
                           : background == 0 ? Background::first
                                             : Background::last;
  description.divisors.reset();
  if (int_of(node, "variance_encoded_in_target", 0) != 0) description.divisors = {1, 1, 1, 1};
}

}  // namespace

Graph cut_own_decoder(Graph graph, Description& description) {
  const auto is_tflite = [](const Node& node) {
    return node.op() == "tflite::TFLite_Detection_PostProcess";
  };
  const auto decoder = std::find_if(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
    return (is_tflite(node) || node.op() == "caffe::DetectionOutput") && node.inputs.size() >= 3 &&
           std::count(node.inputs.begin(), node.inputs.begin() + 3, no_tensor) == 0;
  });
  if (decoder == graph.nodes.end()) return graph;
  check(description.family == Family::ssd || description.family == Family::retinanet,
        "the outputs do not fit {}: the model ends in an SSD's decoder, {}\nthey would fit "
        "--detector ssd",
        description.family, decoder->describe());
  is_tflite(*decoder) ? describe_tflite(*decoder, description)
                      : describe_caffe(*decoder, description);
  description.boxes = Description::Boxes::raw;
  description.activation = Activation::none;
  description.may_be_activated = false;
  description.ordered_levels = 1;
  graph.outputs.clear();
  for (const int i : {0, 1, 2})
    graph.outputs.push_back({graph[decoder->inputs[i]].name, decoder->inputs[i]});
  return prune(std::move(graph));
}

// TFLite lists y, x, height and width. Caffe lists the corners of all anchors, and then their
// variances.
Array read_anchor_table(const std::vector<float>& values, Size input, Description& description) {
  const bool is_tflite = description.anchor_table == Description::AnchorTable::tflite;
  const int64_t rows = std::ssize(values) / (is_tflite ? 4 : 8);
  check(rows > 0, "the model's decoder has no anchors");
  std::vector<float> table;
  for (int64_t row = 0; row < rows; ++row) {
    const float* v = &values[4 * row];
    const std::array<float, 4> box =
        is_tflite ? std::array{v[1], v[0], v[3], v[2]}
                  : std::array{(v[0] + v[2]) / 2, (v[1] + v[3]) / 2, v[2] - v[0], v[3] - v[1]};
    for (int i = 0; i < 4; ++i) table.push_back(box[i] * (i % 2 == 0 ? input.width : input.height));
  }
  if (!description.divisors) {
    const float* variances = &values[4 * rows];
    check(
        std::equal(variances + 4, variances + 4 * rows, variances),
        "the model's anchors differ in their variances\nleave --detector out to keep its decoder");
    description.divisors = {1 / variances[0], 1 / variances[1], 1 / variances[2], 1 / variances[3]};
  }
  return Array::of({rows, 4}, table);
}

}  // namespace lamina::core::detector
