// The cost model of a target, in cycles of its clock. The scheduler ranks schedules by these
// estimates, and the simulator adds them up. The host ranks its own plans differently, for the
// reasons that runtime/linux/host_plan.hpp gives.
#pragma once

#include "core/registry/layer.hpp"
#include "core/target/target.hpp"
#include "lamina/port.h"

namespace lamina::core {

// Estimates one job: a call of the kernel on a tile of that extent.
double kernel_cycles(const Target& target, const Layer& layer, const Dataflow& flow, int pass,
                     const Dims& extent, bool on_application_core = false);

// Estimates moving a transfer's bytes to or from that memory, without the descriptors' set-up.
double bus_cycles(const Target::Memory& memory, const lamina_transfer& transfer);

// Estimates a core's copy of bytes that the DMA engine cannot move, to or from that memory.
double core_copy_cycles(const Target& target, int level, const lamina_transfer& transfer);

// Estimates the transfers that a kernel starts itself, to or from that memory, from its cost hook.
double kernel_transfer_cycles(const Target& target, int level, const lamina_cost& cost);

}  // namespace lamina::core
