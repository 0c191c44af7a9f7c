// Gives a detector its decoder, the layers that turn its raw results into a list of boxes.
// docs/detection.md describes this for users, and plugins/detection has the layers.
//
// Terms:
// - A detector predicts on several *levels*. Each is a *grid* of cells that lie a *stride* apart,
//   and each cell has one or more *anchors*. For each anchor it gives a box, a score for each
//   class, and in some families an *objectness*, which multiplies those scores.
// - The *heads* are the model's outputs that hold these values. Exporters arrange them in many
//   ways, so each kind of value on each level is located by a Part (parts.hpp).
// - A *family* is a convention for what the values mean. A Description (description.hpp) has the
//   family and whatever else the user said.
//
// recognize_detector() works out the rest. Shapes give the levels (arrangement.hpp). What they
// leave open, such as whether scores have passed their sigmoid, is found from the layers that write
// the heads and from one run of the model (evidence.hpp). What neither can show is a *doubt*, which
// becomes a warning.
//
// The quantizer then sees the heads as the model's outputs, and judges them as a detector's.
// attach_decoder() comes after it, and reads each part where the network wrote it, in integers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/importer/detector/description.hpp"
#include "core/importer/detector/parts.hpp"

namespace lamina::core::detector {

// How a box's values give its corners. plugins/detection/box_coding.hpp has the arithmetic.
enum class Coding { deltas, yolov3, yolov5, distances, centers, corners };

struct Level {
  Part boxes, scores;
  std::optional<Part> objectness;
  LevelAnchors anchors;
};

// All that the decoder needs to know.
struct Detector {
  std::vector<Level> levels;
  // Takes the place of the levels' anchors, for a model that lists its own. It has the centre's x
  // and y, the width and the height of each, in pixels.
  std::optional<Array> anchor_table;
  Coding coding = Coding::deltas;
  bool are_boxes_squashed = false;  // The sigmoids of a YOLO's boxes are part of the model.
  Conventions conventions;
  Activation objectness_activation = Activation::none;
  int64_t first_class = 0;  // The number that the scores' first column stands for.
  bool is_multi_label = false;
  Selection selection;

  std::string summary;  // What was found, in words.
  std::vector<std::string> doubts;

  int64_t columns() const { return levels[0].scores.shape[3]; }
};

// If the model ends in an SSD's own decoder, this cuts that off and completes the description from
// it. The graph's last output then holds the anchors, which recognize_detector() reads.
Graph cut_own_decoder(Graph graph, Description& description);

// `graph` is resolved and in f32, and its outputs are the heads. If they do not fit the family, the
// error gives the shapes found and expected, and any family that would fit.
Detector recognize_detector(const Graph& graph, const ImageShape& input,
                            const Description& description, const Registry& registry);

inline constexpr char output_name[] = "detections";

// Replaces the outputs of a graph, quantized or not, by the list of detections.
Graph attach_decoder(Graph graph, const Detector& detector, const Registry& registry);

}  // namespace lamina::core::detector
