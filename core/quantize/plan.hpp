#pragma once

#include <vector>

#include "core/quantize/calibration.hpp"
#include "core/quantize/model.hpp"
#include "core/quantize/requests.hpp"

namespace lamina::core::quantizer {

// How each node will compute. No scale is chosen yet.
struct Plan {
  enum class Mode : uint8_t {
    as_is,      // On f32 values, between conversions.
    kernel,     // With the layer's own integer kernel.
    table,      // As part of a pointwise function of one tensor, its root.
    conversion  // One of the model's own, which takes whatever forms lie on its sides.
  };
  struct Step {
    Mode mode = Mode::as_is;
    Precision precision = Precision::f32;
    TensorId root = no_tensor;
  };

  std::vector<Step> steps;            // By node.
  std::vector<Precision> written;     // By tensor: how its producer writes it.
  std::vector<bool> is_inside_table;  // By tensor: nothing but the rest of its table reads it.
};

Plan plan(const Model& model, const Calibration& calibration, const Requests& requests);

}  // namespace lamina::core::quantizer
