#include "core/io/samples.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <numeric>

#include "core/base/files.hpp"
#include "core/base/paths.hpp"
#include "core/base/shell.hpp"
#include "core/base/words.hpp"
#include "core/io/npy.hpp"
#include "core/io/npz.hpp"
#include "core/io/tensors.hpp"
#include "core/io/value_checks.hpp"

namespace lamina::core {
namespace {

// For each input, files that hold several samples are kept in memory up to this total size, so that
// it does no harm if they are overwritten meanwhile. Beyond this size they are read in parts.
constexpr int64_t most_kept_bytes = int64_t{16} << 20;

// Returns how many samples an array of the shape `held` has, or 0 if it does not fit the input.
// Samples may be joined on the first axis or stacked on a new one, and a first axis of 1 may be
// left out.
int64_t count_samples(const Dims& held, const Dims& input) {
  if (held == input) return 1;
  if (held.size() == input.size() + 1 && held.slice(1) == input) return held[0];
  if (input.empty() || input[0] == 0) return 0;
  if (input[0] == 1 && held == input.slice(1)) return 1;
  const bool is_joined =
      !held.empty() && held.slice(1) == input.slice(1) && held[0] % input[0] == 0;
  return is_joined ? held[0] / input[0] : 0;
}

// Returns advice for an array that does not fit the input.
std::string remedy_for_shape(const Dims& held, const InputSpec& input) {
  const int rank = held.size();
  for (const bool is_last : {true, false}) {
    if (rank < 3 || input.shape.size() < 3) break;
    Dims order = Dims::iota(rank), moved = held;
    std::rotate(order.end() - 3, order.end() - (is_last ? 1 : 2), order.end());
    for (int axis = 0; axis < rank; ++axis) moved[axis] = held[order[axis]];
    if (count_samples(moved, input.shape) == 0) continue;
    const std::string axes = fmt::format("{}", order), batch = rank > 3 ? "N" : "";
    return fmt::format(
        "it has its channels {}, and the input has them {}: save array.transpose({})",
        is_last ? "last (" + batch + "HWC)" : "first (" + batch + "CHW)",
        is_last ? "first (NCHW)" : "last (NHWC)", axes.substr(1, axes.size() - 2));
  }
  return "for several samples, make the first axis a multiple";
}

// Returns the path of the input's array in a .npz archive. That is the array with the input's name,
// or else the only one whose shape fits.
std::string choose_array(const std::string& path, const InputSpec& input) {
  std::string named = array_for(path, input.name);
  const NpzPath archive = NpzPath::parse(named);
  if (archive.file.empty() || !archive.array.empty()) return named;
  const std::vector<std::string> names = npz_names(path);
  constexpr size_t most_tried = 16;
  std::vector<std::string> fitting;
  for (size_t i = 0; names.size() > 1 && names.size() <= most_tried && i < names.size(); ++i) {
    try {
      if (count_samples(read_npz({path, names[i]}).shape, input.shape) > 0)
        fitting.push_back(names[i]);
    } catch (const Error&) {
      // Archives also hold lists of names, which are no tensors.
    }
  }
  return fitting.size() == 1 ? fmt::format("{}:{}", path, fitting[0]) : path;
}

// Returns the inputs for which a .npz archive has arrays of the same name. For a folder or a list,
// the first file decides.
std::vector<size_t> inputs_in_archive(const Source& source, const std::vector<InputSpec>& inputs) {
  std::vector<size_t> found;
  if (source.values || source.kind != Source::Kind::by_extension || inputs.size() < 2) return found;
  const std::string path = is_folder(source.path)
                               ? read_sample_folder(source.path, {}).files[0].path
                           : is_list_file(source.path) ? read_list_file(source.path)[0].path
                                                       : source.path;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (array_for(path, inputs[i].name) != path) found.push_back(i);
  }
  return found;
}

// Returns the sources of each input.
std::vector<std::vector<Source>> assign(const std::vector<InputSpec>& inputs,
                                        const std::vector<Source>& sources,
                                        std::vector<std::string>& problems) {
  std::vector<std::string> names, quoted, tensor_names;
  for (const InputSpec& input : inputs) tensor_names.push_back(input.tensor_name);
  for (const InputSpec& input : inputs) quoted.push_back(in_quotes(names.emplace_back(input.name)));

  std::vector<std::vector<Source>> assigned(inputs.size());
  std::vector<Source> unnamed;
  for (const Source& source : sources) {
    if (source.input.empty()) {
      std::vector<size_t> found;
      std::vector<std::string> reported_later;
      collect(reported_later, "", [&] { found = inputs_in_archive(source, inputs); });
      for (const size_t index : found) assigned[index].push_back(source);
      if (found.empty()) unnamed.push_back(source);
    } else if (const std::optional<size_t> index = source.named_among(names)) {
      assigned[*index].push_back(source);
    } else if (const std::optional<size_t> by_tensor = source.named_among(tensor_names)) {
      assigned[*by_tensor].push_back(source);
    } else {
      problems.push_back(fmt::format("there is no input {} for {}\nthe model's inputs: {}",
                                     in_quotes(source.input), source.path, joined(quoted)));
    }
  }
  size_t next = 0;
  for (const Source& source : unnamed) {
    while (inputs.size() > 1 && next < inputs.size() && !assigned[next].empty()) ++next;
    if (next < inputs.size()) {
      assigned[next].push_back(source);
    } else {
      problems.push_back(fmt::format("{} is one too many: the model has {}", source.path,
                                     counted(std::ssize(inputs), "input")));
    }
  }
  return assigned;
}

SampleFolder files_of(const Source& source, const Feedback& feedback) {
  if (source.values || source.reader) return {{{source.path}}};
  if (is_folder(source.path)) return read_sample_folder(source.path, feedback);
  const bool is_list = source.kind == Source::Kind::list ||
                       (source.kind == Source::Kind::by_extension && is_list_file(source.path));
  return {is_list ? read_list_file(source.path) : std::vector<SampleFile>{{source.path}}};
}

// Three names are enough to show numbers that sort as 0, 1, 10.
std::string describe_order(const std::string& folder, const std::vector<SampleFile>& files) {
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min<size_t>(files.size(), 4); ++i)
    names.push_back(i < 3 ? file_name_of(files[i].path) : "...");
  return fmt::format("the files of {} run as one sequence, by name: {}", folder, joined(names));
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

struct SampleSet::Shared {
  std::mutex mutex;
  int64_t held_entry = -1;  // The first item of the entry whose values are held.
  Array held;
  std::atomic<bool> has_warned = false;
};

Array SampleSet::Feed::read_values(const Entry& entry) const {
  if (entry.values) return *entry.values;
  if (!entry.images.empty()) {
    const Blob bytes = read_file(entry.file.path);
    return {DType::u8, {bytes.size()}, bytes};
  }
  return entry.raw_dtype != DType::unknown
             ? read_raw_file(entry.file.path, entry.raw_dtype, input.shape)
             : read_tensor_file(entry.file.path);
}

// The most recent file of several items stays in memory, so that it is not read or unpacked again
// for each item.
Array SampleSet::Feed::read_whole(const Entry& entry) const {
  if (entry.items == 1 || entry.values) return read_values(entry);
  const std::lock_guard lock(shared->mutex);
  if (shared->held_entry != entry.first_item) {
    shared->held = read_values(entry);
    shared->held_entry = entry.first_item;
  }
  return shared->held;
}

// Returns no reader for a file that is small enough to keep, or that must be read whole before it
// can be used or refused.
std::optional<SampleReader> SampleSet::Feed::reader_for_large(const Entry& entry,
                                                              const Source& source) const {
  const bool is_raw = entry.raw_dtype != DType::unknown;
  if (entry.values || (!is_raw && extension_of(entry.file.path) != ".npy") ||
      !path_exists(entry.file.path))
    return {};
  const InputFile file(entry.file.path);
  if (kept_bytes + file.size() <= most_kept_bytes) return {};
  const std::optional<NpyValues> stored =
      is_raw ? NpyValues{entry.raw_dtype, {}, 0} : locate_npy_values(file);
  const int64_t each = stored ? byte_count(stored->dtype, input.shape) : 0;
  if (each == 0 || (is_raw && file.size() % each != 0)) return {};
  const int64_t samples = is_raw ? file.size() / each : count_samples(stored->shape, input.shape);
  if (samples < 2) return {};
  if (is_raw && source.raw_dtype == DType::unknown) {
    // Read enough samples to show whether the file's size would also suit floats.
    const Blob first = file.read(0, std::gcd(samples, 4) * each);
    check_raw_type(file.path(), {stored->dtype, {first.size() / size_of(stored->dtype)}, first},
                   input);
  }
  return dense_reader(file, stored->offset, each, samples, stored->dtype, input);
}

void SampleSet::Feed::add(const SampleFile& file, const Source& source) {
  Entry entry{.file = file, .first_item = items, .values = source.values};
  std::string& path = entry.file.path;
  if (source.values || source.reader) {
    // There is no file to examine: the path is only a name for messages.
  } else if (source.kind == Source::Kind::raw || is_raw_file(path)) {
    entry.raw_dtype = source.raw_dtype != DType::unknown ? source.raw_dtype : input.dtype;
    if (source.kind != Source::Kind::raw && path_exists(path)) check_raw_extension(path, input);
  } else if (is_described_tensor_file(path)) {
    path = choose_array(path, input);
  } else {
    // The file is read first, so that a missing file is reported as such whatever its extension.
    const ImageFile image{path, read_file(path)};
    check(is_image_file(path) || extension_of(path).empty(),
          "{} is no image, tensor file (.npy, .npz, .pb, .bin, .raw, .y) or list (.txt)", path);
    entry.images = find_images(image);
    entry.items = std::ssize(entry.images);
    check(takes_images(input),
          "{} is an image, but {} has no axis of 1 or 3 channels: give it a tensor file", path,
          input.describe());
  }
  entry.reader = source.reader ? source.reader : reader_for_large(entry, source);
  if (entry.reader) {
    entry.items = entry.reader->samples * batch;
  } else if (entry.images.empty()) {
    const Array values = read_values(entry);
    if (entry.raw_dtype != DType::unknown && source.raw_dtype == DType::unknown) {
      check_raw_type(path, values, input);
    }
    const int64_t samples = count_samples(values.shape, input.shape);
    check(samples > 0,
          "{} has the shape {}, which does not fit {}\n"
          "{}",
          path, values.shape, input.describe(), remedy_for_shape(values.shape, input));
    entry.items = samples * batch;
    if (samples > 1 && NpzPath::parse(path).file.empty() && kept_bytes <= most_kept_bytes) {
      entry.values = values;
      kept_bytes += values.data.size();
    }
  }
  items += entry.items;
  entries.push_back(std::move(entry));
}

const SampleSet::Entry& SampleSet::Feed::entry_of(int64_t item) const {
  return *std::partition_point(entries.begin(), entries.end() - 1, [&](const Entry& entry) {
    return entry.first_item + entry.items <= item;
  });
}

std::string SampleSet::Feed::item_name(int64_t item) const {
  const Entry& entry = entry_of(item);
  return entry.items == 1 ? entry.file.path
                          : fmt::format("{}[{}]", entry.file.path, item - entry.first_item);
}

Array SampleSet::Feed::stored_item(const Entry& entry, int64_t index) const {
  if (entry.reader) return entry.reader->read(index);
  const Array all = read_whole(entry);
  const int64_t count = input.shape.product() / batch, bytes = count * size_of(all.dtype);
  check(all.count() == count * entry.items, "{} changed while it was being read", entry.file.path);
  return {all.dtype,
          {count},
          {std::make_shared<Blob>(all.data), all.data.data() + index * bytes, bytes}};
}

Array SampleSet::Feed::read_item(int64_t item) const {
  const Entry& entry = entry_of(item);
  if (!entry.images.empty()) {
    return load_image({entry.file.path, read_whole(entry).data},
                      entry.images[item - entry.first_item], input);
  }
  const Array stored = stored_item(entry, item - entry.first_item);
  Array values;
  try {
    values = converted(stored, input.dtype);
  } catch (const Error& error) {
    fail("{} does not fit {}: {}", entry.file.path, input.describe(), error.what());
  }
  check_not_pixels(item_name(item), values, stored.dtype, input);
  return values;
}

// Numbers the sequences of one source, whose entries are those from `first` on.
void SampleSet::Feed::find_sequences(size_t first) {
  const auto is_frame = [&](const Entry& entry) {
    return entry.items <= batch && !entry.file.label;
  };
  for (size_t i = first; i < entries.size(); ++i) {
    const bool goes_on = i > first && is_frame(entries[i]) && is_frame(entries[i - 1]);
    entries[i].sequence = goes_on ? entries[i - 1].sequence : static_cast<int64_t>(i);
  }
}

SampleSet::SampleSet(const std::vector<InputSpec>& inputs, const std::vector<Source>& sources,
                     const Feedback& feedback)
    : feedback_(feedback) {
  std::vector<std::string> problems;
  const std::vector<std::vector<Source>> assigned = assign(inputs, sources, problems);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const InputSpec& input = inputs[i];
    Feed& feed = feeds_.emplace_back(Feed{input, items_per_sample(input)});
    feed.shared = std::make_shared<Shared>();
    if (assigned[i].empty()) {
      problems.push_back(fmt::format("{} has no data: give it as {}=PATH", input.describe(),
                                     shell_word(input.name)));
    }
    for (const Source& source : assigned[i]) {
      collect(problems, "", [&] {
        const SampleFolder found = files_of(source, feedback);
        if (i == 0 && found.classes) class_folders_.push_back(*found.classes);
        const size_t first = feed.entries.size();
        for (const SampleFile& file : found.files) {
          collect(problems, "", [&] { feed.add(file, source); });
        }
        feed.find_sequences(first);
        const size_t second = first + feed.batch;  // The file that begins the second sample.
        if (i == 0 && assumed_sequence_.empty() && second < feed.entries.size() &&
            feed.entries[second].sequence == feed.entries[first].sequence &&
            is_folder(source.path)) {
          assumed_sequence_ = describe_order(source.path, found.files);
        }
      });
    }
  }
  if (problems.empty() && !feeds_.empty()) {
    size_ = ceil_div(feeds_[0].items, feeds_[0].batch);
    for (const Feed& feed : feeds_) {
      if (const int64_t count = ceil_div(feed.items, feed.batch); count != size_) {
        problems.push_back(fmt::format("input {} has {}, but input {} has {}",
                                       in_quotes(feed.input.name), counted(count, "sample"),
                                       in_quotes(inputs[0].name), size_));
      }
    }
  }
  if (!problems.empty()) throw Problems("the data cannot be used", problems);
}

int64_t SampleSet::sequence(int64_t sample) const {
  return feeds_.empty() ? 0 : feeds_[0].entry_of(sample * feeds_[0].batch).sequence;
}

void SampleSet::separate_files() {
  assumed_sequence_.clear();
  for (Feed& feed : feeds_) {
    for (Entry& entry : feed.entries) entry.sequence = entry.first_item;
  }
}

void SampleSet::warn_of_assumed_sequence(const Graph& graph) const {
  if (graph.states.empty() || assumed_sequence_.empty()) return;
  feedback_.warn(
      fmt::format("the model has state, so {}\nif they are independent, name each file; for a "
                  "sequence in an order of your own, give a list",
                  assumed_sequence_));
}

void SampleSet::hold_to_ranges(const Graph& graph) {
  for (size_t i = 0; i < feeds_.size(); ++i) {
    feeds_[i].range = calibrated_range(graph, graph.inputs.at(i).tensor);
  }
}

void SampleSet::check_against_preprocessing() const {
  constexpr int64_t most_read = 64;
  for (const Feed& feed : feeds_) {
    PreprocessingCheck comparison(feed.input);
    std::string first;
    const int64_t items = comparison.applies() ? std::min(feed.items, size_ * feed.batch) : 0;
    for (int64_t item = 0; item < items; item += ceil_div(items, most_read)) {
      if (!feed.entry_of(item).images.empty()) continue;
      comparison.add(feed.read_item(item));
      if (first.empty()) first = feed.entry_of(item).file.path;
    }
    if (!first.empty()) comparison.finish(first);
  }
}

std::vector<Array> SampleSet::read(int64_t sample) const {
  std::vector<Array> arrays;
  for (const Feed& feed : feeds_) {
    std::vector<Array> items;
    for (int64_t i = 0; i < feed.batch; ++i) {
      const int64_t item = std::min(sample * feed.batch + i, feed.items - 1);
      items.push_back(feed.read_item(item));
      if (!feed.range) continue;
      const std::string warning =
          check_in_range(feed.item_name(item), items.back(), *feed.range, feed.input);
      if (!warning.empty() && !feed.shared->has_warned.exchange(true)) feedback_.warn(warning);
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
  return feeds_.empty() ? "no input" : feeds_[0].item_name(image);
}

std::optional<Image> SampleSet::picture(int64_t image) const {
  const Feed& feed = feeds_.at(0);
  const Entry& entry = feed.entry_of(image);
  if (entry.images.empty()) return {};
  return read_image({entry.file.path, feed.read_whole(entry).data},
                    entry.images[image - entry.first_item]);
}

std::optional<int64_t> SampleSet::label(int64_t image) const {
  return feeds_.empty() ? std::nullopt : feeds_[0].entry_of(image).file.label;
}

}  // namespace lamina::core
