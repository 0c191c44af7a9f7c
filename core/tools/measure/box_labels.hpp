// The true boxes of a set of images, from YOLO's text files or from a COCO JSON file.
#pragma once

#include "core/tools/measure/average_precision.hpp"
#include "core/tools/measure/class_names.hpp"

namespace lamina::core {

// Classes are numbered as the model's are.
struct BoxLabels {
  struct OfImage {
    std::vector<TrueBox> boxes;
    FileSize size;  // The size that the labels give the image, if they do.
  };

  std::string source;  // The file or folder, for messages.
  std::vector<OfImage> images;
  bool has_fractions = false;  // The boxes are in fractions of the image, and not in pixels.
  ClassNames names;
};

struct LabelRequest {
  const SampleSet& samples;
  const TaskNotes& model;
  std::optional<int64_t> offset;  // The user's. It replaces any numbering that would be inferred.
  const Feedback& feedback;
};

// Reads the labels at `path`, or else those that lie beside the images. Returns nothing if no path
// is given and there are none.
std::optional<BoxLabels> read_box_labels(const std::string& path, const LabelRequest& request);

// A line of a YOLO file has a class and then a box's centre and size, or the corners of a polygon.
// Labels are as they are written, and each box comes with its line's number.
std::vector<std::pair<TrueBox, int>> parse_yolo_labels(std::string_view text,
                                                       const std::string& path);

BoxLabels read_coco_labels(const std::string& path, const LabelRequest& request);
// Returns the COCO file that lies where data sets keep the one for a folder of images, if any.
std::optional<std::string> find_coco_file(const std::string& images);
// The reverse: returns the folder that holds a COCO file's images.
std::string find_coco_images(const std::string& path);

// COCO's 80 classes have ids from 1 to 90, with gaps. Many detectors keep a column for each id.
int64_t coco_id_of(int64_t index);

}  // namespace lamina::core
