#pragma once

#include "core/quantizer/calibration/calibration.hpp"
#include "core/quantizer/float_model.hpp"

namespace lamina::core::quantizer {

// For each node, the narrowest precision that is known to serve before any error is measured. It is
// above int8 for smoothing nodes, for the arithmetic behind an operand with LAMINA_ROLE_PRECISE,
// and around a tensor whose values lie in two clusters too far apart for one scale, as masked
// scores do.
std::vector<Precision> precision_floors(const FloatModel& model, const Calibration& calibration);

}  // namespace lamina::core::quantizer
