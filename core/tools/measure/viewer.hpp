// The part of `run` that is about images: it brings a detector's boxes to the pixels of each image,
// and writes the pictures of --draw.
#pragma once

#include "core/base/json.hpp"
#include "core/tools/measure/class_names.hpp"
#include "core/tools/measure/findings.hpp"

namespace lamina::core {

struct ViewOptions {
  std::string folder;       // Where to write the pictures. If empty, nothing is drawn.
  std::string class_names;  // A file for read_class_names(). May be empty.
  bool keeps_detections = false;
};

class Viewer {
 public:
  struct Listed {
    std::string image;
    std::vector<Detection> detections;
  };

  // Fails at once if there is nothing to draw, or if a picture would replace a file that Lamina did
  // not draw. The samples must outlive the viewer.
  Viewer(const Artifact& artifact, const SampleSet& samples, const ViewOptions& options,
         const Feedback& feedback = {});

  // Takes the outputs of each sample in turn, and returns them with any boxes in the image's
  // pixels.
  std::vector<Array> add(std::vector<Array> outputs);

  const ClassNames& names() const { return names_; }
  const std::vector<std::string>& pictures() const { return paths_; }
  // One entry for each image of a detector, if the options ask to keep them.
  const std::vector<Listed>& listed() const { return listed_; }

 private:
  FindingReader reader_;
  const SampleSet& samples_;
  bool keeps_detections_;
  ClassNames names_;
  std::vector<std::string> paths_;  // By image.
  std::vector<Listed> listed_;
  int64_t sample_ = 0;
};

// Adds "images" for a detector, and "pictures" if any were drawn.
void add_json(const Viewer& viewer, Json& json);

// An image's file as 8-bit RGB, or else what its tensor or raw frame shows.
Image canvas_for(const SampleSet& samples, int64_t image, const std::optional<Image>& picture,
                 const InputSpec& input);

}  // namespace lamina::core
