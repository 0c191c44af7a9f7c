#pragma once

#include "core/artifact/excerpt.hpp"
#include "core/planning/memory_plan.hpp"

namespace lamina::core {

// Fails unless the groups run every pass once and in order, and each stays inside its memory.
void verify_groups(const BoundProgram& program, const Plan& plan);

// Fails unless every tile fits its buffers, and no two live buffers overlap. Preparing a layer may
// change its granules and scratch, so the layers must be as they were when the plan was made.
void verify_tiles(const BoundProgram& program, const Plan& plan);

// Makes the checks of BoundProgram and of both functions above, and holds only one group's layers
// in memory at a time. Returns the tensors of the arena, with their offsets.
std::vector<Allocation> verify_in_parts(const StoredArtifact& stored, const LayerSource& source);

}  // namespace lamina::core
