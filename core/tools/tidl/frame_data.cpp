#include "core/tools/tidl/frame_data.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/files.hpp"
#include "core/base/paths.hpp"
#include "core/base/words.hpp"
#include "core/graph/frame_formats.hpp"
#include "core/io/image.hpp"
#include "core/io/tensors.hpp"

namespace lamina::core::tidl {
namespace {

using Format = FrameData::Format;

struct ListLine {
  int number;
  std::vector<std::string> cells;
};

std::vector<ListLine> lines_of_list(const std::string& path) {
  const std::string content = read_text(path);
  std::vector<ListLine> lines;
  int number = 0;
  for (const std::string_view line : lines_of(content)) {
    ListLine parsed{++number, split(line, " \t,;\"")};
    if (!parsed.cells.empty() && !parsed.cells[0].starts_with('#')) lines.push_back(parsed);
  }
  return lines;
}

// The cells of a list's first line. Empty if the list cannot be read, which is reported later, when
// its frames are needed.
std::vector<std::string> first_cells(const std::string& list) {
  try {
    const std::vector<ListLine> lines = lines_of_list(list);
    return lines.empty() ? std::vector<std::string>{} : lines[0].cells;
  } catch (const Error&) {
    return {};
  }
}

// Whether a list's lines name a frame and then a segmenter's ground truth, rather than one path
// with a space in it.
bool names_ground_truth(const std::string& list) {
  const std::vector<std::string> cells = first_cells(list);
  return cells.size() > 1 && !extension_of(cells[0]).empty() && is_image_file(cells[1]) &&
         path_exists(locate(cells[0], list)) && !is_folder(locate(cells[0], list));
}

bool is_list(const FrameData& data, const std::string& path) {
  return data.format == Format::list || data.format == Format::raw_list ||
         (data.format == Format::by_extension && is_list_file(path));
}

bool is_interleaved(const InputSpec& input) {
  return takes_images(input) && image_shape(input)->channels_last &&
         image_shape(input)->channels > 1;
}

// Whether the input takes frames of plain pixels. Floats in a raw file then get the same scale and
// zero point as images do.
bool takes_frames(const InputSpec& input) {
  const Preprocessing::Format format = input.preprocessing.format;
  return format != Preprocessing::Format::none && !is_encoded(format);
}

Array frame_of(Array raw, const InputSpec& input) {
  const ImageShape shape = image_shape(input).value_or(ImageShape{});
  if (raw.dtype == DType::f32 && takes_frames(input)) {
    const Preprocessing& how = input.preprocessing;
    int64_t index = 0;
    for (float& value : raw.values<float>()) {
      const int64_t channel = index++ / (shape.height * shape.width);
      value = (value - of_channel(how.mean, channel, 0)) * of_channel(how.scale, channel, 1);
      if (input.dtype != DType::f32) value = std::nearbyint(value);
    }
    raw = raw.cast(input.dtype);
  }
  if (!is_interleaved(input)) return raw;
  Array frame = Array::zeros(raw.dtype, raw.shape);
  const int64_t pixels = shape.height * shape.width;
  copy_strided({shape.channels, pixels}, size_of(raw.dtype), raw.data.data(), {pixels, 1},
               frame.data.data(), {1, shape.channels});
  return frame;
}

class FrameOpener {
 public:
  FrameOpener(const FrameData& data, const std::vector<InputSpec>& inputs)
      : data_(data), inputs_(inputs) {}

  // Adds a file that holds the frames of `count` inputs, beginning with input `first`.
  void open(const std::string& path, size_t first, size_t count) {
    if (!is_list(data_, path)) return add_file(path, first, count);
    if (count > 1 || names_ground_truth(path)) return add_columns(path, first, count);
    for (const SampleFile& file : read_list_file(path)) {
      add_file(file.path, first, 1);
      if (file.label && first == 0) frames.labels.push_back(*file.label);
    }
  }

  Frames frames;

 private:
  DType raw_type(size_t input) const {
    return data_.raw_types.empty() ? inputs_[input].dtype
                                   : data_.raw_types[std::min(input, data_.raw_types.size() - 1)];
  }

  void add_file(const std::string& path, size_t first, size_t count) {
    const bool is_raw =
        data_.format == Format::raw || data_.format == Format::raw_list || is_raw_file(path);
    if (is_raw) return add_raw(path, first, count);
    // An archive of arrays names its inputs itself, while an image is given to every input.
    if (count > 1 && !is_image_file(path)) return frames.sources.push_back({.path = path});
    for (size_t i = first; i < first + count; ++i)
      frames.sources.push_back({fmt::format("#{}", i), path});
  }

  void add_raw(const std::string& path, size_t first, size_t count) {
    const bool is_real = raw_type(first) == DType::f32 && takes_frames(inputs_[first]);
    if (count == 1 && !is_real && !is_interleaved(inputs_[first])) {
      const DType dtype = data_.raw_types.empty() ? DType::unknown : raw_type(first);
      return frames.sources.push_back(
          {fmt::format("#{}", first), path, {}, Source::Kind::raw, dtype});
    }
    int64_t stride = 0;
    std::vector<std::string> parts;
    for (size_t i = first; i < first + count; ++i) {
      stride += byte_count(raw_type(i), inputs_[i].shape);
      parts.push_back(fmt::format("{} {}", raw_type(i), inputs_[i].shape));
    }
    const InputFile file(path);
    check(file.size() > 0, "{} is empty", path);
    check(stride > 0 && file.size() % stride == 0,
          "{} has {} bytes, which is no multiple of the {} bytes of {}", path, file.size(), stride,
          joined(parts, " and "));
    int64_t offset = 0;
    for (size_t i = first; i < first + count; ++i) {
      SampleReader reader =
          dense_reader(file, offset, stride, file.size() / stride, raw_type(i), inputs_[i]);
      reader.read = [planes = reader.read, input = inputs_[i]](int64_t item) {
        return frame_of(planes(item), input);
      };
      frames.sources.push_back(
          {.input = fmt::format("#{}", i), .path = path, .reader = std::move(reader)});
      offset += byte_count(raw_type(i), inputs_[i].shape);
    }
  }

  void add_columns(const std::string& list, size_t first, size_t count) {
    const std::vector<ListLine> lines = lines_of_list(list);
    check(!lines.empty(), "{} is empty: it should name a file on each line", list);
    std::vector<std::string> problems;
    for (const auto& line : lines) {
      const std::vector<std::string>& cells = line.cells;
      collect(problems, fmt::format("{}:{}: ", list, line.number), [&] {
        check(cells.size() >= count, "the net has {} inputs, but the line names {}", count,
              counted(std::ssize(cells), "file"));
        for (size_t i = 0; i < count; ++i) {
          const std::string path = locate(cells[i], list);
          check(path_exists(path), "there is no file {}", in_quotes(path));
          add_file(path, first + i, 1);
        }
      });
      const auto label = cells.size() > count ? to_integer(cells[count]) : std::nullopt;
      if (label && first == 0) frames.labels.push_back(*label);
      if (cells.size() > count && first == 0 && is_image_file(cells[count]))
        frames.masks.push_back(locate(cells[count], list));
    }
    if (!problems.empty()) throw Problems(list + " cannot be used", problems);
  }

  const FrameData& data_;
  const std::vector<InputSpec>& inputs_;
};

}  // namespace

FrameData translate_data(KeyFile& file, size_t input_count) {
  const bool is_sample = file.has("sampleInData");
  const char* key = is_sample ? "sampleInData" : "inData";
  FrameData data{.input_count = input_count};
  data.count = std::max<int64_t>(
      file.integer(is_sample ? "numSampleInData" : "numFrames", -1, INT32_MAX).value_or(0), 0);
  for (size_t i = 0; i < input_count && file.has("rawDataInElementType"); ++i) {
    data.raw_types.push_back(file.element_type("rawDataInElementType", i).value_or(DType::unknown));
  }
  if (std::count(data.raw_types.begin(), data.raw_types.end(), DType::unknown) > 0) {
    if (std::count(data.raw_types.begin(), data.raw_types.end(), DType::unknown) <
        std::ssize(data.raw_types)) {
      file.refuse("rawDataInElementType", "give a type for every input, or for none");
    }
    data.raw_types.clear();
  }
  const std::optional<int64_t> format = file.integer("inFileFormat", 0, 5);
  if (format == 4) {
    file.ignore(key, "inFileFormat asks for random data");
    data.format = Format::random;
    return data;
  }

  const std::string written = file.word(key);
  if (written.empty()) return data;
  const bool is_one = input_count == 1 || path_exists(file.input_path(written));
  data.paths = is_one ? std::vector{written} : file.names(key);
  if (data.paths.size() != 1 && data.paths.size() != input_count) {
    file.refuse(
        key, fmt::format("the model has {} inputs: name one file, or one for each", input_count));
    data.paths.clear();
    return data;
  }
  for (std::string& path : data.paths) path = file.input_path(path);

  const std::string& path = data.paths[0];
  const bool is_known = is_image_file(path) || is_raw_file(path) ||
                        is_described_tensor_file(path) || is_list_file(path) || is_folder(path);
  const bool is_tda2 = file.dialect() == Dialect::tda2;
  if (file.is_on("rawSampleInData") || format == 1 ||
      (is_tda2 && !is_sample && !format && !is_known)) {
    data.format = Format::raw;
  } else if (format > 2) {
    data.format = Format::raw_list;
  } else if (format.value_or(is_tda2 ? 0 : 2) == 2 && !is_known) {
    data.format = Format::list;
  }
  return data;
}

bool holds_images(const FrameData& data) {
  if (data.paths.empty() || data.format == Format::raw || data.format == Format::raw_list)
    return false;
  const std::string& path = data.paths[0];
  if (!is_list(data, path)) return is_image_file(path) || is_folder(path);
  const std::vector<std::string> cells = first_cells(path);
  return std::any_of(cells.begin(), cells.end(), is_image_file);
}

bool suits_calib(const FrameData& data, bool as_stored) {
  if (data.paths.empty()) return true;
  if (data.paths.size() != data.input_count || data.format == Format::raw_list) return false;
  return std::all_of(data.paths.begin(), data.paths.end(), [&](const std::string& path) {
    bool is_raw = data.format == Format::raw || is_raw_file(path);
    if (is_list(data, path)) {
      if (names_ground_truth(path)) return false;
      const std::vector<std::string> cells = first_cells(path);
      is_raw = std::any_of(cells.begin(), cells.end(), is_raw_file);
    }
    return as_stored || !is_raw;
  });
}

bool takes_raw_as_stored(const FrameData& data, const std::vector<InputSpec>& inputs) {
  return data.raw_types.empty() &&
         std::none_of(inputs.begin(), inputs.end(), [](const InputSpec& input) {
           return is_interleaved(input) || (input.dtype == DType::f32 && takes_frames(input));
         });
}

const char* calib_format(const FrameData& data) {
  constexpr const char* names[] = {nullptr, "raw", "list", "list", "random"};
  return names[static_cast<int>(data.format)];
}

Frames open_frames(const FrameData& data, const std::vector<InputSpec>& inputs) {
  FrameOpener opener(data, inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (data.format == Format::random) {
      opener.frames.sources.push_back(
          {fmt::format("#{}", i), "random", random_values(inputs[i].dtype, inputs[i].shape, i)});
    } else if (i < data.paths.size()) {
      opener.open(data.paths[i], i, data.paths.size() == 1 ? inputs.size() : 1);
    }
  }
  return std::move(opener.frames);
}

}  // namespace lamina::core::tidl
