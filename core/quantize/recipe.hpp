#pragma once

#include <memory>

#include "core/quantize/lowering.hpp"

namespace lamina::core::quantizer {

// All the choices that a quantized graph follows from. Copies are cheap, so that a step can be
// tried.
struct Recipe {
  std::shared_ptr<const Model> model;
  std::shared_ptr<const Calibration> calibration;
  Requests requests;
  RangeRule range_rule = RangeRule::extremes;
};

// A layer that declines its quantized node is left in f32, with a warning, and the recipe says so
// from then on.
Lowered follow(Recipe& recipe, const Job& job);

}  // namespace lamina::core::quantizer
