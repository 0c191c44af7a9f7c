#include "core/importer/detector/anchors.hpp"

#include <algorithm>
#include <cmath>

namespace lamina::core::detector {
namespace {

const Conventions tensorflow_conventions{
    Activation::sigmoid, Background::first, {10, 10, 5, 5}, true};

// A box with the area of `square`, and that ratio of width to height.
Size with_aspect(Size square, float ratio) {
  return {square.width * std::sqrt(ratio), square.height / std::sqrt(ratio)};
}
Size times(Size size, float factor) { return {size.width * factor, size.height * factor}; }

float octave_scale(const Octaves& octaves, int64_t index) {
  return octaves.base_scale *
         std::exp2(static_cast<float>(index) / static_cast<float>(octaves.scales_per_octave));
}

// All scales of the first ratio, then those of the next.
std::vector<Size> by_ratio_then_scale(const Octaves& octaves, Size step, bool ratios_are_tall) {
  std::vector<Size> sizes;
  for (const float ratio : octaves.aspect_ratios) {
    for (int64_t i = 0; i < octaves.scales_per_octave; ++i) {
      sizes.push_back(
          with_aspect(times(step, octave_scale(octaves, i)), ratios_are_tall ? 1 / ratio : ratio));
    }
  }
  return sizes;
}

AnchorSet of_octaves(const Octaves& octaves) {
  return {.per_cell = octaves.scales_per_octave * std::ssize(octaves.aspect_ratios)};
}

// torchvision's DefaultBoxGenerator. `scales` has one more entry than there are levels, and a level
// has the ratios 2 to `last_ratios[level]`, each both ways round.
AnchorSet default_boxes(const std::vector<float>& scales, const std::vector<int>& last_ratios,
                        bool steps_by_stride) {
  AnchorSet set{.conventions = ssd_conventions};
  for (const int last : last_ratios) set.counts.push_back(2 * int64_t{last});
  set.place = [=](int level, const Cells& cells) {
    const float scale = scales[level], between = std::sqrt(scale * scales[level + 1]);
    std::vector<Size> sizes{{scale, scale}, {between, between}};
    for (int ratio = 2; ratio <= last_ratios[level]; ++ratio) {
      const Size wide = with_aspect({scale, scale}, static_cast<float>(ratio));
      sizes.insert(sizes.end(), {wide, {wide.height, wide.width}});
    }
    for (Size& size : sizes) {
      size = {std::min(size.width, 1.0F) * cells.input.width,
              std::min(size.height, 1.0F) * cells.input.height};
    }
    return anchors_at(0.5F, steps_by_stride ? cells.step() : cells.spread(), sizes);
  };
  return set;
}

AnchorSet torchvision_ssdlite() {
  std::vector<float> scales = evenly_spaced(0.2F, 0.95F, 6);
  scales.push_back(1);
  return default_boxes(scales, {3, 3, 3, 3, 3, 3}, false);
}

// torchvision cuts sizes and steps to whole pixels, and rounds each anchor's corners.
AnchorSet torchvision_retinanet() {
  const auto place = [](int level, const Cells& cells) {
    const auto rounded = [](float side) { return 2 * std::nearbyint(side / 2); };
    std::vector<Size> sizes;
    for (const float ratio : {2.0F, 1.0F, 0.5F}) {
      for (const float octave : {0.0F, 1.0F / 3, 2.0F / 3}) {
        const float side = std::floor(static_cast<float>(32 << level) * std::exp2(octave));
        const Size size = with_aspect({side, side}, ratio);
        sizes.push_back({rounded(size.width), rounded(size.height)});
      }
    }
    const Size step = cells.spread();
    return anchors_at(0, {std::floor(step.width), std::floor(step.height)}, sizes);
  };
  return {.per_cell = 9, .place = place};
}

AnchorSet named(const char* name, std::vector<float> strides, AnchorSet set) {
  set.name = name;
  set.strides = std::move(strides);
  return set;
}

}  // namespace

Size Cells::spread() const {
  return {input.width / static_cast<float>(grid.columns),
          input.height / static_cast<float>(grid.rows)};
}

LevelAnchors anchors_at(float cell_offset, Size step, std::vector<Size> sizes) {
  return {times(step, cell_offset), step, std::move(sizes)};
}

AnchorSet listed_anchors(std::string name, std::vector<std::vector<Size>> sizes,
                         float cell_offset) {
  AnchorSet set{std::move(name)};
  for (const std::vector<Size>& level : sizes) set.counts.push_back(std::ssize(level));
  set.place = [sizes = std::move(sizes), cell_offset](int level, const Cells& cells) {
    return anchors_at(cell_offset, cells.step(), sizes[level]);
  };
  return set;
}

AnchorSet mmdetection_octaves(const Octaves& octaves) {
  AnchorSet set = of_octaves(octaves);
  set.place = [=](int, const Cells& cells) {
    return anchors_at(0, cells.step(), by_ratio_then_scale(octaves, cells.step(), true));
  };
  return set;
}

AnchorSet efficientdet_octaves(const Octaves& octaves) {
  AnchorSet set = of_octaves(octaves);
  set.conventions.is_y_first = true;
  set.place = [=](int, const Cells& cells) {
    std::vector<Size> sizes;
    for (int64_t i = 0; i < octaves.scales_per_octave; ++i) {
      for (const float ratio : octaves.aspect_ratios) {
        sizes.push_back(with_aspect(times(cells.spread(), octave_scale(octaves, i)), ratio));
      }
    }
    return anchors_at(0.5F, cells.spread(), sizes);
  };
  return set;
}

AnchorSet tensorflow_octaves(const Octaves& octaves, int first_level, int last_level) {
  AnchorSet set = of_octaves(octaves);
  set.conventions = tensorflow_conventions;
  for (int level = first_level; level <= last_level; ++level) {
    set.strides.push_back(static_cast<float>(1 << level));
  }
  set.place = [=](int, const Cells& cells) {
    // A cell's anchors lie at its centre only along a side that the stride divides.
    const Size step = cells.step();
    LevelAnchors anchors = anchors_at(0.5F, step, by_ratio_then_scale(octaves, step, false));
    if (std::fmod(cells.input.width, step.width) != 0) anchors.origin.width = 0;
    if (std::fmod(cells.input.height, step.height) != 0) anchors.origin.height = 0;
    return anchors;
  };
  return set;
}

std::vector<float> evenly_spaced(float first, float last, int64_t count) {
  std::vector<float> values;
  const auto steps = static_cast<float>(std::max<int64_t>(count - 1, 1));
  for (int64_t i = 0; i < count; ++i) {
    values.push_back(first + (last - first) * static_cast<float>(i) / steps);
  }
  return values;
}

AnchorSet tensorflow_ssd_anchors(const SsdScales& rule) {
  std::vector<std::vector<Size>> shares;
  for (size_t level = 0; level < rule.scales.size(); ++level) {
    const float scale = rule.scales[level];
    const Size square{scale, scale};
    std::vector<Size>& sizes = shares.emplace_back();
    if (level == 0 && rule.reduces_lowest_level) {
      sizes = {{0.1F, 0.1F}, with_aspect(square, 2), with_aspect(square, 0.5F)};
      continue;
    }
    for (const float ratio : rule.aspect_ratios) sizes.push_back(with_aspect(square, ratio));
    const float between =
        std::sqrt(scale * (level + 1 < rule.scales.size() ? rule.scales[level + 1] : 1));
    if (rule.interpolated_aspect_ratio > 0)
      sizes.push_back(with_aspect({between, between}, rule.interpolated_aspect_ratio));
  }
  AnchorSet set{.conventions = tensorflow_conventions};
  for (const std::vector<Size>& sizes : shares) set.counts.push_back(std::ssize(sizes));
  set.place = [=](int level, const Cells& cells) {
    std::vector<Size> sizes = shares[level];
    for (Size& size : sizes) size = times(size, std::min(cells.input.width, cells.input.height));
    return anchors_at(0.5F, cells.spread(), sizes);
  };
  return set;
}

const std::vector<AnchorSet>& known_anchor_sets() {
  static const std::vector<float> halvings{16, 32, 64, 128, 256, 512}, pyramid{8, 16, 32, 64, 128};
  static const std::vector<AnchorSet> sets{
      listed_anchors("yolo-coco",
                     {{{10, 13}, {16, 30}, {33, 23}},
                      {{30, 61}, {62, 45}, {59, 119}},
                      {{116, 90}, {156, 198}, {373, 326}}},
                     0),
      listed_anchors("yolo-tiny",
                     {{{10, 14}, {23, 27}, {37, 58}}, {{81, 82}, {135, 169}, {344, 319}}}, 0),
      listed_anchors("yolo-p6",
                     {{{19, 27}, {44, 40}, {38, 94}},
                      {{96, 68}, {86, 152}, {180, 137}},
                      {{140, 301}, {303, 264}, {238, 542}},
                      {{436, 615}, {739, 380}, {925, 792}}},
                     0),
      named("torchvision-ssd300", {8, 16, 32, 64, 100, 300},
            default_boxes({0.07F, 0.15F, 0.33F, 0.51F, 0.69F, 0.87F, 1.05F}, {2, 3, 3, 3, 2, 2},
                          true)),
      named("torchvision-ssdlite", halvings, torchvision_ssdlite()),
      named("tensorflow-ssd", halvings,
            tensorflow_ssd_anchors({evenly_spaced(0.2F, 0.95F, 6), {1, 2, 0.5F, 3, 0.3333F}})),
      named("tensorflow-fpn", pyramid, tensorflow_octaves({4, 2, {1, 2, 0.5F}}, 3, 7)),
      named("torchvision-retinanet", pyramid, torchvision_retinanet()),
      named("mmdetection-retinanet", pyramid, mmdetection_octaves({4, 3, {0.5F, 1, 2}})),
      named("efficientdet", pyramid, efficientdet_octaves({4, 3, {1, 2, 0.5F}})),
      named("efficientdet-lite", pyramid, efficientdet_octaves({3, 3, {1, 2, 0.5F}}))};
  return sets;
}

const AnchorSet* find_anchor_set(const std::string& name) {
  for (const AnchorSet& set : known_anchor_sets()) {
    if (set.name == name) return &set;
  }
  return nullptr;
}

}  // namespace lamina::core::detector
