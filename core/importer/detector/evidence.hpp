// What a detector's heads hold, where their shapes do not say. The layer that computes a value is
// the surer witness. Where that could be anything, the values of one run on noise decide: even
// without an object in view, logits fall below 0 and decoded boxes spread over the image.
#pragma once

#include <vector>

#include "core/importer/detector/parts.hpp"

namespace lamina::core::detector {

// One of the values that each anchor has, over all anchors.
struct Column {
  enum class Origin { unknown, linear, squashed };  // A product's result; a sigmoid's or softmax's.

  Origin origin = Origin::unknown;
  float low = 0, high = 0;
  double mean = 0;
  bool is_whole = true;

  bool may_be_probability() const {
    return origin == Origin::squashed || (origin == Origin::unknown && low >= 0 && high <= 1);
  }
  bool seems_class_number() const { return origin == Origin::unknown && is_whole; }
  bool is_surely_probability() const {
    return origin == Origin::squashed || (may_be_probability() && low < high);
  }
};

// How a part's four values behave when they are taken for boxes.
struct BoxTraits {
  bool are_ordered = false;  // The last two exceed the first two, as a box's far corner does.
  // The boxes spread over 0..1 on both axes, and on one of them each lies beside the one before.
  bool follow_grid = false;
  bool is_y_first = false;  // The first axis is that one.
};

class Evidence {
 public:
  // Runs the model. The graph must be resolved and in f32, and outlive this.
  Evidence(const Graph& graph, const Registry& registry);

  const std::vector<float>& values(int output) const { return outputs_[output]; }

  // The parts must have equally many values.
  std::vector<Column> columns(const std::vector<Part>& parts);
  // `extent` is what the boxes' values are divided by to make them fractions of the image.
  BoxTraits box_traits(const std::vector<Part>& parts, float extent) const;

 private:
  Tracer tracer_;
  std::vector<std::vector<float>> outputs_;
};

}  // namespace lamina::core::detector
