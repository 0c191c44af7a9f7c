// What a model is for, as far as the tools must know to read its first output.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/io/image_input.hpp"

namespace lamina::core {

// What compile() notes in an artifact's metadata when it adds a decoder or picks the best classes.
struct TaskNotes {
  std::string detector;  // Its description in words. Empty unless the output lists detections.
  float score_threshold = 0;
  // Objects have the classes from first_class up to end_class. Both are 0 if that is not known.
  int64_t first_class = 0, end_class = 0;

  int64_t classes() const { return end_class - first_class; }
  void write(std::map<std::string, std::string>& metadata) const;
  static TaskNotes read(const std::map<std::string, std::string>& metadata);
};

inline constexpr int64_t max_classes = 1 << 20;

// Reads a tensor as a map of the input: with an axis for the batch, two for rows and columns in the
// input's proportions, and perhaps one for channels. Returns nothing if it is none.
std::optional<ImageShape> as_map_of(const Dims& shape, const ImageShape& input);

}  // namespace lamina::core
