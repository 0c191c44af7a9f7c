#include "core/importer/detector/description.hpp"

#include "core/base/words.hpp"

namespace lamina::core::detector {
namespace {

struct Member {
  const char* word;
  Family family;
  std::optional<float> cell_offset;
};

constexpr Member members[] = {{"yolov7", Family::yolov5},
                              {"yolo11", Family::yolov8},
                              {"picodet", Family::nanodet, 0.5F},
                              {"nanodet-plus", Family::nanodet, 0.0F}};

}  // namespace

const char* name_of(Family family) {
  constexpr const char* names[] = {"yolov3",  "yolov5", "yolov8",   "yolox",
                                   "nanodet", "ssd",    "retinanet"};
  return names[static_cast<int>(family)];
}

std::vector<std::string> family_words() {
  std::vector<std::string> words;
  for (const Family family : all_families) words.emplace_back(name_of(family));
  for (const Member& member : members) words.emplace_back(member.word);
  return words;
}

std::optional<Description> description_named(const std::string& word) {
  const std::string spelling = joined(split(lower_case(word), " _-"), "-");
  for (const Family family : all_families) {
    if (spelling == name_of(family)) return Description{.family = family};
  }
  for (const Member& member : members) {
    if (spelling == member.word)
      return Description{.family = member.family, .cell_offset = member.cell_offset};
  }
  return {};
}

}  // namespace lamina::core::detector
