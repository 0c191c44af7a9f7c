// The images on which two artifacts differ most, as pictures for the report.
#pragma once

#include <string>
#include <vector>

#include "core/tools/measure/runner.hpp"

namespace lamina::core {

struct DifferingPicture {
  // The image with what one artifact found in it, as a JPEG file, and that finding in words.
  struct Side {
    std::string jpeg, caption;
  };

  std::string image;
  std::string difference;  // In words, as in "74% of the boxes agree".
  Side ours, theirs;
};

// Returns a few, the worst first, and none on which the two agree. Detectors and segmenters are
// compared by their findings, and other models by the SNR of their first output.
std::vector<DifferingPicture> find_differing_pictures(Runner& ours, Runner& theirs,
                                                      const std::vector<Source>& inputs,
                                                      const std::string& class_names,
                                                      const Feedback& feedback);

}  // namespace lamina::core
