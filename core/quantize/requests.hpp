#pragma once

#include <optional>
#include <vector>

#include "core/quantize/quantize.hpp"

namespace lamina::core::quantizer {

// What is asked of a graph, by node.
struct Requests {
  Precision precision = Precision::int8;  // Where `precisions` has none.
  std::vector<std::optional<Precision>> precisions;
  std::vector<std::optional<Range>> ranges;
  std::vector<uint32_t> bundle_masks;  // The part of its weight's wish that is granted.
};

Requests requests_of(const Graph& graph, const QuantizeOptions& options);

}  // namespace lamina::core::quantizer
