#include "core/toolchain/data/samples.hpp"

#include <algorithm>
#include <cstring>

#include "core/graph/files.hpp"
#include "core/graph/shell.hpp"
#include "core/toolchain/data/image.hpp"
#include "core/toolchain/data/paths.hpp"
#include "core/toolchain/data/tensors.hpp"
#include "core/toolchain/words.hpp"

namespace lamina::core {
namespace {

// How many inputs of that shape an array holds, or 0 if it does not fit. They may be joined on the
// first axis or stacked on a new one, and a first axis of 1 may be left out.
int64_t count_samples(const Dims& held, const Dims& input) {
  if (held == input) return 1;
  if (held.size() == input.size() + 1 && held.slice(1) == input) return held[0];
  if (input.empty() || input[0] == 0) return 0;
  if (input[0] == 1 && held == input.slice(1)) return 1;
  const bool is_joined =
      !held.empty() && held.slice(1) == input.slice(1) && held[0] % input[0] == 0;
  return is_joined ? held[0] / input[0] : 0;
}

// The sources of each input.
std::vector<std::vector<Source>> assign(const std::vector<InputSpec>& inputs,
                                        const std::vector<Source>& sources,
                                        std::vector<std::string>& problems) {
  std::vector<std::string> names, quoted;
  for (const InputSpec& input : inputs) quoted.push_back(in_quotes(names.emplace_back(input.name)));

  std::vector<std::vector<Source>> assigned(inputs.size());
  for (const Source& source : sources) {
    if (source.input.empty()) continue;
    if (const std::optional<size_t> index = source.named_among(names)) {
      assigned[*index].push_back(source);
    } else {
      problems.push_back(text("there is no input ", in_quotes(source.input), " for ", source.path,
                              "\nthe model's inputs: ", joined(quoted)));
    }
  }
  size_t next = 0;
  for (const Source& source : sources) {
    if (!source.input.empty()) continue;
    while (inputs.size() > 1 && next < inputs.size() && !assigned[next].empty()) ++next;
    if (next < inputs.size()) {
      assigned[next].push_back(source);
    } else {
      problems.push_back(text(source.path, " is one too many: the model has ",
                              counted(std::ssize(inputs), "input")));
    }
  }
  return assigned;
}

std::vector<SampleFile> files_of(const Source& source, const Feedback& feedback) {
  if (source.values) return {{source.path}};
  if (is_folder(source.path)) return read_sample_folder(source.path, feedback);
  const bool is_list = source.kind == Source::Kind::list ||
                       (source.kind == Source::Kind::by_extension && is_list_file(source.path));
  return is_list ? read_list_file(source.path) : std::vector<SampleFile>{{source.path}};
}

}  // namespace

Source Source::parse(const std::string& words) {
  const size_t first = words.find('=');
  if (first == std::string::npos || path_exists(words)) return {.path = words};
  size_t equals = first;
  while (equals != std::string::npos && !path_exists(words.substr(equals + 1))) {
    equals = words.find('=', equals + 1);
  }
  if (equals == std::string::npos) equals = first;
  return {words.substr(0, equals), words.substr(equals + 1)};
}

std::optional<size_t> Source::named_among(const std::vector<std::string>& names) const {
  const auto found = std::find(names.begin(), names.end(), input);
  if (found != names.end()) return found - names.begin();
  const int64_t place = input.starts_with('#') ? to_integer(input.substr(1)).value_or(-1) : -1;
  return place >= 0 && place < std::ssize(names) ? std::optional<size_t>(place) : std::nullopt;
}

std::vector<Source> Source::parse(const std::vector<std::string>& list) {
  std::vector<Source> sources;
  for (const std::string& words : list) sources.push_back(parse(words));
  return sources;
}

Array SampleSet::Feed::read_values(const Entry& entry) const {
  if (entry.values) return *entry.values;
  return entry.raw_dtype != DType::unknown
             ? read_raw_file(entry.file.path, entry.raw_dtype, input.shape)
             : read_tensor_file(entry.file.path);
}

void SampleSet::Feed::add(const SampleFile& file, const Source& source) {
  const std::string& path = file.path;
  Entry entry{.file = file, .first_item = items, .values = source.values};
  if (!source.values && (source.kind == Source::Kind::raw || is_raw_file(path))) {
    entry.raw_dtype = source.raw_dtype != DType::unknown ? source.raw_dtype : input.dtype;
  } else if (!source.values && !is_described_tensor_file(path)) {
    map_file(path);  // That it is missing matters more than what it is.
    check(is_image_file(path) || extension_of(path).empty(), path,
          " is no image, tensor file (.npy, .pb, .bin, .raw, .y) or list (.txt)");
    check_image(path);
    check(takes_images(input), path, " is an image, but ", input.describe(),
          " has no axis of 1 or 3 channels: give it a tensor file");
    entry.is_image = true;
  }
  if (!entry.is_image) {
    const Array values = read_values(entry);
    const int64_t samples = count_samples(values.shape, input.shape);
    check(samples > 0, path, " has the shape ", values.shape, ", which does not fit ",
          input.describe(), "\nfor several samples, make the first axis a multiple");
    entry.items = samples * batch;
    if (samples > 1) entry.values = values;
    has_integers_for_floats |= input.dtype == DType::f32 && size_of(values.dtype) == 1;
  }
  items += entry.items;
  entries.push_back(std::move(entry));
}

const SampleSet::Entry& SampleSet::Feed::entry_of(int64_t item) const {
  return *std::partition_point(entries.begin(), entries.end() - 1, [&](const Entry& entry) {
    return entry.first_item + entry.items <= item;
  });
}

Array SampleSet::Feed::read_item(int64_t item) const {
  const Entry& entry = entry_of(item);
  if (entry.is_image) return load_image(entry.file.path, input);
  const Array all = read_values(entry);
  const int64_t count = input.shape.product() / batch, bytes = count * size_of(all.dtype);
  check(all.count() == count * entry.items, entry.file.path, " changed while it was being read");
  const Blob part(std::make_shared<Blob>(all.data),
                  all.data.data() + (item - entry.first_item) * bytes, bytes);
  try {
    return converted({all.dtype, {count}, part}, input.dtype);
  } catch (const Error& error) {
    fail(entry.file.path, " does not fit ", input.describe(), ": ", error.what());
  }
}

SampleSet::SampleSet(const std::vector<InputSpec>& inputs, const std::vector<Source>& sources,
                     const Feedback& feedback) {
  std::vector<std::string> problems;
  const std::vector<std::vector<Source>> assigned = assign(inputs, sources, problems);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const InputSpec& input = inputs[i];
    Feed& feed =
        feeds_.emplace_back(Feed{input, takes_images(input) ? image_shape(input)->batch : 1});
    if (assigned[i].empty()) {
      problems.push_back(
          text(input.describe(), " has no data: give it as ", shell_word(input.name), "=PATH"));
    }
    for (const Source& source : assigned[i]) {
      collect(problems, "", [&] {
        for (const SampleFile& file : files_of(source, feedback)) {
          collect(problems, "", [&] { feed.add(file, source); });
        }
      });
    }
    if (feed.has_integers_for_floats) {
      feedback.warn(text(input.describe(), " is given bytes, which go in as they are: mean and ",
                         "scale apply to images only"));
    }
  }
  if (problems.empty() && !feeds_.empty()) {
    size_ = ceil_div(feeds_[0].items, feeds_[0].batch);
    for (const Feed& feed : feeds_) {
      if (const int64_t count = ceil_div(feed.items, feed.batch); count != size_) {
        problems.push_back(text("input ", in_quotes(feed.input.name), " has ",
                                counted(count, "sample"), ", but input ", in_quotes(inputs[0].name),
                                " has ", size_));
      }
    }
  }
  if (!problems.empty()) throw Problems("the data cannot be used", problems);
}

std::vector<Array> SampleSet::read(int64_t sample) const {
  std::vector<Array> arrays;
  for (const Feed& feed : feeds_) {
    std::vector<Array> items;
    for (int64_t i = 0; i < feed.batch; ++i) {
      items.push_back(feed.read_item(std::min(sample * feed.batch + i, feed.items - 1)));
    }
    arrays.push_back({feed.input.dtype, feed.input.shape, join(items).data});
  }
  return arrays;
}

std::string SampleSet::name(int64_t sample) const { return image_name(sample * batch()); }

int64_t SampleSet::padding() const {
  return feeds_.empty() ? 0 : std::max<int64_t>(size_ * batch() - feeds_[0].items, 0);
}

std::string SampleSet::image_name(int64_t image) const {
  if (feeds_.empty()) return "no input";
  const Entry& entry = feeds_[0].entry_of(image);
  return entry.items == 1 ? entry.file.path
                          : text(entry.file.path, "[", image - entry.first_item, "]");
}

std::optional<int64_t> SampleSet::label(int64_t image) const {
  return feeds_.empty() ? std::nullopt : feeds_[0].entry_of(image).file.label;
}

}  // namespace lamina::core
