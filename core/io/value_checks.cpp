#include "core/io/value_checks.hpp"

#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "core/base/paths.hpp"
#include "core/graph/frame_formats.hpp"
#include "core/io/preprocessing_names.hpp"

namespace lamina::core {
namespace {

// Returns the range of the finite values. If there are none, `low` is greater than `high`.
Interval extent_of(std::span<const float> values) {
  float low = INFINITY, high = -INFINITY;
  for (const float value : values) {
    if (!std::isfinite(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  return {low, high};
}

int64_t count_beyond(std::span<const float> values, Interval range, double widths) {
  const double margin = widths * range.width();
  return std::count_if(values.begin(), values.end(), [&](float value) {
    return value < range.low - margin || value > range.high + margin;
  });
}

bool is_normalized(const InputSpec& input) {
  const Preprocessing& how = input.preprocessing;
  const Interval range = normalized_range(how, DType::u8);
  return input.dtype == DType::f32 && how.format == Preprocessing::Format::none &&
         takes_images(input) && is_mean_known(input) && (range.low != 0 || range.high != 255);
}

Interval range_of_images(const InputSpec& input) {
  const Interval bytes = normalized_range(input.preprocessing, DType::u8);
  return keeps_16_bits(input) ? normalized_range(input.preprocessing, DType::u16) : bytes;
}

// Returns a few thousand 32-bit words from all over the file.
std::vector<float> words_as_floats(const Blob& bytes) {
  const int64_t count = bytes.size() / 4, step = count / 4096 | 1;
  std::vector<float> words;
  for (int64_t i = 0; i < count; i += step) {
    std::memcpy(&words.emplace_back(), bytes.data() + 4 * i, 4);
  }
  return words;
}

// Bytes, integers and doubles that are read as floats have exponents from all over the range.
// Infinities, large negative numbers and most NaNs do not count, since masks and depth maps hold
// them on purpose.
bool is_outlandish(float value) {
  return (value != 0 && std::abs(value) < 1e-15F) || (value > 1e15F && value < FLT_MAX) ||
         std::bit_cast<uint32_t>(value) == UINT32_MAX;
}

// Real floats have everyday exponents in every fourth byte only. Other data that looks so by chance
// still does when it is shifted by two bytes.
bool look_like_floats(const std::vector<float>& words) {
  const auto is_everyday = [](float value) {
    return std::abs(value) > 1e-6F && std::abs(value) < 1e5F;
  };
  int64_t nonzero = 0, everyday = 0, everyday_when_shifted = 0;
  for (const float word : words) {
    const auto bits = std::bit_cast<uint32_t>(word);
    nonzero += bits != 0 ? 1 : 0;
    everyday += is_everyday(word) ? 1 : 0;
    everyday_when_shifted += is_everyday(std::bit_cast<float>(std::rotl(bits, 16))) ? 1 : 0;
  }
  return nonzero >= 16 && everyday >= nonzero - nonzero / 100 &&
         everyday_when_shifted < nonzero / 2;
}

}  // namespace

void check_raw_extension(const std::string& path, const InputSpec& input) {
  const std::string extension = extension_of(path);
  const Preprocessing& how = input.preprocessing;
  const std::optional<ImageShape> shape = image_shape(input);
  const std::string format = extension == ".yuv" ? "nv12" : extension.substr(!extension.empty());
  if (format == "bin" || format == "raw" || format == "y") return;
  bool fits = name_among(format_names, how.format) == format;
  if (format == "rgb" || format == "bgr") {
    fits = input.dtype == DType::u8 && shape && shape->channels_last && shape->channels == 3 &&
           (how.channels == Preprocessing::Channels::bgr) == (format == "bgr");
  } else if (how.format == Preprocessing::Format::none) {
    // A model may also take such frames as they are, in an input that is no colour image.
    const bool is_420 = format == "nv12" || format == "nv21" || format == "i420";
    const bool is_colour = shape && shape->channels == 3;
    const bool is_grey = shape && shape->channels == 1 && (!is_420 || shape->height % 3 != 0);
    fits = input.dtype == DType::u8 && !is_colour && !is_grey;
  } else if (extension == ".yuv") {
    fits = is_yuv(how.format);
  }
  check(fits,
        "{} holds {} frames of bytes by its name, which {} does not take\ncompile with "
        "--input-format {}, or name the file .bin if it holds the input's own values",
        path, format, input.describe(), format);
}

void check_raw_type(const std::string& path, const Array& values, const InputSpec& input) {
  const std::vector<float> words = words_as_floats(values.data);
  constexpr const char* remedy = "\nsave it as a .npy file, which says its type";
  if (input.dtype == DType::f32) {
    const int64_t outlandish = std::count_if(words.begin(), words.end(), is_outlandish);
    if (outlandish < 4 || outlandish * 10 < std::ssize(words)) return;
    fail(
        "{} does not look like the float32 values that {} takes: read so, it is full of numbers "
        "such as {:g}{}{}",
        path, input.describe(), *std::find_if(words.begin(), words.end(), is_outlandish), remedy,
        takes_images(input) ? ", or for frames of bytes compile with --input-format" : "");
  }
  if (size_of(input.dtype) <= 4 &&
      values.count() % std::max<int64_t>(input.shape.product() * 4 / size_of(input.dtype), 1) ==
          0) {
    check(!look_like_floats(words),
          "{} looks like float32 values, such as {:g}, but {} takes integers{}", path,
          words.empty() ? 0 : words[words.size() / 2], input.describe(), remedy);
  }
}

void check_not_pixels(const std::string& name, const Array& values, DType stored,
                      const InputSpec& input) {
  if (!is_normalized(input)) return;
  const Interval expected = range_of_images(input), seen = extent_of(values.values<float>());
  const bool are_pixels = seen.low >= 0 && seen.high <= (keeps_16_bits(input) ? 65535 : 255) &&
                          seen.high > std::max(expected.high + expected.width() / 10, 16.0);
  check(stored != DType::u8 && !are_pixels,
        "{} holds plain pixels ({}, {}), but --mean and --scale give {} values of {}\nthey apply "
        "to image files only: give the images, or save (pixel - mean) * scale, or compile with "
        "--input-format for an artifact that takes bytes",
        name, stored, seen.describe(), input.describe(), expected.describe());
}

PreprocessingCheck::PreprocessingCheck(const InputSpec& input)
    : input_(input),
      applies_(is_normalized(input)),
      expected_(range_of_images(input)),
      seen_{INFINITY, -INFINITY} {}

void PreprocessingCheck::add(const Array& values) {
  const Interval extent = extent_of(values.values<float>());
  seen_ = {std::min(seen_.low, extent.low), std::max(seen_.high, extent.high)};
  count_ += values.count();
  impossible_ += count_beyond(values.values<float>(), expected_, 0.25);
}

void PreprocessingCheck::finish(const std::string& name) const {
  // Images differ in brightness and contrast, so a narrow range alone says little. Only two
  // patterns count: the range that a division by 255 leaves, and the range that a division by a
  // standard deviation leaves.
  const bool fills_unit = seen_.low >= 0 && seen_.low < 0.1 && seen_.high > 0.9 && seen_.high <= 1;
  const bool is_other_unit = fills_unit && expected_.width() > 1.5;
  const bool is_standardized =
      seen_.low < 0 && seen_.high > 0 && seen_.width() < 16 && expected_.low < -64;
  if (impossible_ * 20 <= count_ &&
      (keeps_16_bits(input_) || !(is_other_unit || is_standardized))) {
    return;
  }
  fail(
      "{} holds values of {}, but --mean and --scale give {} values of {}\nranges from these "
      "samples would not suit images: save (pixel - mean) * scale, or give the --mean and --scale "
      "that the samples were made with",
      name, seen_.describe(), input_.describe(), expected_.describe());
}

std::optional<Interval> calibrated_range(const Graph& graph, TensorId input) {
  if (graph[input].dtype != DType::f32) return {};
  std::optional<Interval> widest;
  for (const Node& node : graph.nodes) {
    if (std::find(node.inputs.begin(), node.inputs.end(), input) == node.inputs.end()) continue;
    // A conversion has one input. A quantized layer with more may read floats as they are.
    if (node.inputs.size() != 1 || node.outputs.empty() || node.outputs[0] == no_tensor) return {};
    const Tensor& result = graph[node.outputs[0]];
    if (!result.quantization || result.equalization) return {};
    const Interval range = real_range(result.dtype, result.quantization);
    if (!widest || range.width() > widest->width()) widest = range;
  }
  return widest;
}

std::string check_in_range(const std::string& name, const Array& array, Interval range,
                           const InputSpec& input) {
  const std::span<const float> values = array.values<float>();
  const Interval seen = extent_of(values);
  const auto contrast = [&] {
    return fmt::format("{} holds values of {}, but {} is quantized for {}", name, seen.describe(),
                       input.describe(), range.describe());
  };
  constexpr const char* remedy =
      "\nprepare it as the calibration data were, or calibrate with data like it";

  const auto is_fraction = [](float value) { return value != std::floor(value); };
  const bool is_normalized_for_pixels =
      takes_images(input) && range.width() > 100 && range.width() < 1000 && seen.width() > 0.25 &&
      seen.low >= -3 && seen.high <= 3 && std::any_of(values.begin(), values.end(), is_fraction);
  if (is_normalized_for_pixels)
    fail("{}, so it would collapse to a few values{}", contrast(), remedy);

  if (seen.low >= range.low && seen.high <= range.high) return {};
  // A background of zeros fits any range.
  const int64_t nonzero = std::ssize(values) - std::count(values.begin(), values.end(), 0.0F);
  if (count_beyond(values, range, 4) * 2 > nonzero) {
    fail("{}, so most of it would be clipped{}", contrast(), remedy);
  }
  const int64_t clipped = count_beyond(values, range, 0.1);
  return clipped * 10 > nonzero ? fmt::format("{}: {} of its {} values are clipped", contrast(),
                                              clipped, values.size())
                                : "";
}

}  // namespace lamina::core
