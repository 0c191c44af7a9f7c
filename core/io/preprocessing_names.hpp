// How options spell the enumerators of Preprocessing, in their order.
#pragma once

#include <string>

#include "core/base/words.hpp"

namespace lamina::core {

inline constexpr std::string_view channels_names = "rgb|bgr|gray";
inline constexpr std::string_view layout_names = "guess|nchw|nhwc";
inline constexpr std::string_view resize_names =
    "stretch|letterbox|crop|tidl-crop|tidl-aspect|tidl-central";
inline constexpr std::string_view filter_names = "antialias|bilinear|nearest|area|bicubic";
inline constexpr std::string_view anchor_names = "center|top-left";
inline constexpr std::string_view format_names =
    "none|rgb|bgr|planar|nv12|nv21|i420|yuyv|uyvy|rgba|bgra";
inline constexpr std::string_view colour_matrix_names = "bt601|bt709";
inline constexpr std::string_view colour_range_names = "limited|full";

template <class Enum>
std::string name_among(std::string_view names, Enum value) {
  return split(names, "|").at(static_cast<size_t>(value));
}

}  // namespace lamina::core
