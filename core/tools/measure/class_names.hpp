#pragma once

#include <map>
#include <string>

#include "core/base/feedback.hpp"
#include "core/io/task.hpp"

namespace lamina::core {

using ClassNames = std::map<int64_t, std::string>;

// Reads a file with a name on each line, in order or with its number before or behind it. Of a YAML
// file it reads the `names`, as YOLO's data sets have them. A list in order must cover the model's
// classes.
ClassNames read_class_names(const std::string& path, const TaskNotes& model,
                            const Feedback& feedback);

// The class's name, or else its number.
std::string name_of_class(const ClassNames& names, int64_t label);

}  // namespace lamina::core
