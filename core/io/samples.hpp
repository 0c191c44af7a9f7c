// Turns the files that a user names into the arrays that a model takes. Calibration, run, eval and
// the diagnosis tools all read their data here, so that a model sees the same values in each.
//
// A *source* is one path that the user gave: an image, a tensor file, a folder or a list of files.
// A *sample* is what one run takes, namely an array for each input. An *item* is one image of an
// input's batch, or that input's whole array if it is no batch of images. A SampleSet assigns the
// sources to inputs, counts their items and gathers the items into samples.
//
// Images are resized and normalized as the input's Preprocessing says (image_input.hpp,
// levels.hpp). Tensors go in with their values unchanged, so value_checks.hpp looks for those that
// were evidently prepared in another way. Files are checked at once but read on demand, so that a
// fault shows before any long work and memory does not grow with the data.
//
// A board's build has this folder without codecs/, which holds the formats that need a library at
// run time.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/io/levels.hpp"
#include "core/io/sample_files.hpp"
#include "core/io/sample_reader.hpp"

namespace lamina::core {

struct Source {
  // What kind of file the path names, for when its extension does not say.
  enum class Kind { by_extension, raw, list };

  std::string input;  // The input's name. If it is empty, the source goes to the next free input.
  std::string path;
  // Values that take the place of a file. The path then only names them in messages.
  std::optional<Array> values;
  Kind kind = Kind::by_extension;
  DType raw_dtype = DType::unknown;  // The element type of raw files. By default it is the input's.
  std::optional<SampleReader> reader;  // Set for a file that the caller reads in its own way.

  // Returns the index of the input that this source names, if any. "#0" means the first input,
  // unless an input has that name.
  std::optional<size_t> named_among(const std::vector<std::string>& names) const;

  // Parses "[NAME=]PATH".
  static Source parse(const std::string& words);
  static std::vector<Source> parse(const std::vector<std::string>& list);
};

// The samples that some sources hold for a model's inputs.
class SampleSet {
 public:
  // Throws Problems with every fault that can be seen without decoding images.
  SampleSet(const std::vector<InputSpec>& inputs, const std::vector<Source>& sources,
            const Feedback& feedback = {});

  int64_t size() const { return size_; }
  void keep_first(int64_t count) { size_ = std::min(size_, count); }

  // Makes read() fail on a sample that lies far outside the ranges that the compiled graph's inputs
  // are quantized for, and warn once about samples that lie partly outside. The diagnosis tools do
  // not call this, since their job is to show such clipping.
  void hold_to_ranges(const Graph& graph);
  // Fails if calibration tensors contradict the mean and scale that images will get later.
  void check_against_preprocessing() const;

  // Returns an array for each input. Several threads may call this at once.
  std::vector<Array> read(int64_t sample) const;
  // Returns a name for messages, such as "cat.jpg" or "frames.npy[3]".
  std::string name(int64_t sample) const;

  // For a model with state: the number of the sequence that a sample belongs to. The samples of one
  // file are one sequence. So are the files of one sample each in a folder or a list, unless they
  // have labels, which show them to be independent.
  int64_t sequence(int64_t sample) const;
  // Makes each file a sequence of its own, for a caller that has their labels from elsewhere.
  void separate_files();
  // A folder does not show whether its files are frames, nor in what order. If the graph has state,
  // this tells the user what was assumed.
  void warn_of_assumed_sequence(const Graph& graph) const;

  // batch() is the number of images in a sample. If the last sample is short, its last image is
  // repeated padding() times to fill it.
  int64_t batch() const { return feeds_.empty() ? 1 : feeds_[0].batch; }
  int64_t padding() const;
  int64_t images() const { return size_ * batch() - padding(); }
  // An image of the first input as its file shows it, or nothing if it comes from a tensor; and as
  // the input's values.
  std::optional<Image> picture(int64_t image) const;
  Array image_values(int64_t image) const { return feeds_.at(0).read_item(image); }
  // The name and the label of one image of the first input. Images are counted across samples.
  std::string image_name(int64_t image) const;
  std::optional<int64_t> label(int64_t image) const;
  // How the class folders among the first input's sources were numbered.
  const std::vector<ClassFolders>& class_folders() const { return class_folders_; }

 private:
  // One file, and the range of items that it holds.
  struct Entry {
    SampleFile file;
    int64_t first_item = 0, items = 1;
    int64_t sequence = 0;
    DType raw_dtype = DType::unknown;  // Unknown unless the file is raw.
    std::vector<int64_t> images;       // For an image file, the result of find_images().
    // The values, if the caller gave them or the file holds several samples.
    std::optional<Array> values;
    std::optional<SampleReader> reader;  // Reads the file in parts if it is too large to keep.
  };
  // What the threads that read samples share.
  struct Shared;
  // The files of one input.
  struct Feed {
    InputSpec input;
    int64_t batch = 1, items = 0;
    std::vector<Entry> entries;
    std::optional<Interval> range;
    std::shared_ptr<Shared> shared;
    int64_t kept_bytes = 0;

    void add(const SampleFile& file, const Source& source);
    void find_sequences(size_t first);
    std::optional<SampleReader> reader_for_large(const Entry& entry, const Source& source) const;
    const Entry& entry_of(int64_t item) const;
    Array read_item(int64_t item) const;
    Array stored_item(const Entry& entry, int64_t index) const;
    Array read_values(const Entry& entry) const;
    Array read_whole(const Entry& entry) const;
    std::string item_name(int64_t item) const;
  };

  std::vector<Feed> feeds_;
  std::vector<ClassFolders> class_folders_;
  std::string assumed_sequence_;  // Describes the first folder whose files were joined.
  Feedback feedback_;
  int64_t size_ = 1;
};

}  // namespace lamina::core
