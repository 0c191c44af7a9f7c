// What a user says of a detector: by naming its family, or in a file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/importer/detector/anchors.hpp"

namespace lamina::core::detector {

enum class Family { yolov3, yolov5, yolov8, yolox, nanodet, ssd, retinanet };
inline constexpr Family all_families[] = {Family::yolov3,   Family::yolov5,  Family::yolov8,
                                          Family::yolox,    Family::nanodet, Family::ssd,
                                          Family::retinanet};
const char* name_of(Family family);

inline constexpr int64_t most_detections = 10'000;

// Which boxes are kept.
struct Selection {
  float score_threshold = 0.3F, iou_threshold = 0.6F;
  int64_t max_detections = 100;
  std::optional<int64_t> top_k;  // How many of the best scores enter suppression.
};

// Whatever is absent here is found from the model, or else follows from the family.
struct Description {
  enum class Boxes { raw, centers, corners };
  // How a model's own decoder lists its anchors, in fractions of the input.
  enum class AnchorTable { none, tflite, caffe };

  Family family = Family::yolox;
  // The tensors at which the model is cut. If empty, its outputs are the heads.
  std::vector<std::string> heads;
  // If above 0, `heads` are given level by level in the order of the anchors: first the boxes of
  // this many levels, then any others. Otherwise the order is free, and anchors go from the finest
  // grid to the coarsest.
  int64_t ordered_levels = 0;
  std::optional<Size> input_size;  // The size that the description was written for.

  std::optional<int64_t> classes;  // The columns of the scores, with any background.
  std::vector<float> strides;
  std::optional<AnchorSet> anchors;
  AnchorTable anchor_table = AnchorTable::none;
  std::optional<float> cell_offset;  // Where a cell's anchors lie, as a share of the stride.

  std::optional<Boxes> boxes;
  std::optional<bool> has_fractions;  // Decoded boxes are in fractions of the input, not pixels.
  std::optional<bool> is_y_first;
  std::optional<Divisors> divisors;
  std::optional<Activation> activation;
  // The model may have applied `activation` itself, as TIDL's files do not say where heads are cut.
  bool may_be_activated = false;
  std::optional<Background> background;
  // Whether a background in the first column is class 0. TensorFlow numbers the classes without it.
  bool counts_background = true;
  std::optional<bool> is_multi_label;
  Selection selection;
};

// The words that --detector takes: the families, and some of their members.
std::vector<std::string> family_words();
std::optional<Description> description_named(const std::string& word);

// Reads TIDL's "meta architecture" prototxt, or a pipeline config of TensorFlow's object detection
// API. Fields that would change the result and cannot be honoured are errors.
Description read_meta_architecture(const std::string& path);

}  // namespace lamina::core::detector
