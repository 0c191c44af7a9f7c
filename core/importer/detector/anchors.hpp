// Anchors are not in a model's file, but in the code that trained it. This file has the rules by
// which the common projects make theirs, and the sets that they use by default.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace lamina::core::detector {

struct Size {
  float width = 0, height = 0;
  bool operator==(const Size&) const = default;
};

struct Grid {
  int64_t rows = 1, columns = 1;

  int64_t cells() const { return rows * columns; }
  bool operator==(const Grid&) const = default;
};

// A level's grid on the input.
struct Cells {
  Size input;
  Grid grid;
  std::optional<float> stride;  // Absent if no stride gives that grid.

  // The steps at which the cells would cover the input exactly.
  Size spread() const;
  Size step() const { return stride ? Size{*stride, *stride} : spread(); }
};

// In pixels. The anchors of the cell in column x and row y lie at origin + (x, y) * step.
struct LevelAnchors {
  Size origin, step;
  std::vector<Size> sizes;
};
LevelAnchors anchors_at(float cell_offset, Size step, std::vector<Size> sizes);

enum class Activation { none, sigmoid, softmax };  // What the decoder applies to scores.
enum class Background { none, first, last };       // Which column of the scores is no class.
using Divisors = std::array<float, 4>;             // Of a box's x, y, width and height.

// What a project decides together with its anchors.
struct Conventions {
  Activation activation = Activation::sigmoid;
  Background background = Background::none;
  Divisors divisors{1, 1, 1, 1};
  bool is_y_first = false;
};
inline constexpr Conventions ssd_conventions{
    Activation::softmax, Background::first, {10, 10, 5, 5}};

struct AnchorSet {
  std::string name;
  // The anchors in a cell of each level. If empty, any number of levels have `per_cell` each.
  std::vector<int64_t> counts;
  int64_t per_cell = 1;
  std::vector<float> strides;  // Of the levels that the set is for. If empty, any.
  std::function<LevelAnchors(int level, const Cells& cells)> place;
  Conventions conventions;

  int64_t count(size_t level) const { return counts.empty() ? per_cell : counts[level]; }
};

// Anchors of the given sizes in pixels, for each level.
AnchorSet listed_anchors(std::string name, std::vector<std::vector<Size>> sizes, float cell_offset);

// RetinaNet's rule: each level has the same shapes, in proportion to its stride.
struct Octaves {
  float base_scale = 4;
  int64_t scales_per_octave = 3;
  std::vector<float> aspect_ratios;
};
AnchorSet mmdetection_octaves(const Octaves& octaves);
AnchorSet efficientdet_octaves(const Octaves& octaves);
AnchorSet tensorflow_octaves(const Octaves& octaves, int first_level, int last_level);

// The rule of TensorFlow's ssd_anchor_generator.
struct SsdScales {
  std::vector<float> scales;  // For each level, as a share of the input's shorter side.
  std::vector<float> aspect_ratios;
  float interpolated_aspect_ratio = 1;  // Of an anchor between two scales. 0 means none.
  bool reduces_lowest_level = true;
};
std::vector<float> evenly_spaced(float first, float last, int64_t count);
AnchorSet tensorflow_ssd_anchors(const SsdScales& rule);

// The default sets of the projects, by names such as "torchvision-ssdlite".
const std::vector<AnchorSet>& known_anchor_sets();
const AnchorSet* find_anchor_set(const std::string& name);

}  // namespace lamina::core::detector
