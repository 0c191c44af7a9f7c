// A mask is an image whose pixels are classes. Intersections and unions are summed over all images
// before they are divided, as Pascal VOC and Cityscapes do.
#include <algorithm>

#include "core/base/files.hpp"
#include "core/base/paths.hpp"
#include "core/base/words.hpp"
#include "core/tools/measure/image_scorer.hpp"
#include "core/tools/measure/label_files.hpp"

namespace lamina::core {
namespace {

constexpr int64_t unlabelled_value = 255;

// Returns the value of each pixel: its grey level, or its index into a palette.
std::vector<int32_t> read_mask(const std::string& path, const std::string& image,
                               const Findings& finding) {
  const Image mask = read_indices({path, read_file(path)});
  check(mask.height == finding.height && mask.width == finding.width,
        "the masks do not match the images: {} is {}x{}, but {} is {}x{}", path, mask.width,
        mask.height, image, finding.width, finding.height);
  const std::vector<int32_t> stored =
      Array{mask.dtype, {mask.height, mask.width, mask.channels}, mask.pixels}.to_vector<int32_t>();
  std::vector<int32_t> values;
  for (size_t i = 0; i < stored.size(); i += mask.channels) {
    check(mask.channels == 1 || (stored[i] == stored[i + 1] && stored[i] == stored[i + 2]),
          "{} has colours, but a mask has its classes as grey levels or as a palette's indices",
          path);
    values.push_back(stored[i]);
  }
  return values;
}

class Overlaps {
 public:
  void add(int64_t truth, int64_t answer) {
    const bool is_class = answer >= 0 && answer < max_classes;
    classes_.resize(std::max<size_t>(classes_.size(), std::max(truth, is_class ? answer : 0) + 1));
    ++classes_[truth].labelled;
    if (is_class) ++classes_[answer].answered;
    if (answer == truth) ++classes_[truth].both;
  }

  // A class that neither the masks nor the answers have is left out.
  std::vector<Evaluation::OfClass> by_class() const {
    std::vector<Evaluation::OfClass> all;
    for (int64_t label = 0; label < std::ssize(classes_); ++label) {
      const auto [labelled, answered, both] = classes_[label];
      if (labelled + answered == 0) continue;
      all.push_back(
          {label,
           "",
           labelled,
           {{"iou", static_cast<double>(both) / static_cast<double>(labelled + answered - both)}}});
    }
    return all;
  }

  std::vector<Evaluation::Figure> overall() const {
    double sum = 0, right = 0, pixels = 0;
    const std::vector<Evaluation::OfClass> all = by_class();
    check(!all.empty(), "the masks label no pixel");
    for (const Evaluation::OfClass& each : all) {
      sum += each.figures[0].value;
      right += static_cast<double>(classes_[each.label].both);
      pixels += static_cast<double>(each.count);
    }
    return {{"miou", sum / static_cast<double>(all.size())}, {"pixel_accuracy", right / pixels}};
  }

 private:
  struct Pixels {
    int64_t labelled = 0, answered = 0, both = 0;
  };
  std::vector<Pixels> classes_;
};

class MaskScorer : public ImageScorer {
 public:
  MaskScorer(std::vector<std::string> paths, const FindingReader& model, const SampleSet& samples,
             const EvalOptions& options)
      : paths_(std::move(paths)),
        samples_(samples),
        options_(options),
        classes_(model.notes().classes() > 0 ? model.notes().classes() : max_classes),
        is_binary_(model.has_one_score()) {}

  void add(int64_t image, const Findings& ours, const Findings* theirs) override {
    const std::vector<int32_t> mask = read_mask(paths_[image], samples_.image_name(image), ours);
    const bool has_class_255 = classes_ > unlabelled_value && classes_ != max_classes;
    for (size_t i = 0; i < mask.size(); ++i) {
      const int64_t value = is_binary_ && mask[i] == unlabelled_value ? 1 : mask[i];
      const int64_t truth = value + options_.label_offset.value_or(0);
      has_white_ |= value == unlabelled_value;
      if ((value == unlabelled_value && !has_class_255) || truth < 0) continue;
      if (truth >= classes_) {
        fail("{} has the class {} in row {}, column {}, but the model's classes are 0 to {}{}",
             paths_[image], truth, i / ours.width, i % ours.width, classes_ - 1,
             truth == classes_ && !options_.label_offset
                 ? "\nif classes count from 1, give --label-offset -1"
                 : "");
      }
      has_objects_ |= value > 0;
      if (ours.classes[i] != Findings::unseen) ours_.add(truth, ours.classes[i]);
      if (theirs != nullptr && theirs->classes[i] != Findings::unseen)
        theirs_.add(truth, theirs->classes[i]);
    }
  }

  void finish(Evaluation& result) const override {
    check(has_objects_ || !has_white_,
          "the masks, such as {}, have only 0 and 255, and 255 marks a pixel without a label\nsave "
          "them with the classes' numbers, 0 and 1",
          paths_[0]);
    result.figures = ours_.overall();
    result.by_class = ours_.by_class();
    if (options_.against != nullptr) result.other_figures = theirs_.overall();
  }

 private:
  std::vector<std::string> paths_;
  const SampleSet& samples_;
  const EvalOptions& options_;
  int64_t classes_;
  bool is_binary_, has_white_ = false, has_objects_ = false;
  Overlaps ours_, theirs_;
};

}  // namespace

std::unique_ptr<ImageScorer> mask_scorer(const FindingReader& model, const SampleSet& samples,
                                         const EvalOptions& options, const Feedback& feedback) {
  if (!options.masks.empty()) {
    check(std::ssize(options.masks) >= samples.images(), "there are {} for {}",
          counted(std::ssize(options.masks), "mask"), counted(samples.images(), "image"));
    return std::make_unique<MaskScorer>(options.masks, model, samples, options);
  }
  const std::string& folder = options.labels_path;
  check(folder.empty() || is_folder(folder), "{} is no folder, but a segmenter's labels are masks",
        folder);
  LabelFiles files =
      find_label_files(samples, folder, {"masks", "labels", "annotations", "SegmentationClass"},
                       {".png", ".pgm", ".bmp", ".tif", ".tiff"});
  if (folder.empty() && files.orphans.empty() && files.missing() == std::ssize(files.paths))
    return nullptr;
  const auto missing = std::find(files.paths.begin(), files.paths.end(), "");
  if (missing != files.paths.end()) {
    const std::string image = samples.image_name(missing - files.paths.begin());
    fail("the masks do not match the images: there is no {}.png for {}{}", stem_of(image), image,
         files.orphans.empty() ? "" : ", and no image for " + first_and_count(files.orphans));
  }
  if (!files.orphans.empty())
    feedback.warn("masks without an image are left out: " + first_and_count(files.orphans));
  return std::make_unique<MaskScorer>(std::move(files.paths), model, samples, options);
}

}  // namespace lamina::core
