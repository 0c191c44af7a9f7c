// The measures of `eval` for models whose results lie on the image: mAP for a detector, mIoU for a
// segmenter, and for both the agreement with another artifact.
#pragma once

#include <memory>

#include "core/tools/measure/evaluate.hpp"
#include "core/tools/measure/findings.hpp"

namespace lamina::core {

// Compares findings with the labels of their images.
class ImageScorer {
 public:
  virtual ~ImageScorer() = default;

  // `theirs` is the other artifact's finding, or null.
  virtual void add(int64_t image, const Findings& ours, const Findings* theirs) = 0;
  // Fails if the answers show that the labels are numbered otherwise than the model's classes.
  virtual void finish(Evaluation& result) const = 0;
};

// Each returns null if there are no labels. The arguments must outlive the result.
std::unique_ptr<ImageScorer> box_scorer(const FindingReader& model, const SampleSet& samples,
                                        const EvalOptions& options, const Feedback& feedback);
std::unique_ptr<ImageScorer> mask_scorer(const FindingReader& model, const SampleSet& samples,
                                         const EvalOptions& options, const Feedback& feedback);

}  // namespace lamina::core
