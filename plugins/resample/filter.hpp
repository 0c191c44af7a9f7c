// The interpolation filters, and the attributes that choose among modes.
#pragma once

#include <algorithm>

#include "lamina/node.hpp"

namespace lamina::resample {

// Reads a text attribute, and returns the enumerator whose value is that text's index in `names`.
template <class Enum>
Enum choice(const Node& node, const char* attribute, std::initializer_list<const char*> names,
            Enum fallback) {
  if (!node.has_attribute(attribute)) return fallback;
  std::string given = node.attribute<std::string>(attribute), known;
  if (given == "bilinear" || given == "bicubic") given.erase(0, 2);  // As old opsets spell them.
  const auto found = std::find(names.begin(), names.end(), given);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  for (const char* name : names) known += text(known.empty() ? "" : ", ", name);
  refuse(attribute, " is \"", given, "\", not one of ", known);
}

enum class Filter { nearest, linear, cubic };

inline Filter filter_of(const Node& node, Filter fallback) {
  return choice(node, "mode", {"nearest", "linear", "cubic"}, fallback);
}

// Keys' cubic convolution kernel, at a distance that is not negative.
template <class T>
T cubic_weight(T distance, T a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? ((distance - 5) * distance + 8) * distance * a - 4 * a : 0;
}

}  // namespace lamina::resample
