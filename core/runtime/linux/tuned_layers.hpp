// Tuned kernels for a stored plan.
//
// A plan is made and verified with layers that are not prepared, because it must hold on any CPU.
// Preparing a layer can raise its granules and its scratch, and then the plan would no longer suit
// it. So each step gets a second layer, which is told the plan's tiles and prepared for this CPU.
// That layer computes the tiles on the plan's buffers. Its packed weights, and any scratch beyond
// the plan's, belong to the context and lie outside the port's memories.
//
// A step keeps its portable kernel if the prepared layer has granules that the plan's tiles break.
// So does one that gets slices, or starts transfers itself, unless it says that it takes slices.
#pragma once

#include <memory>

#include "core/runtime/kernel_runner.hpp"
#include "core/runtime/model.hpp"

namespace lamina::core {

// The model must have portable kernels, and must outlive the result.
std::unique_ptr<KernelRunner> tune_for_stored_plan(const Model& model);

}  // namespace lamina::core
