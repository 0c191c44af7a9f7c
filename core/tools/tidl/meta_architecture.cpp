#include "core/tools/tidl/meta_architecture.hpp"

#include "core/base/paths.hpp"
#include "core/importer/detector/description.hpp"

namespace lamina::core::tidl {
namespace {

using detector::Family;

// Returns the type under which TIDL lists a family. TensorFlow's SSDs also have the type 1.
int64_t type_of(Family family) {
  switch (family) {
    case Family::ssd: return 3;
    case Family::yolov3: return 4;
    case Family::retinanet: return 5;
    case Family::yolov8: return 8;
    default: return 6;
  }
}

}  // namespace

std::string translate_meta_architecture(KeyFile& file, bool must_exist) {
  const int64_t type = file.integer("metaArchType", -1, INT32_MAX).value_or(-1);
  const std::string written = file.word("metaLayersNamesList");
  if (type == 2 || type == 7 || type > 8) {
    file.refuse("metaArchType",
                fmt::format("{} is not supported: the types are 1 and 3 (SSD), 4 (YOLOv3), 5 "
                            "(RetinaNet), 6 (YOLOX, YOLOv5 and v7) and 8 (YOLOv8)",
                            type == 7 ? "7, PointPillars," : fmt::format("{}", type)));
    return {};
  }
  if (written.empty()) {
    file.ignore("metaArchType", "without metaLayersNamesList, the model's own layers decode");
    return {};
  }
  const std::string path = file.input_path(written);
  file.approximate(
      "metaLayersNamesList",
      "the output is \"detections\": left, top, right and bottom in pixels, score, class");
  if (!must_exist && !path_exists(path)) return path;
  try {
    const Family family = detector::read_meta_architecture(path).family;
    if (type > 0 && type != type_of(family) && !(type == 1 && family == Family::ssd)) {
      file.refuse("metaArchType", fmt::format("{} describes a {} detector, whose type is {}", path,
                                              family, type_of(family)));
    }
  } catch (const Error& error) {
    file.refuse("metaLayersNamesList", error.what());
  }
  return path;
}

}  // namespace lamina::core::tidl
