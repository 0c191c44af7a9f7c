#include "core/planning/group_geometry.hpp"

#include <algorithm>

namespace lamina::core {
namespace {

bool is_same_tensor(const GroupGeometry::Slot& a, const GroupGeometry::Slot& b) {
  const Dims& shape = a.operand->shape;
  if (shape != b.operand->shape || a.operand->dtype != b.operand->dtype ||
      a.place->offset != b.place->offset) {
    return false;
  }
  const Dims a_strides = dense_strides(shape, a.place->order);
  const Dims b_strides = dense_strides(shape, b.place->order);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 &&
        (a.place->strides[axis] != b.place->strides[axis] || a_strides[axis] != b_strides[axis])) {
      return false;
    }
  }
  return true;
}

// Returns a box of the pass that writes all of `wanted`. It is narrowed only on the parallel axes
// that exactly one axis of the tensor follows index for index, and is whole on the others.
Box box_for(const Pass& pass, const Access& written, const Box& wanted) {
  Box box = Box::whole(pass.extent);
  std::array<int, max_rank> followers{};
  for (int axis = 0; axis < wanted.extent.size(); ++axis) {
    if (written.axes[axis].kind != LAMINA_MAP_WHOLE) ++followers[written.axes[axis].axis];
  }
  for (int axis = 0; axis < wanted.extent.size(); ++axis) {
    const int along = written.axes[axis].axis;
    if (written.axes[axis].kind != LAMINA_MAP_SAME || followers[along] > 1 ||
        !pass.is_parallel(along)) {
      continue;
    }
    const int64_t granule = pass.granule[along];
    int64_t begin = wanted.begin[axis], end = wanted.end(axis);
    if (granule > 1 && end > begin) {
      begin -= begin % granule;
      end = std::min(round_up(end, granule), pass.extent[along]);
    }
    box.begin[along] = begin;
    box.extent[along] = end - begin;
  }
  return box;
}

}  // namespace

std::optional<GroupGeometry> GroupGeometry::link(const BoundProgram& program,
                                                 std::span<const StageId> stages) {
  GroupGeometry group;
  group.stages_.reserve(stages.size());
  for (const StageId id : stages) {
    const BoundStep& bound = program.steps()[id.step];
    const Pass& pass = bound.flow.passes[id.pass];
    const int stage = static_cast<int>(group.stages_.size());
    const int first_slot = static_cast<int>(group.slots_.size());
    if (stages.size() == 1) group.slots_.reserve(pass.accesses.size());
    for (const Access& access : pass.accesses) {
      group.slots_.push_back({stage, &access, &bound.flow.operands[access.operand],
                              &bound.step->places[access.operand]});
    }
    group.stages_.push_back({id, &bound, &pass, first_slot, static_cast<int>(group.slots_.size())});
  }
  for (int stage = 0; stage + 1 < std::ssize(stages); ++stage) {
    if (!group.link_intermediate(stage, program)) return std::nullopt;
  }
  for (const Slot& stored : group.slots_) {
    if (stored.access->mode != LAMINA_ACCESS_STORE) continue;
    for (const Slot& other : group.slots_) {
      if (other.stage != stored.stage && other.place->storage == stored.place->storage)
        return std::nullopt;
    }
  }
  return group;
}

bool GroupGeometry::link_intermediate(int index, const BoundProgram& program) {
  BoundStage& stage = stages_[index];
  for (int slot = stage.first_slot; slot < stage.end_slot; ++slot) {
    if (!slots_[slot].access->writes()) continue;
    if (stage.intermediate >= 0) return false;
    stage.intermediate = slot;
  }
  if (stage.intermediate < 0) return false;
  Slot& written = slots_[stage.intermediate];
  const int storage = written.place->storage;
  if (program.storages()[storage].kind != Storage::Kind::arena ||
      program.access_count(storage) != 2) {
    return false;
  }
  for (int slot = stage.end_slot; slot < std::ssize(slots_); ++slot) {
    Slot& read = slots_[slot];
    if (read.place->storage != storage) continue;
    read.partner = stage.intermediate;
    written.partner = slot;
    return read.access->mode == LAMINA_ACCESS_READ && is_same_tensor(written, read);
  }
  return false;
}

void GroupGeometry::locate(const Box& box, Tile& tile) const {
  if (tile.boxes.size() < stages_.size()) tile.boxes.resize(stages_.size());
  if (tile.regions.size() < slots_.size()) tile.regions.resize(slots_.size());
  for (int index = static_cast<int>(stages_.size()) - 1; index >= 0; --index) {
    const BoundStage& stage = stages_[index];
    if (stage.intermediate < 0) {
      tile.boxes[index] = box;
    } else {
      const Slot& written = slots_[stage.intermediate];
      tile.boxes[index] = box_for(*stage.pass, *written.access, tile.regions[written.partner]);
    }
    for (int slot = stage.first_slot; slot < stage.end_slot; ++slot) {
      tile.regions[slot] = stage.bound->layer.region(stage.bound->flow, stage.id.pass,
                                                     *slots_[slot].access, tile.boxes[index]);
    }
  }
}

std::vector<StageId> stage_ids(const Group& group) {
  std::vector<StageId> ids;
  for (const Stage& stage : group.stages) ids.push_back({stage.step, stage.pass});
  return ids;
}

}  // namespace lamina::core
