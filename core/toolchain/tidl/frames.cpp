#include "core/toolchain/tidl/frames.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/toolchain/compiler/boundary.hpp"
#include "core/toolchain/data/image.hpp"
#include "core/toolchain/data/paths.hpp"
#include "core/toolchain/data/tensors.hpp"
#include "core/toolchain/words.hpp"

namespace lamina::core::tidl {
namespace {

using Numbers = std::vector<double>;

std::string element_type(KeyFile& file, const char* key, int64_t fallback, size_t input) {
  constexpr const char* types[] = {"uint8", "int8", "uint16", "int16", "", "", "float32"};
  const std::string type = types[file.integer(key, 0, 6, input).value_or(fallback)];
  if (type.empty()) file.refuse(key, "the types are 0 u8, 1 s8, 2 u16, 3 s16 and 6 f32");
  return type.empty() ? "uint8" : type;
}

std::string listed(const Numbers& numbers) {
  std::vector<std::string> words;
  for (const double number : numbers) {
    char digits[32];
    words.emplace_back(
        digits, std::to_chars(digits, digits + sizeof digits, static_cast<float>(number)).ptr);
  }
  return joined(words, ",");
}

Numbers scaled(Numbers numbers, double factor, double offset = 0) {
  for (double& number : numbers) number = number * factor + offset;
  return numbers;
}

class InputTranslator {
 public:
  InputTranslator(KeyFile& file, const ModelInput& input) : file_(file), input_(input) {}

  std::vector<Setting> translate() {
    translate_size();
    const bool is_old = file_.dialect() == Dialect::tda2;
    type_ = element_type(file_, "inElementType", is_old ? 1 : 0, input_.index);
    if (type_ != "uint8") set("input-type", type_);
    set("resize-filter", "bilinear");
    if (is_old) {
      translate_tda2();
    } else {
      translate_tda4();
    }
    return std::move(settings_);
  }

 private:
  void set(const char* key, const std::string& value) {
    settings_.push_back({key, input_.name, value});
  }

  std::optional<int64_t> integer(const char* key, int64_t least, int64_t most) {
    return file_.integer(key, least, most, input_.index);
  }

  void translate_size() {
    const Dims declared = input_.shape.value_or(Dims::filled(4, -1));
    size_ = image_shape({.shape = declared}).value_or(ImageShape{});
    if (declared.size() != 4) return;
    // Caffe's files declare the batch that they were trained with.
    if (input_.is_caffe || size_.batch < 0) size_.batch = 1;
    for (const auto& [key, extent] : {std::pair("numBatches", &size_.batch),
                                      {"inNumChannels", &size_.channels},
                                      {"inHeight", &size_.height},
                                      {"inWidth", &size_.width}}) {
      // TIDL's own default, -1, means the model's.
      if (const int64_t given = integer(key, -1, INT32_MAX).value_or(-1); given > 0)
        *extent = given;
    }
    const Dims shape = size_.channels_last
                           ? Dims{size_.batch, size_.height, size_.width, size_.channels}
                           : Dims{size_.batch, size_.channels, size_.height, size_.width};
    if (!has_open_axis(shape) && shape != declared) {
      set("shape", text(shape[0], "x", shape[1], "x", shape[2], "x", shape[3]));
    }
  }

  // A list has a value for each channel, or for each channel of each input.
  Numbers per_channel(const char* key, double fallback) {
    Numbers values = file_.numbers(key);
    if (values.empty()) return {fallback};
    if (size_.channels > 0 && std::ssize(values) > size_.channels) {
      const int64_t first =
          std::min<int64_t>(input_.index * size_.channels, std::ssize(values) - size_.channels);
      values = Numbers(values.begin() + first, values.begin() + first + size_.channels);
    }
    return values;
  }

  std::optional<double> quantization_factor() {
    const Numbers factors = file_.numbers("inQuantFactor");
    if (factors.empty()) return {};
    const double factor = factors[std::min(input_.index, factors.size() - 1)];
    if (factor <= 0 && factor != -1) file_.refuse("inQuantFactor", "it should be above 0");
    return factor > 0 ? std::optional(factor) : std::nullopt;
  }

  void normalise(const char* mean_key, const Numbers& mean, const char* scale_key,
                 const Numbers& scale) {
    if (mean != Numbers{0}) set(mean_key, listed(mean));
    if (scale != Numbers{1}) set(scale_key, listed(scale));
  }

  void resize_tda2(int64_t type) {
    if (type == 2 && size_.height > 0 && size_.width > 0) {
      set("resize",
          text("crop:", ceil_div(size_.height * 8, 7), "x", ceil_div(size_.width * 8, 7)));
    } else if (type <= 1) {
      const auto suits = [](int64_t side) { return side < 0 || (side >= 128 && side <= 256); };
      if (suits(size_.height) && suits(size_.width)) return set("resize", "crop:256x256");
      file_.approximate("preProcType",
                        "images are stretched: a crop of 256x256 does not suit this size");
    }
  }

  void translate_tda2() {
    const int64_t type = file_.integer("preProcType", 0, 256).value_or(0);
    if (type > 6 && type != 256) file_.refuse("preProcType", "the types are 0 to 6, and 256");
    set("input-format", "planar");
    set("channels", type <= 1 || type == 4 || (type == 256 && input_.is_caffe) ? "bgr" : "rgb");
    resize_tda2(type);

    const bool is_centred = type == 2 || type == 5;
    Numbers mean{is_centred ? 128.0 : 0}, scale{1};
    if (type == 1) mean = {104, 117, 123};
    if (type == 6)
      std::tie(mean, scale) =
          std::pair(Numbers{123.68, 116.28, 103.53}, Numbers{1 / 58.395, 1 / 57.12, 1 / 57.375});
    if (type == 256)
      std::tie(mean, scale) = std::pair(per_channel("inMean", 0), per_channel("inScale", 1));

    // The factor is in 256ths. Without it, TensorFlow's preprocessing means values of -1 to 1.
    const std::optional<double> given = quantization_factor();
    const double factor = given ? *given / 256 : is_centred && !input_.is_caffe ? 128 : 1;
    if (type_ != "int8") return normalise("mean", mean, "scale", scaled(scale, 1 / factor));

    // Signed frames hold values that are normalised already.
    const double largest = 128 * std::abs(*std::max_element(scale.begin(), scale.end()));
    const double step = scale == Numbers{1} || given || largest == 0
                            ? factor
                            : std::exp2(std::floor(std::log2(110 / largest)));
    normalise("frame-mean", mean, "frame-scale", scale == Numbers{1} ? scale : scaled(scale, step));
    normalise("mean", {0}, "scale", {1 / step});
    if (mean == Numbers{0} && scale == Numbers{1}) {
      file_.approximate(
          file_.has("inElementType") ? "inElementType" : "sampleInData",
          "frames are signed, so pixels above 127 do not fit: set inElementType = 0 for pixels");
    }
  }

  void translate_tda4() {
    const std::string channels = integer("inDataFormat", 0, 1).value_or(1) == 0 ? "bgr" : "rgb";
    const bool is_interleaved = integer("inLayout", 0, 1).value_or(0) == 1;
    const bool is_nv12 = integer("inYuvFormat", -1, 0).value_or(-1) == 0;
    if (is_interleaved && size_.channels > 1 && size_.channels != 3) {
      file_.refuse("inLayout", "interleaved frames need 3 channels");
    }
    set("input-format", is_nv12                                 ? "nv12"
                        : is_interleaved && size_.channels != 1 ? channels
                                                                : "planar");
    set("channels", channels);

    const int64_t height =
        std::max(integer("resizeHeight", -1, max_image_side).value_or(-1), size_.height);
    const int64_t width =
        std::max(integer("resizeWidth", -1, max_image_side).value_or(-1), size_.width);
    const bool keeps_aspect = integer("inResizeType", 0, 1).value_or(0) == 1;
    if (height > 0 && width > 0 &&
        (keeps_aspect || height != size_.height || width != size_.width)) {
      set("resize", keeps_aspect ? text("crop:", std::min(height, width))
                                 : text("crop:", height, "x", width));
    }

    // ((integer - zero point) / factor - mean) * scale
    const bool normalises = integer("inDataNorm", 0, 1).value_or(0) == 1;
    const double factor = quantization_factor().value_or(1);
    const auto zero_point =
        static_cast<double>(integer("inZeroPoint", INT16_MIN, UINT16_MAX).value_or(0));
    normalise("mean",
              scaled(normalises ? per_channel("inMean", 0) : Numbers{0}, factor, zero_point),
              "scale", scaled(normalises ? per_channel("inScale", 1) : Numbers{1}, 1 / factor));
    if (!normalises) {
      for (const char* key : {"inMean", "inScale"}) file_.ignore(key, "inDataNorm is not 1");
    }
  }

  KeyFile& file_;
  const ModelInput& input_;
  ImageShape size_;  // -1 where neither model nor file says.
  std::string type_;
  std::vector<Setting> settings_;
};

}  // namespace

FrameData translate_data(KeyFile& file, size_t input_count) {
  const bool is_sample = file.has("sampleInData");
  const char* key = is_sample ? "sampleInData" : "inData";
  FrameData data;
  data.count = std::max<int64_t>(
      file.integer(is_sample ? "numSampleInData" : "numFrames", -1, INT32_MAX).value_or(0), 0);
  const std::optional<int64_t> format = file.integer("inFileFormat", 0, 4);
  if (format == 4) {
    file.ignore(key, "inFileFormat asks for random data");
    data.format = "random";
    return data;
  }

  if (input_count > 1) {
    data.paths = file.names(key);
  } else if (!file.word(key).empty()) {
    data.paths = {file.word(key)};
  }
  if (data.paths.empty()) return data;
  if (data.paths.size() != input_count) {
    file.refuse(key, text("the model has ", input_count,
                          " inputs: name a file for each, with commas between"));
  }
  for (std::string& path : data.paths) path = file.input_path(path);

  const std::string& path = data.paths[0];
  const bool is_plain = is_image_file(path) || is_raw_file(path) ||
                        is_described_tensor_file(path) || is_list_file(path) || is_folder(path);
  const bool is_old = file.dialect() == Dialect::tda2;
  if (file.is_on("rawSampleInData") || format == 1 ||
      (is_old && !is_sample && !format && !is_plain)) {
    data.format =
        file.has("rawDataInElementType") ? element_type(file, "rawDataInElementType", 0, 0) : "raw";
  } else if (format.value_or(is_old ? 0 : 2) >= 2 && !is_plain) {
    data.format = "list";
  }
  return data;
}

std::vector<Setting> translate_input(KeyFile& file, const ModelInput& input) {
  return InputTranslator(file, input).translate();
}

}  // namespace lamina::core::tidl
