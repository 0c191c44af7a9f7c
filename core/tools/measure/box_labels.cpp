#include "core/tools/measure/box_labels.hpp"

#include <algorithm>

#include "core/base/files.hpp"
#include "core/base/paths.hpp"
#include "core/base/words.hpp"
#include "core/tools/measure/label_files.hpp"

namespace lamina::core {
namespace {

// Commas separate the numbers only if nothing else does. Otherwise they are decimal commas.
std::vector<std::string> numbers_in(std::string_view line) {
  std::vector<std::string> words = split(line, " \t;\"");
  if (words.size() < 5) return split(line, " \t;\",");
  for (std::string& word : words) {
    if (word.ends_with(',')) word.pop_back();
    std::replace(word.begin(), word.end(), ',', '.');
  }
  std::erase(words, "");
  return words;
}

TrueBox parse_yolo_line(std::string_view line) {
  const std::vector<std::string> words = numbers_in(line);
  const bool is_polygon = words.size() >= 7 && words.size() % 2 == 1;
  check(words.size() == 5 || is_polygon,
        "it has {}, but should have a class, the centre's x and y, the width and the height",
        counted(std::ssize(words), "value"));
  const std::optional<int64_t> label = to_integer(words[0]);
  check(label && std::abs(*label) <= max_classes, "the class {} is no whole number",
        in_quotes(words[0]));
  std::vector<float> v;
  for (size_t i = 1; i < words.size(); ++i) {
    // Labelling tools round a little past the edge.
    const std::optional<double> number = to_number(words[i]);
    check(number && *number >= -0.01 && *number <= 1.01,
          "{} is no number from 0 to 1: boxes are in fractions of the image, not in pixels",
          in_quotes(words[i]));
    v.push_back(static_cast<float>(*number));
  }
  if (!is_polygon)
    return {{v[0] - v[2] / 2, v[1] - v[3] / 2, v[0] + v[2] / 2, v[1] + v[3] / 2}, *label};
  Corners4 box{v[0], v[1], v[0], v[1]};
  for (size_t i = 2; i < v.size(); ++i) {
    box[i % 2] = std::min(box[i % 2], v[i]);
    box[i % 2 + 2] = std::max(box[i % 2 + 2], v[i]);
  }
  return {box, *label};
}

// An image without a file has no objects, as in YOLO's own tools. But if there are also files
// without an image, the names have most likely come apart.
void check_pairing(const LabelFiles& files, const LabelRequest& request) {
  std::vector<std::string> unlabelled;
  for (int64_t image = 0; image < std::ssize(files.paths); ++image) {
    if (files.paths[image].empty()) unlabelled.push_back(request.samples.image_name(image));
  }
  if (!unlabelled.empty() && !files.orphans.empty()) {
    fail(
        "the labels do not match the images: there is no label file for {}, and no image for {}\n"
        "give each image a file of its own name, which is empty if it shows no object",
        first_and_count(unlabelled), first_and_count(files.orphans));
  }
  if (!unlabelled.empty())
    request.feedback.warn("taken to show no object, for want of a label file: " +
                          first_and_count(unlabelled));
  if (!files.orphans.empty())
    request.feedback.warn("labels without an image are left out: " +
                          first_and_count(files.orphans));
}

BoxLabels read_yolo_labels(const LabelFiles& files, const LabelRequest& request) {
  check_pairing(files, request);
  const TaskNotes& model = request.model;
  std::vector<std::string> problems;
  std::vector<std::vector<std::pair<TrueBox, int>>> parsed(files.paths.size());
  BoxLabels labels{.images = std::vector<BoxLabels::OfImage>(parsed.size()), .has_fractions = true};
  int64_t highest = 0;
  for (size_t i = 0; i < parsed.size(); ++i) {
    const std::string& path = files.paths[i];
    if (path.empty()) continue;
    labels.source = folder_of(path);
    collect(problems, "", [&] { parsed[i] = parse_yolo_labels(read_text(path), path); });
    for (const auto& [box, line] : parsed[i]) highest = std::max(highest, box.label);
  }

  const bool has_coco_ids =
      (model.end_class == 90 || model.end_class == 91) && highest < 80 && !request.offset;
  if (has_coco_ids) {
    request.feedback.warn(
        "the labels are taken for COCO's 80 classes, and the model's for COCO's 90 ids\ngive "
        "--label-offset if they are not");
  }
  for (size_t i = 0; i < parsed.size(); ++i) {
    for (auto [box, line] : parsed[i]) {
      const int64_t written = box.label;
      box.label = has_coco_ids && written >= 0
                      ? coco_id_of(written) + model.end_class - 91
                      : written + request.offset.value_or(model.first_class);
      labels.images[i].boxes.push_back(box);
      if (box.label >= model.first_class && box.label < model.end_class) continue;
      problems.push_back(fmt::format(
          "{}:{}: the class {} is none of the model's, which are {} to {}{}", files.paths[i], line,
          box.label == written ? fmt::format("{}", written)
                               : fmt::format("{}, taken as {},", written, box.label),
          model.first_class, model.end_class - 1,
          box.label == model.end_class && !request.offset
              ? fmt::format("\nif labels count from 1, give --label-offset {}",
                            model.first_class - 1)
              : ""));
    }
  }
  if (!problems.empty()) throw Problems("the labels cannot be used", problems);
  return labels;
}

}  // namespace

std::vector<std::pair<TrueBox, int>> parse_yolo_labels(std::string_view text,
                                                       const std::string& path) {
  std::vector<std::pair<TrueBox, int>> boxes;
  int number = 0;
  for (const std::string_view whole : lines_of(text)) {
    ++number;
    const std::string_view line = trimmed(whole.substr(0, whole.find('#')));
    const bool is_heading =
        boxes.empty() && line.find_first_of("0123456789") == std::string_view::npos;
    if (is_heading || line.find_first_not_of(" \t,;") == std::string_view::npos) continue;
    try {
      boxes.emplace_back(parse_yolo_line(line), number);
    } catch (const Error& error) {
      fail("{}:{}: {}", path, number, error.what());
    }
  }
  return boxes;
}

std::optional<BoxLabels> read_box_labels(const std::string& path, const LabelRequest& request) {
  if (!path.empty() && !is_folder(path)) return read_coco_labels(path, request);
  const LabelFiles files = find_label_files(request.samples, path, {"labels", ""}, {".txt"});
  if (files.missing() < std::ssize(files.paths)) return read_yolo_labels(files, request);

  const std::string first = request.samples.image_name(0), images = folder_of(first);
  if (path.empty()) {
    if (const std::optional<std::string> coco = find_coco_file(images))
      return read_coco_labels(*coco, request);
    // Other text files beside the images, such as a list of them, are no stray labels.
    if (files.orphans.empty() || folder_of(files.orphans[0]) == images) return {};
  }
  fail(
      "the labels do not match the images: {} has no {}.txt for {}, nor a file for any other image",
      path.empty() ? folder_of(files.orphans[0]) : path, stem_of(first), first);
}

int64_t coco_id_of(int64_t index) {
  int64_t id = index + 1;
  for (const int64_t gap : {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}) id += id >= gap ? 1 : 0;
  return id;
}

}  // namespace lamina::core
