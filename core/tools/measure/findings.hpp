// What a detector or a segmenter found in an image, in that image's own pixels. A model sees the
// image stretched, cropped or letterboxed, and this undoes that. Running, drawing, evaluating and
// reporting all read results through it.
#pragma once

#include <array>

#include "core/artifact/artifact.hpp"
#include "core/io/samples.hpp"
#include "core/io/task.hpp"

namespace lamina::core {

using Corners4 = std::array<float, 4>;  // Left, top, right and bottom.

struct Detection {
  Corners4 box{};
  float score = 0;
  int64_t label = 0;
};

// Intersection over union, or over the area of `a` alone.
double overlap_of(const Corners4& a, const Corners4& b, bool over_first = false);

struct Findings {
  static constexpr int32_t unseen = -1;  // The class of a pixel that a crop kept from the model.

  int64_t height = 0, width = 0;      // Of the image.
  std::vector<Detection> detections;  // A detector's, the best first.
  std::vector<int32_t> classes;       // A segmenter's, row by row.
};

// The size of an image file. For a tensor or a raw frame, which have the input's size, it is 0 by
// 0.
struct FileSize {
  int64_t height = 0, width = 0;

  static FileSize of(const std::optional<Image>& picture) {
    return picture ? FileSize{picture->height, picture->width} : FileSize{};
  }
};

// Reads an artifact's first output.
class FindingReader {
 public:
  explicit FindingReader(const Artifact& artifact);

  bool detects() const { return !notes_.detector.empty(); }
  // Whether the output is a map of the image that holds classes, or scores that could give them.
  bool segments() const { return map_.has_value(); }
  // Without masks, a map is taken for a segmenter's only if it does not look like another image.
  bool has_classes() const;
  // For a map of scores, this has the classes even if compile() noted none.
  const TaskNotes& notes() const { return notes_; }
  bool holds_scores() const { return holds_scores_; }
  bool has_one_score() const { return holds_scores_ && map_->channels == 1; }
  const InputSpec& input() const { return input_; }

  // `in_batch` says which image of the output's batch is meant.
  Findings read(const Array& output, int64_t in_batch, FileSize file) const;

 private:
  std::vector<int32_t> best_classes(const Array& output, int64_t in_batch) const;

  InputSpec input_;
  Quantization quantization_;
  TaskNotes notes_;
  std::optional<ImageShape> map_;
  bool holds_scores_ = false;
};

// Rows of left, top, right, bottom, score and class.
Array to_rows(const std::vector<Detection>& detections);

// How much of two findings in one image agrees. For pixels, both numbers count them. For boxes,
// they are sums of scores, so that a box which barely passed the threshold counts for less. Two
// boxes agree if they have one class and overlap by half.
struct Agreement {
  double shared = 0, total = 0;

  static Agreement of(const Findings& a, const Findings& b);
  void add(const Agreement& more) { *this = {shared + more.shared, total + more.total}; }
  double share() const { return total > 0 ? shared / total : 1; }
};

}  // namespace lamina::core
