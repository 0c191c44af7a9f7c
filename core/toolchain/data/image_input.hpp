// How an image file becomes a model's input.
#pragma once

#include <optional>
#include <string>

#include "core/graph/graph.hpp"

namespace lamina::core {

struct InputSpec {
  std::string name;
  DType dtype = DType::unknown;
  Dims shape;
  Preprocessing preprocessing;

  // input "x" (float32 [1, 3, 224, 224])
  std::string describe() const;
};
std::vector<InputSpec> input_specs(const Graph& graph);

// An input's axes, read as those of images. Axes that it lacks count as 1.
struct ImageShape {
  int64_t batch = 1, channels = 1, height = 1, width = 1;
  bool channels_last = false;
};

// Empty unless it has three or four axes. The number of channels may be any.
std::optional<ImageShape> image_shape(const InputSpec& input);

// Whether it has the axes, and the 1 or 3 channels, that an image file can fill.
bool takes_images(const InputSpec& input);

// One image of the batch, in the input's type and layout.
Array load_image(const std::string& path, const InputSpec& input);

}  // namespace lamina::core
