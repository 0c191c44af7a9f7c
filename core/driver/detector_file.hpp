#pragma once

#include <string>

#include "core/importer/detector/description.hpp"

namespace lamina::core {

// Reads the value of --detector: a family, or the path of a description. That is a YAML file as
// docs/detection.md defines it, or else a prototxt of TIDL's or TensorFlow's.
detector::Description describe_detector(const std::string& value);

}  // namespace lamina::core
