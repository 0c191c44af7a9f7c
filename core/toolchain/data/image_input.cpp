#include "core/toolchain/data/image_input.hpp"

#include <cmath>

#include "core/toolchain/data/image.hpp"
#include "core/toolchain/data/tensors.hpp"

namespace lamina::core {
namespace {

// BT.601 with limited range, as cameras give it: rows of Y, then of U and V per 2x2 block.
Array to_nv12(const Image& image) {
  Array frame = Array::zeros(DType::u8, {image.height * 3 / 2, image.width});
  uint8_t* out = frame.values<uint8_t>().data();
  const auto mix = [&](int64_t y, int64_t x, float red, float green, float blue) {
    const uint8_t* rgb = image.at(y, x);
    return (red * rgb[0] + green * rgb[1] + blue * rgb[2]) / 255;
  };
  const auto chroma = [&](int64_t y, int64_t x, float red, float green, float blue) {
    float sum = 0;
    for (int i = 0; i < 4; ++i) sum += mix(y + i / 2, x + i % 2, red, green, blue);
    return to_pixel(128 + sum / 4);
  };
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x)
      *out++ = to_pixel(16 + mix(y, x, 65.481F, 128.553F, 24.966F));
  }
  for (int64_t y = 0; y < image.height; y += 2) {
    for (int64_t x = 0; x < image.width; x += 2) {
      *out++ = chroma(y, x, -37.797F, -74.203F, 112);
      *out++ = chroma(y, x, 112, -93.786F, -18.214F);
    }
  }
  return frame;
}

float of_channel(const std::vector<float>& values, int64_t channel, float otherwise) {
  return values.empty() ? otherwise : values[channel % std::ssize(values)];
}

bool is_colour_count(int64_t extent) { return extent == 1 || extent == 3; }

}  // namespace

std::string InputSpec::describe() const {
  return text("input ", in_quotes(name), " (", dtype, " ", shape, ")");
}

std::vector<InputSpec> input_specs(const Graph& graph) {
  std::vector<InputSpec> specs;
  for (const Input& input : graph.inputs) {
    const Tensor& tensor = graph[input.tensor];
    specs.push_back({input.name, tensor.dtype, tensor.shape, input.preprocessing});
  }
  return specs;
}

std::optional<ImageShape> image_shape(const InputSpec& input) {
  using enum Preprocessing::Layout;
  const Dims& shape = input.shape;
  if (shape.size() < 3 || shape.size() > 4) return {};
  if (input.preprocessing.format == Preprocessing::Format::nv12) {
    if (shape.size() != 3 || shape[1] % 3 != 0 || shape[2] % 2 != 0) return {};
    return ImageShape{shape[0], 3, shape[1] / 3 * 2, shape[2]};
  }

  const int64_t batch = shape.size() == 4 ? shape[0] : 1;
  const Dims axes = shape.slice(shape.size() - 3);
  const bool looks_last = is_colour_count(axes[2]) && !is_colour_count(axes[0]);
  const Preprocessing::Layout layout = input.preprocessing.layout;
  if (layout == channels_last || (layout == guess && looks_last)) {
    return ImageShape{batch, axes[2], axes[0], axes[1], true};
  }
  return ImageShape{batch, axes[0], axes[1], axes[2], false};
}

bool takes_images(const InputSpec& input) {
  const std::optional<ImageShape> shape = image_shape(input);
  return shape && is_colour_count(shape->channels) && shape->batch > 0 && shape->height > 0 &&
         shape->width > 0;
}

Array load_image(const std::string& path, const InputSpec& input) {
  check(takes_images(input), path, " is an image, which ", input.describe(), " does not take");
  const ImageShape shape = *image_shape(input);
  const Preprocessing& how = input.preprocessing;
  const bool is_nv12 = how.format == Preprocessing::Format::nv12;
  const bool is_grey =
      !is_nv12 && (shape.channels == 1 || how.channels == Preprocessing::Channels::gray);
  const Image image = fit_image(read_image(path, is_grey ? 1 : 3), shape.height, shape.width, how);
  if (is_nv12) return converted(to_nv12(image), input.dtype);

  const int64_t pixels = shape.height * shape.width;
  const bool rounds = input.dtype != DType::f32 && input.dtype != DType::f64;
  const Array values = Array::zeros(DType::f32, {shape.channels * pixels});
  float* out = values.values<float>().data();
  for (int64_t channel = 0; channel < shape.channels; ++channel) {
    const int64_t from = is_grey                                        ? 0
                         : how.channels == Preprocessing::Channels::bgr ? 2 - channel
                                                                        : channel;
    const float mean = of_channel(how.mean, channel, 0), scale = of_channel(how.scale, channel, 1);
    for (int64_t i = 0; i < pixels; ++i) {
      const float value = (image.pixels[i * image.channels + from] - mean) * scale;
      out[shape.channels_last ? i * shape.channels + channel : channel * pixels + i] =
          rounds ? std::nearbyint(value) : value;
    }
  }
  return values.cast(input.dtype);
}

}  // namespace lamina::core
