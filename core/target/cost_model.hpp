// Cycles of the target's clock. The scheduler ranks schedules by these, and the simulator adds them
// up.
#pragma once

#include "core/registry/layer.hpp"
#include "core/target/target.hpp"
#include "lamina/port.h"

namespace lamina::core {

// One call of a kernel on a tile of that extent.
double kernel_cycles(const Target& target, const Layer& layer, const Dataflow& flow, int pass,
                     const Dims& extent, bool on_application_core = false);

// Moving the bytes of a transfer to or from that memory, without the descriptors' set-up.
double bus_cycles(const Target::Memory& memory, const lamina_transfer& transfer);

}  // namespace lamina::core
