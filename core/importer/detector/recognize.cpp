// Tries the anchors and arrangements that a family may have, and words the refusal if none fits.
#include <algorithm>

#include "core/base/words.hpp"
#include "core/importer/detector/own_decoder.hpp"
#include "core/importer/detector/reading.hpp"

namespace lamina::core::detector {
namespace {

// The anchors to try, the likeliest first. A family without anchors has one of a cell's size.
std::vector<AnchorSet> anchor_sets_for(const Description& description, const ImageShape& input) {
  if (description.anchors) return {*description.anchors};
  const auto known = [](std::initializer_list<const char*> names) {
    std::vector<AnchorSet> sets;
    for (const char* name : names) sets.push_back(*find_anchor_set(name));
    return sets;
  };
  const auto of_cells = [](float cell_offset) {
    return AnchorSet{.place = [=](int, const Cells& cells) {
      return anchors_at(cell_offset, cells.step(), {cells.step()});
    }};
  };
  switch (description.family) {
    case Family::yolov3:
    case Family::yolov5: return known({"yolo-coco", "yolo-tiny", "yolo-p6"});
    case Family::yolox: return {of_cells(0)};
    case Family::yolov8:
    case Family::nanodet: return {of_cells(0.5F)};
    case Family::ssd:
      return known(
          {"torchvision-ssd300", "torchvision-ssdlite", "tensorflow-ssd", "tensorflow-fpn"});
    case Family::retinanet: break;
  }
  return known({input.channels_last ? "efficientdet" : "torchvision-retinanet", "tensorflow-fpn"});
}

std::string expected_shapes(Family family, const ImageShape& input) {
  int64_t cells = 0;
  for (const float stride : {8.0F, 16.0F, 32.0F}) cells += grid_at(input, stride).cells();
  const auto maps = [&](const char* channels) {
    const Grid grid = grid_at(input, 8);
    return fmt::format("a head such as [1, {}, {}, {}] for each stride", channels, grid.rows,
                       grid.columns);
  };
  switch (family) {
    case Family::yolov3:
    case Family::yolov5:
      return fmt::format("[1, {}, 5 + classes], or {}", 3 * cells, maps("3 * (5 + classes)"));
    case Family::yolox:
      return fmt::format("[1, {}, 5 + classes], or {}", cells, maps("5 + classes"));
    case Family::yolov8:
      return fmt::format("[1, 4 + classes, {}], or {}", cells, maps("64 + classes"));
    case Family::nanodet:
      return fmt::format(
          "[1, {}, classes + 32], or a pair such as [1, {}, classes] and [1, {}, 32] for each "
          "stride",
          cells, grid_at(input, 8).cells(), grid_at(input, 8).cells());
    case Family::ssd:
    case Family::retinanet: break;
  }
  return "[1, anchors, 4] and [1, anchors, classes], or for each level [1, anchors * 4, rows, "
         "columns] and [1, anchors * classes, rows, columns]";
}

class Recognizer {
 public:
  Recognizer(const Graph& graph, const ImageShape& input, const Registry& registry)
      : graph_(graph), input_(input), evidence_(graph, registry) {
    for (const Output& output : graph.outputs) shapes_.push_back(graph[output.tensor].shape);
    // YOLOv5 was long exported with its raw heads behind the decoded table.
    if (shapes_.size() > 1 && shapes_[0].size() == 3 &&
        std::all_of(shapes_.begin() + 1, shapes_.end(),
                    [](const Dims& s) { return s.size() == 5; }))
      shapes_.resize(1);
  }

  Detector recognize(const Description& description) {
    if (description.anchor_table != Description::AnchorTable::none) return with_table(description);
    std::string reason;
    if (std::optional<Detector> found = with_grids(description, reason)) return *found;

    std::vector<std::string> others;
    for (const Family family : all_families) {
      std::string ignored;
      if (family != description.family && with_grids({.family = family}, ignored))
        others.emplace_back(name_of(family));
    }
    // Decoded boxes need no grids. But a number of anchors that another family explains is a sign
    // of the wrong family, unless the user has described the boxes.
    if (others.empty() || description.boxes) {
      for (const Arrangement& arrangement : arrangements_without_grid(shapes_, input_)) {
        if (auto found = attempt(arrangement, nullptr, description, reason)) return *found;
      }
    }
    refuse(description, reason, others);
  }

 private:
  // Keeps the first reason, which belongs to the likeliest arrangement.
  std::optional<Detector> attempt(const Arrangement& arrangement, const AnchorSet* anchors,
                                  const Description& description, std::string& reason) {
    try {
      return read_heads(arrangement, anchors, description, evidence_);
    } catch (const Error& error) {
      if (reason.empty()) reason = error.what();
      return {};
    }
  }

  std::optional<Detector> with_grids(const Description& description, std::string& reason) {
    for (const AnchorSet& anchors : anchor_sets_for(description, input_)) {
      for (const Arrangement& arrangement :
           find_arrangements(shapes_, input_, description, anchors)) {
        if (auto found = attempt(arrangement, &anchors, description, reason)) return found;
      }
    }
    return {};
  }

  Detector with_table(Description description) {
    const Size input{static_cast<float>(input_.width), static_cast<float>(input_.height)};
    const Array table = read_anchor_table(evidence_.values(2), input, description);
    const int64_t rows = table.shape[0];
    Arrangement arrangement{{{{input, {1, rows}}}}, true};
    for (const int output : {0, 1}) {
      const int64_t values = shapes_[output].product() / rows;
      check(values * rows == shapes_[output].product() && values > 0,
            "the model's decoder has {}, but its input {} is {}", counted(rows, "anchor"), output,
            shapes_[output]);
      arrangement.levels[0].sheets.push_back({output, 0, {1, rows, 1, values}, {0, values, 0, 1}});
    }
    const std::optional<int64_t> classes = std::exchange(description.classes, std::nullopt);
    const int64_t columns = arrangement.levels[0].sheets[1].values();
    const bool is_tflite = description.anchor_table == Description::AnchorTable::tflite;
    if (is_tflite)
      description.background = columns > classes ? Background::first : Background::none;
    Detector found = read_heads(arrangement, nullptr, description, evidence_);
    found.anchor_table = table;
    return found;
  }

  [[noreturn]] void refuse(const Description& description, const std::string& reason,
                           const std::vector<std::string>& others) const {
    constexpr size_t most_listed = 20;
    std::vector<std::string> found;
    for (const Output& output : graph_.outputs) {
      if (found.size() < most_listed)
        found.push_back(fmt::format("{} {}", in_quotes(output.name), graph_[output.tensor].shape));
    }
    const bool is_described = description.anchors || !description.strides.empty();
    fail("the outputs do not fit {}{}{}{}\nfound: {}\nexpected for an input of {}x{}: {}\n{}",
         description.family, is_described ? " with the anchors or strides that were given" : "",
         reason.empty() ? "" : ": ", reason, joined(found), input_.width, input_.height,
         expected_shapes(description.family, input_),
         others.empty() ? "no family fits them: end the model at its heads with --output, or "
                          "describe them in a file"
                        : "they would fit --detector " + joined(others, " or "));
  }

  const Graph& graph_;
  ImageShape input_;
  Evidence evidence_;
  std::vector<Dims> shapes_;
};

}  // namespace

Detector recognize_detector(const Graph& graph, const ImageShape& input,
                            const Description& description, const Registry& registry) {
  check(input.batch == 1,
        "it decodes one image at a time, but the batch is {}: give a --shape "
        "that begins with 1",
        input.batch);
  const Size size{static_cast<float>(input.width), static_cast<float>(input.height)};
  check(description.input_size.value_or(size) == size,
        "it describes an input of {:g}x{:g}, but the model's is {}x{}",
        description.input_size.value_or(size).width, description.input_size.value_or(size).height,
        input.width, input.height);
  for (const Output& output : graph.outputs) {
    const Tensor& head = graph[output.tensor];
    check(
        !head.bound && head.shape.product() > 0 && (head.dtype == DType::f32 || head.quantization),
        "output {} ({} {}) is no head, so the model seems to select its boxes itself\nleave "
        "--detector out, or end the model at its heads with --output",
        in_quotes(output.name), head.dtype, head.shape);
  }
  return Recognizer(graph, input, registry).recognize(description);
}

}  // namespace lamina::core::detector
