// How an image file becomes a model's input.
#pragma once

#include <optional>
#include <string>

#include "core/graph/graph.hpp"
#include "core/graph/image_fit.hpp"
#include "core/io/image.hpp"

namespace lamina::core {

struct InputSpec {
  std::string name;
  DType dtype = DType::unknown;
  Dims shape;
  Preprocessing preprocessing;
  Quantization quantization;  // Set if the model came quantized and takes integers.
  std::string tensor_name;    // A second name for the input, where a TFLite signature renamed it.

  // Returns text such as: input "x" (float32 [1, 3, 224, 224])
  std::string describe() const;
};
std::vector<InputSpec> input_specs(const Graph& graph);

// An input's axes, read as those of images. Axes that it lacks count as 1.
struct ImageShape {
  int64_t batch = 1, channels = 1, height = 1, width = 1;
  bool channels_last = false;
};

// Returns nothing unless the input has three or four axes. It may have any number of channels.
std::optional<ImageShape> image_shape(const InputSpec& input);

// The size of the images that the network behind an input takes, which must take images. It differs
// from the input's own where the model resizes a camera's frames.
ImageShape fitted_shape(const InputSpec& input);

// The fits that lead back from the network's pixels to those of an image file of that size, in the
// order in which they apply: the model's own, if it resizes frames, and then that of the file. For
// a raw frame or a tensor, give 0 as the size.
std::vector<ImageFit> fits_of_image(const InputSpec& input, int64_t height, int64_t width);
// Maps left, top, right and bottom through those fits.
void map_box_to_image(const InputSpec& input, int64_t height, int64_t width, float* box);

// Whether the input has the axes, and the 1 or 3 channels, that an image file can fill.
bool takes_images(const InputSpec& input);

// Returns a channel's value from a list that is empty, has one value for all channels, or has one
// for each.
float of_channel(const std::vector<float>& values, int64_t channel, float otherwise);

// Loads one image of the batch, in the input's type and layout. `place` is one of the offsets from
// find_images().
Array load_image(const ImageFile& file, int64_t place, const InputSpec& input);

// Returns what load_image() makes of each 8-bit pixel, in the input's type, with the shape
// [channels, 256].
Array pixel_values(const InputSpec& input);

// The reverse of load_image(), for showing a raw frame or a tensor: returns one image of the batch
// as 8-bit pixels, at the input's size.
Image frame_to_image(const InputSpec& input, const Array& values);

}  // namespace lamina::core
