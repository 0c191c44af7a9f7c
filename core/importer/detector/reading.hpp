// Reads one arrangement of the heads as a family's: which values are boxes and which are scores,
// and how far the model has decoded them.
#pragma once

#include "core/importer/detector/arrangement.hpp"
#include "core/importer/detector/detector.hpp"
#include "core/importer/detector/evidence.hpp"

namespace lamina::core::detector {

// Fails with the reason if the heads cannot be read so. `anchors` is null if the arrangement has no
// grids.
Detector read_heads(const Arrangement& arrangement, const AnchorSet* anchors,
                    const Description& description, Evidence& evidence);

}  // namespace lamina::core::detector
