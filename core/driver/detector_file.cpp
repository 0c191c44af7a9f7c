#include "core/driver/detector_file.hpp"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/base/files.hpp"
#include "core/base/paths.hpp"
#include "core/base/words.hpp"
#include "core/driver/option_values.hpp"
#include "core/io/task.hpp"

namespace lamina::core {
namespace {

using detector::Description;

// The items of a list, or a single value as a list of one.
std::vector<std::string> items_of(const YAML::Node& value) {
  check(value.IsScalar() || (value.IsSequence() && value.size() > 0), "takes a value or a list");
  if (value.IsScalar()) return {value.Scalar()};
  std::vector<std::string> items;
  for (const YAML::Node& item : value) {
    check(item.IsScalar(), "takes a list of plain values");
    items.push_back(item.Scalar());
  }
  return items;
}

std::vector<float> positive_numbers(const YAML::Node& value) {
  std::vector<float> numbers = parse_numbers(joined(items_of(value), ","));
  check(*std::min_element(numbers.begin(), numbers.end()) > 0, "takes numbers above 0");
  return numbers;
}

std::vector<detector::Size> sizes_of(const YAML::Node& level) {
  check(level.IsSequence(),
        "takes a list for each level, as in [[10, 13, 16, 30], [30, 61, 62, 45]]");
  constexpr size_t most_numbers = 512;
  std::vector<float> numbers;
  for (const YAML::Node& item : level) {
    for (const float number : positive_numbers(item)) numbers.push_back(number);
    check(numbers.size() <= most_numbers, "takes at most {} anchors for a level", most_numbers / 2);
  }
  check(!numbers.empty() && numbers.size() % 2 == 0, "takes a width and a height for each anchor");
  std::vector<detector::Size> sizes;
  for (size_t i = 0; i < numbers.size(); i += 2) sizes.push_back({numbers[i], numbers[i + 1]});
  return sizes;
}

class DescriptionReader {
 public:
  explicit DescriptionReader(const std::string& path) : path_(path) {}

  Description read(const YAML::Node& root) && {
    check(root.IsMap(), "it should have lines like \"family: yolov5\"");
    // The family comes first wherever it stands, since it gives the defaults that others replace.
    std::set<std::string> seen;
    std::vector<std::string> problems;
    for (const bool is_first_round : {true, false}) {
      for (const auto& entry : root) {
        const std::string key = joined(split(lower_case(entry.first.Scalar()), " _-"), "-");
        if ((key == "family") != is_first_round) continue;
        collect(problems, fmt::format("line {}: {} ", entry.first.Mark().line + 1, in_quotes(key)),
                [&] {
                  check(seen.insert(key).second, "is given twice");
                  read_entry(key, entry.second);
                });
      }
      check(seen.contains("family"), "it needs a line such as \"family: yolov5\"");
    }
    if (box_heads_.size() != score_heads_.size() || (!box_heads_.empty() && !result_.heads.empty()))
      problems.emplace_back("give either heads, or as many box-heads as score-heads");
    if (!problems.empty()) throw Problems(path_ + " cannot be used", problems);

    result_.ordered_levels = std::ssize(box_heads_);
    for (const std::vector<std::string>& names : {box_heads_, score_heads_})
      result_.heads.insert(result_.heads.end(), names.begin(), names.end());
    return std::move(result_);
  }

 private:
  void read_entry(const std::string& key, const YAML::Node& value) {
    const auto word = [&] { return joined(items_of(value)); };
    const auto number = [&](double least, double most) {
      return parse_number(word(), least, most);
    };
    const auto choice = [&](const char* names) { return parse_choice(word(), names); };
    detector::Selection& selection = result_.selection;
    const std::pair<const char*, std::function<void()>> keys[] = {
        {"family", [&] { read_family(word()); }},
        {"heads", [&] { result_.heads = items_of(value); }},
        {"box-heads", [&] { box_heads_ = items_of(value); }},
        {"score-heads", [&] { score_heads_ = items_of(value); }},
        {"classes", [&] { result_.classes = std::llround(number(1, max_classes)); }},
        {"strides", [&] { read_strides(value); }},
        {"anchors", [&] { read_anchors(value); }},
        {"cell-offset", [&] { result_.cell_offset = number(0, 1); }},
        {"boxes", [&] { result_.boxes = Description::Boxes{choice("raw|centers|corners")}; }},
        {"box-units", [&] { result_.has_fractions = choice("pixels|fractions") == 1; }},
        {"box-order", [&] { result_.is_y_first = choice("xy|yx") == 1; }},
        {"box-divisors", [&] { read_divisors(value); }},
        {"activation",
         [&] { result_.activation = detector::Activation{choice("none|sigmoid|softmax")}; }},
        {"background",
         [&] { result_.background = detector::Background{choice("none|first|last")}; }},
        {"multi-label", [&] { result_.is_multi_label = parse_switch(word()); }},
        {"score-threshold", [&] { selection.score_threshold = static_cast<float>(number(0, 1)); }},
        {"iou-threshold", [&] { selection.iou_threshold = static_cast<float>(number(0, 1)); }},
        {"max-detections",
         [&] { selection.max_detections = std::llround(number(1, most_detections)); }},
        {"top-k", [&] { selection.top_k = std::llround(number(1, 1e6)); }}};
    std::vector<std::string> names;
    for (const auto& [name, apply] : keys) {
      if (names.emplace_back(name) == key) return apply();
    }
    fail("is no key of a description{}", suggestion(key, names));
  }

  void read_family(const std::string& word) {
    const std::optional<Description> named = detector::description_named(word);
    check(named.has_value(), "takes {}, not {}", joined(detector::family_words()), in_quotes(word));
    result_ = *named;
  }

  void read_strides(const YAML::Node& value) {
    result_.strides = positive_numbers(value);
    check(result_.strides.size() <= most_levels &&
              *std::min_element(result_.strides.begin(), result_.strides.end()) >= 1,
          "takes up to {} numbers, from 1 up", most_levels);
  }

  void read_divisors(const YAML::Node& value) {
    const std::vector<float> numbers = positive_numbers(value);
    check(numbers.size() == 4, "takes 4 numbers, for x, y, width and height");
    result_.divisors = {numbers[0], numbers[1], numbers[2], numbers[3]};
  }

  void read_anchors(const YAML::Node& value) {
    using enum detector::Family;
    const detector::Family family = result_.family;
    check(family != yolov8 && family != nanodet, "has no use: {} has none", family);
    if (value.IsScalar()) {
      std::vector<std::string> names;
      for (const detector::AnchorSet& set : detector::known_anchor_sets())
        names.push_back(set.name);
      result_.anchors =
          detector::known_anchor_sets()[parse_choice(value.Scalar(), joined(names, "|"))];
      return;
    }
    check(value.IsSequence() && value.size() > 0 && value.size() <= most_levels,
          "takes the name of a set, or a list for each of 1 to {} levels", most_levels);
    std::vector<std::vector<detector::Size>> sizes;
    for (const YAML::Node& level : value) sizes.push_back(sizes_of(level));
    result_.anchors =
        detector::listed_anchors("", sizes, family == ssd || family == retinanet ? 0.5F : 0);
    if (family == ssd) result_.anchors->conventions = detector::ssd_conventions;
  }

  static constexpr size_t most_levels = 16;
  static constexpr auto most_detections = static_cast<double>(detector::most_detections);

  const std::string& path_;
  Description result_;
  std::vector<std::string> box_heads_, score_heads_;
};

}  // namespace

Description describe_detector(const std::string& value) {
  if (const std::optional<Description> named = detector::description_named(value)) return *named;
  const std::string extension = extension_of(value);
  check(!extension.empty() || path_exists(value), "it is no file, and none of {}{}",
        joined(detector::family_words()), suggestion(value, detector::family_words()));
  if (extension != ".yaml" && extension != ".yml" && extension != ".json")
    return detector::read_meta_architecture(value);
  const std::string content = read_text(value);
  try {
    return DescriptionReader(value).read(YAML::Load(content));
  } catch (const YAML::Exception& error) {
    fail("line {}: this is not YAML: {}", error.mark.line + 1, error.msg);
  }
}

}  // namespace lamina::core
