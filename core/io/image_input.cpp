#include "core/io/image_input.hpp"

#include <cmath>
#include <numeric>

#include "core/graph/frame_formats.hpp"
#include "core/io/frame_coding.hpp"
#include "core/io/levels.hpp"
#include "core/io/tensors.hpp"

namespace lamina::core {
namespace {

// Returns the image at the input's size, as f32 [height, width, 1 or 3]. With `to_bytes`, 16-bit
// pixels are scaled to 0..255.
Array fitted_pixels(const Image& image, const ImageShape& shape, Preprocessing how, bool to_bytes) {
  constexpr float levels_per_byte = 65535.0F / 255;
  if (to_bytes) how.pad_value *= levels_per_byte;
  const Image fitted = fit_image(image, shape.height, shape.width, how);
  Array pixels =
      Array{fitted.dtype, {fitted.height, fitted.width, fitted.channels}, fitted.pixels}.cast(
          DType::f32);
  if (to_bytes) {
    for (float& value : pixels.values<float>()) value /= levels_per_byte;
  }
  return pixels;
}

// `pixels` are as fitted_pixels() gives them.
Array normalized(const Array& pixels, const Normalization& how, const InputSpec& input) {
  const ImageShape shape = *image_shape(input);
  const int64_t count = shape.height * shape.width, stored = pixels.shape[2];
  const bool rounds = input.dtype != DType::f32 && input.dtype != DType::f64;
  const bool is_bgr = input.preprocessing.channels == Preprocessing::Channels::bgr;
  const Array values = Array::zeros(DType::f32, {shape.channels * count});
  float* out = values.values<float>().data();
  for (int64_t channel = 0; channel < shape.channels; ++channel) {
    const float* from = pixels.values<float>().data() + (stored == 1 ? 0
                                                         : is_bgr    ? 2 - channel
                                                                     : channel);
    const float mean = of_channel(how.mean, channel, 0), scale = of_channel(how.scale, channel, 1);
    const float step = how.is_real ? input.quantization.scale(channel) : 1;
    const auto zero = static_cast<float>(how.is_real ? input.quantization.zero_point(channel) : 0);
    for (int64_t i = 0; i < count; ++i) {
      const float value = (from[i * stored] - mean) * scale;
      out[shape.channels_last ? i * shape.channels + channel : channel * count + i] =
          rounds ? std::nearbyint(value / step) + zero : value;
    }
  }
  return values.cast(input.dtype);
}

bool is_colour_count(int64_t extent) { return extent == 1 || extent == 3; }

}  // namespace

std::string InputSpec::describe() const {
  return fmt::format("input {} ({} {})", in_quotes(name), dtype, shape);
}

std::vector<InputSpec> input_specs(const Graph& graph) {
  std::vector<InputSpec> specs;
  for (const Input& input : graph.inputs) {
    const Tensor& tensor = graph[input.tensor];
    // The scale of a camera frame is for the layers that read the frame. It plays no part in
    // turning an image into a frame.
    const bool is_frame = input.preprocessing.format != Preprocessing::Format::none;
    specs.push_back({input.name, tensor.dtype, tensor.shape, input.preprocessing,
                     is_frame ? Quantization{} : tensor.quantization, tensor.name});
  }
  return specs;
}

std::optional<ImageShape> image_shape(const InputSpec& input) {
  using enum Preprocessing::Layout;
  const Dims& shape = input.shape;
  if (shape.size() < 3 || shape.size() > 4) return {};
  if (is_encoded(input.preprocessing.format)) {
    const std::optional<Dims> images = images_in(input.preprocessing.format, shape);
    if (!images) return {};
    return ImageShape{shape[0], 3, (*images)[2], (*images)[3]};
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

ImageShape fitted_shape(const InputSpec& input) {
  ImageShape shape = image_shape(input).value();
  if (input.preprocessing.scales_frames()) {
    shape.height = input.preprocessing.fitted_height;
    shape.width = input.preprocessing.fitted_width;
  }
  return shape;
}

std::vector<ImageFit> fits_of_image(const InputSpec& input, int64_t height, int64_t width) {
  std::vector<ImageFit> fits;
  if (!takes_images(input)) return fits;
  const Preprocessing& how = input.preprocessing;
  const ImageShape own = *image_shape(input);
  if (how.scales_frames())
    fits.push_back(fit_of(how, {0, 0, own.width, own.height}, how.fitted_height, how.fitted_width));
  if (height > 0 && width > 0)
    fits.push_back(fit_to_input(how, {0, 0, width, height}, own.height, own.width));
  return fits;
}

void map_box_to_image(const InputSpec& input, int64_t height, int64_t width, float* box) {
  for (const ImageFit& fit : fits_of_image(input, height, width)) fit.map_box(box);
}

bool takes_images(const InputSpec& input) {
  const std::optional<ImageShape> shape = image_shape(input);
  return shape && is_colour_count(shape->channels) && shape->batch > 0 && shape->height > 0 &&
         shape->width > 0;
}

float of_channel(const std::vector<float>& values, int64_t channel, float otherwise) {
  return values.empty() ? otherwise : values[channel % std::ssize(values)];
}

Array load_image(const ImageFile& file, int64_t place, const InputSpec& input) {
  check(takes_images(input), "{} is an image, which {} does not take", file.path, input.describe());
  const ImageShape shape = *image_shape(input);
  const Preprocessing& how = input.preprocessing;
  const bool encodes = is_encoded(how.format);
  Image image = read_image(file, place);
  if (!encodes && (shape.channels == 1 || how.channels == Preprocessing::Channels::gray)) {
    image = to_grey(image);
  }
  const bool to_bytes = image.dtype == DType::u16 && (encodes || !keeps_16_bits(input));
  const Array pixels = fitted_pixels(image, shape, how, to_bytes);
  if (encodes) return converted(encode_frame(pixels, how), input.dtype);
  try {
    const DType type = to_bytes ? DType::u8 : image.dtype;
    const Normalization normalization = normalization_for(input, type);
    if (type != DType::u8) check_measurements_fit(pixels, normalization, input);
    return normalized(pixels, normalization, input);
  } catch (const Error& error) {
    fail("{} does not fit {}: {}", file.path, input.describe(), error.what());
  }
}

Array pixel_values(const InputSpec& input) {
  constexpr int64_t levels = 256;
  const int64_t channels = image_shape(input).value().channels;
  const Array ramp = Array::zeros(DType::f32, {1, levels, 1});
  std::iota(ramp.values<float>().begin(), ramp.values<float>().end(), 0.0F);
  InputSpec row = input;
  row.shape = {1, channels, 1, levels};
  row.preprocessing.layout = Preprocessing::Layout::channels_first;
  const Array values = normalized(ramp, normalization_for(input, DType::u8), row);
  return {values.dtype, {channels, levels}, values.data};
}

Image frame_to_image(const InputSpec& input, const Array& values) {
  check(takes_images(input), "{} takes no images", input.describe());
  const ImageShape shape = *image_shape(input);
  check(values.count() >= input.shape.product() / shape.batch, "{} values are no image for {}",
        values.count(), input.describe());
  const Preprocessing& how = input.preprocessing;
  if (is_encoded(how.format))
    return decode_frame(values.values<uint8_t>().data(), shape.height, shape.width, how);

  const Normalization levels = normalization_for(input, DType::u8);
  const std::vector<float> stored = values.to_vector<float>();
  const int64_t count = shape.height * shape.width;
  Image image = Image::zeros(shape.height, shape.width, shape.channels, DType::u8);
  for (int64_t c = 0; c < shape.channels; ++c) {
    const float mean = of_channel(levels.mean, c, 0), scale = of_channel(levels.scale, c, 1);
    const float step = levels.is_real ? input.quantization.scale(c) : 1;
    const auto zero = static_cast<float>(levels.is_real ? input.quantization.zero_point(c) : 0);
    const bool is_bgr = how.channels == Preprocessing::Channels::bgr;
    uint8_t* to = image.at<uint8_t>(0) + (is_bgr ? shape.channels - 1 - c : c);
    for (int64_t i = 0; i < count; ++i) {
      const float value = stored[shape.channels_last ? i * shape.channels + c : c * count + i];
      const float pixel = (value - zero) * step / scale + mean;
      to[i * shape.channels] = std::isnan(pixel) ? 0 : to_pixel<uint8_t>(pixel);
    }
  }
  return image;
}

}  // namespace lamina::core
