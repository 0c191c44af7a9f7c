// Gains behind a layer that has no weights to take them, as in SmoothQuant.
//
// A normalization in a transformer has a few channels that are far larger than the rest, and in 8
// bits the products that read it would see little else. So a *smoothing* node goes between the two:
// a layer that offers LAMINA_SERVICE_AFFINE, reads 16 bits, centres each channel on zero, and takes
// the gains that equalization finds. Other readers, such as a residual, do not see them. It costs
// little, since it stands where a conversion to 8 bits would.
#pragma once

#include "core/quantizer/context.hpp"
#include "core/quantizer/float_model.hpp"

namespace lamina::core::quantizer {

// Returns the graph with smoothing nodes whose gains are still 1, or nothing if it needs none. Its
// tensors keep their ids.
std::optional<Graph> with_smoothing(const FloatModel& model, const QuantizeContext& context);

}  // namespace lamina::core::quantizer
