#pragma once

#include <optional>
#include <vector>

#include "core/quantizer/quantize.hpp"
#include "lamina/abi/quantization.h"

namespace lamina::core::quantizer {

// Which weight bundles a node gets: none, bundles of two, or those that its plugin asks for.
enum class Bundling : uint8_t { none, pairs, whole };

// Returns the bundle mask that is applied to a weight. It is 0 for one that cannot have bundles.
uint32_t bundle_mask_of(const Tensor& weights, const lamina_input_role& role, Bundling bundling);

// What the user and the search ask of a graph. Each vector has an element for each node.
struct Requests {
  Precision precision = Precision::int8;  // For the nodes that have none in `precisions`.
  std::vector<std::optional<Precision>> precisions;
  std::vector<std::optional<Range>> ranges;
  // The narrowest precision that a node may have, where neither the user nor the model gives one.
  std::vector<Precision> floors;
  // Less than whole where the bundles cost too much accuracy, or the options rule them out.
  std::vector<Bundling> bundlings;
  // For probes: a node that writes its own precision even for wider readers, or -1.
  int never_widened = -1;
};

Requests requests_of(const Graph& graph, const QuantizeOptions& options);

}  // namespace lamina::core::quantizer
