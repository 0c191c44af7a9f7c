// The ways in which detectors write a box, relative to an anchor.
#pragma once

#include "head_values.hpp"
#include "lamina/kernels/suppression.hpp"

namespace lamina::detection {

// One axis of an anchor, in pixels. `step` is the distance between the cells of its grid.
struct AnchorAxis {
  float center, size, step;
};

class BoxCoding {
 public:
  explicit BoxCoding(const Node& node)
      : kind_(Kind{named_choice(
            node, "coding", {"deltas", "yolov3", "yolov5", "distances", "centers", "corners"})}),
        is_y_first_(node.attribute("y_first", false)),
        is_squashed_(node.attribute("after_sigmoid", false)),
        divisors_(node.attribute("divisors", std::vector<float>(4, 1))) {
    require(divisors_.size() == 4, "divisors must be 4 numbers, for x, y, width and height");
  }

  bool takes(int64_t values) const {
    return kind_ == Kind::distances ? values % 4 == 0 : values == 4;
  }

  // value(i) returns one of the box's `count` real values.
  template <class Value>
  Corners decode(const Value& value, int64_t count, AnchorAxis x, AnchorAxis y) const {
    const auto side = [&](int axis, const AnchorAxis& anchor) {
      const int first = is_y_first_ ? 1 - axis : axis;
      return extent(field(value, first, count / 4) / divisors_[axis],
                    field(value, first + 2, count / 4) / divisors_[axis + 2], anchor);
    };
    const Extent across = side(0, x), down = side(1, y);
    return {down.low, across.low, down.high, across.high};
  }

 private:
  enum class Kind { deltas, yolov3, yolov5, distances, centers, corners };
  struct Extent {
    float low, high;
  };

  // A field of several bins holds the logits of a distribution over 0, 1, 2 and so on, and stands
  // for its mean.
  template <class Value>
  static float field(const Value& value, int index, int64_t bins) {
    const int64_t first = index * bins;
    float highest = value(first);
    if (bins == 1) return highest;
    for (int64_t bin = 1; bin < bins; ++bin) highest = std::max(highest, value(first + bin));
    double sum = 0, weighted = 0;
    for (int64_t bin = 0; bin < bins; ++bin) {
      const double share = elementary::exp(value(first + bin) - highest);
      sum += share;
      weighted += share * static_cast<double>(bin);
    }
    return static_cast<float>(weighted / sum);
  }

  Extent extent(float a, float b, const AnchorAxis& anchor) const {
    const auto around = [](float center, float size) {
      return Extent{center - size / 2, center + size / 2};
    };
    const auto squashed = [&](float x) { return is_squashed_ ? x : exact_sigmoid(x); };
    const auto grown = [&] { return anchor.size * static_cast<float>(elementary::exp(b)); };
    switch (kind_) {
      case Kind::deltas: return around(anchor.center + a * anchor.size, grown());
      case Kind::yolov3: return around(anchor.center + squashed(a) * anchor.step, grown());
      case Kind::yolov5: {
        const float root = 2 * squashed(b);
        return around(anchor.center + (2 * squashed(a) - 0.5F) * anchor.step,
                      root * root * anchor.size);
      }
      case Kind::distances:
        return {anchor.center - a * anchor.step, anchor.center + b * anchor.step};
      case Kind::centers: return around(a * anchor.size, b * anchor.size);
      case Kind::corners: break;
    }
    return {a * anchor.size, b * anchor.size};
  }

  Kind kind_;
  bool is_y_first_, is_squashed_;
  std::vector<float> divisors_;
};

}  // namespace lamina::detection
