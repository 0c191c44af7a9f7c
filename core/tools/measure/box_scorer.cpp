#include <algorithm>

#include "core/base/words.hpp"
#include "core/tools/measure/box_labels.hpp"
#include "core/tools/measure/image_scorer.hpp"

namespace lamina::core {
namespace {

class BoxScorer : public ImageScorer {
 public:
  BoxScorer(BoxLabels labels, const LabelRequest& request, bool has_other)
      : labels_(std::move(labels)), request_(request), has_other_(has_other) {
    const auto is_empty = [](const BoxLabels::OfImage& image) { return image.boxes.empty(); };
    check(!std::all_of(labels_.images.begin(), labels_.images.end(), is_empty),
          "{} has no box for any of the images", labels_.source);
  }

  void add(int64_t image, const Findings& ours, const Findings* theirs) override {
    auto [truths, size] = labels_.images[image];
    check(size.width <= 0 || (size.width == ours.width && size.height == ours.height),
          "the labels do not match the images: {} is {}x{}, but {} has it as {}x{}",
          request_.samples.image_name(image), ours.width, ours.height, labels_.source, size.width,
          size.height);
    for (TrueBox& truth : truths) {
      for (int i = 0; labels_.has_fractions && i < 4; ++i)
        truth.box[i] *= static_cast<float>(i % 2 == 0 ? ours.width : ours.height);
      note_shift(truth, ours.detections);
    }
    ours_.add(truths, ours.detections);
    if (theirs != nullptr) theirs_.add(truths, theirs->detections);
  }

  void finish(Evaluation& result) const override {
    for (const int shift : {-1, 1}) {
      // A model that is right so often after a shift, and so seldom without, is not guessing.
      const int64_t hits = hits_[shift + 1];
      check(request_.offset || hits < 10 || hits * 5 < found_ * 2 || hits < 4 * hits_[1],
            "the labels in {} seem to be off by one: of {} boxes that the model finds, it gives {} "
            "their class, and {} the one {}\ngive the --label-offset that turns a label into the "
            "model's class",
            labels_.source, found_, hits_[1], hits, shift < 0 ? "before" : "after");
    }
    const AveragePrecision::Figures all = ours_.overall();
    result.figures = {{"map", all.mean}, {"map50", all.at_50}, {"map75", all.at_75}};
    if (has_other_) {
      const AveragePrecision::Figures other = theirs_.overall();
      result.other_figures = {{"map", other.mean}, {"map50", other.at_50}, {"map75", other.at_75}};
    }
    for (const auto& [label, own] : ours_.by_class()) {
      result.by_class.push_back({label,
                                 labels_.names.contains(label) ? labels_.names.at(label) : "",
                                 own.objects,
                                 {{"ap", own.mean}, {"ap50", own.at_50}}});
    }
  }

 private:
  // Compares a true box's class with that of the best detection on it.
  void note_shift(const TrueBox& truth, const std::vector<Detection>& detections) {
    const auto best =
        std::find_if(detections.begin(), detections.end(),
                     [&](const Detection& each) { return overlap_of(each.box, truth.box) >= 0.5; });
    if (best == detections.end()) return;
    ++found_;
    if (std::abs(best->label - truth.label) <= 1) ++hits_[best->label - truth.label + 1];
  }

  BoxLabels labels_;
  LabelRequest request_;
  bool has_other_;
  AveragePrecision ours_, theirs_;
  int64_t found_ = 0;
  int64_t hits_[3] = {};  // The right classes with the labels shifted by -1, 0 and 1.
};

}  // namespace

std::unique_ptr<ImageScorer> box_scorer(const FindingReader& model, const SampleSet& samples,
                                        const EvalOptions& options, const Feedback& feedback) {
  const LabelRequest request{samples, model.notes(), options.label_offset, feedback};
  std::optional<BoxLabels> labels = read_box_labels(options.labels_path, request);
  if (!labels) return nullptr;
  return std::make_unique<BoxScorer>(std::move(*labels), request, options.against != nullptr);
}

}  // namespace lamina::core
