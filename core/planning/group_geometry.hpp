// Which part of every operand a tile of a group touches. This is all that the scheduler, the host's
// planner and the executor know of layers, and it comes from the dataflow hook alone.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/planning/bound_program.hpp"

namespace lamina::core {

class GroupGeometry {
 public:
  struct BoundStage {
    StageId id;
    const BoundStep* bound;
    const Pass* pass;
    int first_slot, end_slot;
    // The slot of the fused intermediate that this stage writes, or -1 in the last stage.
    int intermediate = -1;
  };
  // A slot is one access of one stage. Slots are numbered through the whole group.
  struct Slot {
    int stage;
    const Access* access;
    const Operand* operand;
    const Place* place;
    // For a fused intermediate, this links the writer's slot and the reader's to each other.
    int partner = -1;

    bool is_intermediate() const { return partner >= 0; }
  };
  // One tile of the group: the box that each stage computes, and the region that each slot touches.
  struct Tile {
    std::vector<Box> boxes;
    std::vector<Region> regions;
  };

  // Returns nothing unless the stages can form a group: each stage but the last must write exactly
  // one tensor, whose only reader is one access of a later stage. No other stage may touch what
  // the last one stores to.
  static std::optional<GroupGeometry> link(const BoundProgram& program,
                                           std::span<const StageId> stages);

  const std::vector<BoundStage>& stages() const { return stages_; }
  const std::vector<Slot>& slots() const { return slots_; }
  // The group's loop runs over the iteration space of its last stage.
  const Pass& space() const { return *stages_.back().pass; }

  // Finds the tile for a box of the last stage, working back to the first stage. It does not
  // allocate once `tile` is large enough.
  void locate(const Box& box, Tile& tile) const;

 private:
  bool link_intermediate(int stage, const BoundProgram& program);

  std::vector<BoundStage> stages_;
  std::vector<Slot> slots_;
};

std::vector<StageId> stage_ids(const Group& group);

}  // namespace lamina::core
