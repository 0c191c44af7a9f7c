#include "core/io/task.hpp"

#include <algorithm>

#include "core/base/words.hpp"

namespace lamina::core {

void TaskNotes::write(std::map<std::string, std::string>& metadata) const {
  if (!detector.empty()) {
    metadata["detector"] = detector;
    metadata["detector.score_threshold"] = fmt::format("{:g}", score_threshold);
  }
  if (classes() > 0) {
    metadata["classes.first"] = fmt::format("{}", first_class);
    metadata["classes.end"] = fmt::format("{}", end_class);
  }
}

TaskNotes TaskNotes::read(const std::map<std::string, std::string>& metadata) {
  const auto text = [&](const char* key) { return metadata.contains(key) ? metadata.at(key) : ""; };
  const int64_t end =
      std::clamp<int64_t>(to_integer(text("classes.end")).value_or(0), 0, max_classes);
  return {text("detector"),
          static_cast<float>(to_number(text("detector.score_threshold")).value_or(0)),
          std::clamp<int64_t>(to_integer(text("classes.first")).value_or(0), 0, end), end};
}

std::optional<ImageShape> as_map_of(const Dims& shape, const ImageShape& input) {
  if (shape.size() < 3 || shape.size() > 4 || shape[0] != input.batch || shape.product() == 0)
    return {};
  const auto is_like_input = [&](const ImageShape& map) {
    return map.height > 1 && map.width > 1 &&
           std::abs(map.height * input.width - map.width * input.height) <
               input.width + input.height;
  };
  if (shape.size() == 3) {
    const ImageShape map{shape[0], 1, shape[1], shape[2]};
    return is_like_input(map) ? std::optional(map) : std::nullopt;
  }
  const ImageShape first{shape[0], shape[1], shape[2], shape[3], false},
      last{shape[0], shape[3], shape[1], shape[2], true};
  // Both readings fit only if the channels are about as many as the rows.
  const ImageShape &usual = input.channels_last ? last : first,
                   &other = input.channels_last ? first : last;
  const bool is_square = input.height == input.width;
  if (is_square && usual.height != usual.width && other.height == other.width &&
      is_like_input(other))
    return other;
  if (is_like_input(usual)) return usual;
  return is_like_input(other) ? std::optional(other) : std::nullopt;
}

}  // namespace lamina::core
