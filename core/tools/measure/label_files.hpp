// Finds the file that labels each image, where data sets keep one such file for each.
#pragma once

#include <string>
#include <vector>

#include "core/io/samples.hpp"

namespace lamina::core {

// The file's name without its folder and its extension.
std::string stem_of(const std::string& path);

struct LabelFiles {
  std::vector<std::string> paths;    // By image. Empty where there is none.
  std::vector<std::string> orphans;  // Files of that kind in the same folders, for no image.

  int64_t missing() const;
};

// Looks for a file with the image's stem and one of the extensions, in any letter case. It looks in
// `folder` if that is given. Otherwise the last folder named "images" in the image's path is
// replaced by each of `beside` in turn, and an empty name stands for the image's own folder.
LabelFiles find_label_files(const SampleSet& samples, const std::string& folder,
                            const std::vector<std::string>& beside,
                            const std::vector<std::string>& extensions);

// "a.jpg", or "a.jpg and 2 more".
std::string first_and_count(const std::vector<std::string>& names);

}  // namespace lamina::core
