#include "core/planning/verify_plan.hpp"

#include <algorithm>
#include <utility>

#include "core/base/saturating.hpp"
#include "core/planning/memory_plan.hpp"
#include "core/planning/tiling.hpp"
#include "core/registry/tile_frame.hpp"

namespace lamina::core {
namespace {

constexpr int64_t largest_memory = int64_t{1} << 48;
constexpr int most_channels = 1024, most_units = 64;

template <class... Args>
void expect(bool condition, fmt::format_string<const Args&...> message_format,
            const Args&... args) {
  if (!condition) fail("the stored schedule is unsound: {}", fmt::format(message_format, args...));
}

bool is_within(int64_t offset, int64_t bytes, int64_t copies, int64_t room) {
  return offset >= 0 && offset % alignment == 0 && bytes >= 0 && copies >= 0 &&
         saturating_add(offset, saturating_multiply(bytes, copies)) <= room;
}

void verify_blocks(const Group& group, const GroupGeometry& geometry, const BoundProgram& program,
                   const Plan& plan) {
  const MemoryUse& memory = group.on_application_core ? plan.memories.back() : plan.memories[0];
  expect(group.workers >= 1 && group.workers <= (group.on_application_core ? 1 : plan.units),
         "a group has {} workers", group.workers);
  expect(is_within(group.block_offset, group.block_bytes, 1,
                   memory.arena_bytes - LAMINA_OVERREAD_BYTES),
         "tile buffers lie outside {}", memory.name);
  const auto verify_buffer = [&](const Buffer& buffer) {
    expect(
        buffer.copies <= 2 && buffer.bytes % alignment == 0 &&
            is_within(buffer.offset, buffer.bytes, std::max(buffer.copies, 1), group.block_bytes) &&
            buffer.copies >= 0,
        "a buffer lies outside its group's block");
  };
  verify_buffer(group.scratch);
  verify_buffer(group.accumulators);
  for (size_t index = 0; index < group.stages.size(); ++index) {
    const GroupGeometry::BoundStage& stage = geometry.stages()[index];
    const std::vector<Buffer>& buffers = group.stages[index].buffers;
    expect(buffers.size() == stage.pass->accesses.size(),
           "{} has other operands than it was compiled with", stage.bound->layer.node().describe());
    for (int i = stage.first_slot; i < stage.end_slot; ++i) {
      const GroupGeometry::Slot& slot = geometry.slots()[i];
      const Buffer& buffer = buffers[i - stage.first_slot];
      verify_buffer(buffer);
      if (slot.is_intermediate() || slot.access->is_moved_by_kernel()) {
        expect(buffer.copies == (i == stage.intermediate ? 1 : 0),
               "an operand has the wrong buffers");
      }
      const int storage = slot.place->storage;
      if (slot.is_intermediate() || storage == Place::none ||
          program.storages()[storage].kind != Storage::Kind::arena) {
        continue;
      }
      const Address& address = plan.addresses[storage];
      expect(address.memory >= 0 && address.memory < std::ssize(plan.memories) &&
                 is_within(address.offset, program.storages()[storage].bytes, 1,
                           plan.memories[address.memory].arena_bytes - LAMINA_OVERREAD_BYTES),
             "a tensor lies outside its memory");
      expect(plan.units == 1 || address.memory > 0, "a tensor lies in one unit's own memory");
    }
  }
}

void verify_loop(const Group& group, const Pass& space) {
  const Dims natural = natural_loops(space);
  expect(group.tile.size() == natural.size() && group.loops.size() == natural.size() &&
             std::is_permutation(natural.begin(), natural.end(), group.loops.begin()),
         "a loop has the wrong axes");
  int64_t tiles = 1;
  for (int axis = 0; axis < natural.size(); ++axis) {
    const int64_t tile = group.tile[axis], length = std::max<int64_t>(space.extent[axis], 1);
    expect(space.is_parallel(static_cast<int>(natural[axis])) || group.loops[axis] == natural[axis],
           "slices are out of order");
    expect(tile > 0 && (tile == length || (tile < length && tile % space.granule[axis] == 0)),
           "the tile {} does not suit the space {}", group.tile, space.extent);
    tiles *= ceil_div(length, tile);
    expect(tiles <= most_tiles_per_group, "a loop has too many tiles");
  }
}

// Fails unless every worker has something to do, and merging is what the layer allows.
void verify_sharing(const Group& group, const Tiling& tiling, const Pass& space) {
  const int64_t slices = tiling.slice_count(space);
  expect(group.workers <= (group.merges ? slices - 1 : tiling.tile_count() / slices),
         "a group has more workers than work");
  expect(!group.merges || (space.can_merge() && group.accumulators.copies == 2),
         "a group merges accumulators that cannot be merged");
}

// The bytes of one memory that are in use.
class Occupancy {
 public:
  void take(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    const auto next = first_from(offset);
    expect((next == taken_.end() || next->begin >= offset + bytes) &&
               (next == taken_.begin() || std::prev(next)->end <= offset),
           "two buffers overlap");
    taken_.insert(next, {offset, offset + bytes});
  }
  void release(int64_t offset, int64_t bytes) {
    if (bytes > 0) taken_.erase(first_from(offset));
  }

 private:
  struct Span {
    int64_t begin, end;
  };
  std::vector<Span>::iterator first_from(int64_t offset) {
    return std::partition_point(taken_.begin(), taken_.end(),
                                [&](const Span& span) { return span.begin < offset; });
  }

  std::vector<Span> taken_;  // In the order of their offsets.
};

void verify_buffers_apart(const Group& group) {
  Occupancy block;
  for (const Buffer& buffer : {group.scratch, group.accumulators})
    block.take(buffer.offset, buffer.bytes * std::max(buffer.copies, 1));
  for (const Stage& stage : group.stages) {
    for (const Buffer& buffer : stage.buffers)
      block.take(buffer.offset, buffer.bytes * buffer.copies);
  }
}

// Fails if two buffers that are live at once overlap. That could do worse than give wrong values:
// kernels keep offsets in their scratch, and an overwritten offset could lead them to any address.
std::vector<Allocation> verify_apart(const Program& program, const Plan& plan,
                                     std::span<const StorageUse> uses) {
  std::vector<Occupancy> memories(plan.memories.size());
  std::vector<Allocation> tensors = find_allocations(program.storages, uses);
  std::vector<std::vector<const Allocation*>> ending(plan.groups.size());
  auto next = tensors.begin();
  for (int time = 0; time < std::ssize(plan.groups); ++time) {
    for (; next != tensors.end() && next->first == time; ++next) {
      const Address& address = plan.addresses[next->storages[0]];
      for (const int storage : next->storages) {
        const Address& other = plan.addresses[storage];
        expect(other.memory == address.memory && other.offset == address.offset,
               "a layer that works in place has two addresses");
      }
      next->offset = address.offset;
      memories[address.memory].take(address.offset, next->bytes);
      ending[next->last].push_back(&*next);
    }
    const Group& group = plan.groups[time];
    verify_buffers_apart(group);
    Occupancy& near = group.on_application_core ? memories.back() : memories[0];
    near.take(group.block_offset, group.block_bytes);
    near.release(group.block_offset, group.block_bytes);
    for (const Allocation* tensor : ending[time]) {
      const Address& address = plan.addresses[tensor->storages[0]];
      memories[address.memory].release(address.offset, tensor->bytes);
    }
  }
  return tensors;
}

void verify_memories(const Plan& plan) {
  expect(!plan.memories.empty() && plan.dma_channels > 0 && plan.dma_channels <= most_channels &&
             plan.dma_dimensions > 0,
         "it has no memory or no DMA engine");
  expect(plan.dma_alignment > 0 && alignment % plan.dma_alignment == 0,
         "its descriptors are aligned to {} bytes", plan.dma_alignment);
  expect(
      plan.units == 1 || (plan.units > 1 && plan.units <= most_units && plan.memories.size() > 1),
      "it has {} compute units", plan.units);
  for (const MemoryUse& memory : plan.memories) {
    expect(memory.arena_bytes >= 0 && memory.arena_bytes <= memory.size_bytes &&
               memory.size_bytes <= largest_memory,
           "it takes more of {} than there is", memory.name);
  }
}

// `next` is the pass whose turn it is.
GroupGeometry verify_group(const Group& group, const BoundProgram& program, const Plan& plan,
                           StageId& next) {
  expect(!group.stages.empty(), "a group is empty");
  for (const Stage& stage : group.stages) {
    expect(stage.step == next.step - plan.first_step && stage.pass == next.pass &&
               stage.step < std::ssize(program.steps()) &&
               stage.pass < std::ssize(program.steps()[stage.step].flow.passes),
           "its passes are not those of the layers");
    if (++next.pass == std::ssize(program.steps()[stage.step].flow.passes))
      next = {next.step + 1, 0};
  }
  std::optional<GroupGeometry> geometry = GroupGeometry::link(program, stage_ids(group));
  expect(geometry.has_value(), "a group's layers do not feed one another");
  verify_blocks(group, *geometry, program, plan);
  return std::move(*geometry);
}

void verify_fit(const Group& group, const GroupGeometry& geometry, const Plan& plan) {
  verify_loop(group, geometry.space());
  Tiler tiler(geometry);
  const std::vector<bool> all(geometry.slots().size(), true);
  const Tiling tiling = tiler.tiling(group.tile);
  verify_sharing(group, tiling, geometry.space());
  const Group needed = tiler.lay_out(tiling, all, false, plan.dma_alignment);
  bool fits = needed.scratch.bytes <= group.scratch.bytes &&
              needed.accumulators.bytes <= group.accumulators.bytes;
  for (size_t stage = 0; stage < group.stages.size(); ++stage) {
    for (size_t i = 0; i < group.stages[stage].buffers.size(); ++i) {
      const Buffer& buffer = group.stages[stage].buffers[i];
      fits = fits && (buffer.copies == 0 || needed.stages[stage].buffers[i].bytes <= buffer.bytes);
    }
  }
  expect(fits, "the tiles of {} do not fit their buffers",
         geometry.stages().back().bound->layer.node().describe());
}

}  // namespace

void verify_groups(const BoundProgram& program, const Plan& plan) {
  verify_memories(plan);
  StageId next;
  for (const Group& group : plan.groups) verify_group(group, program, plan, next);
  expect(next.step == std::ssize(program.steps()), "it leaves passes out");
}

void verify_tiles(const BoundProgram& program, const Plan& plan) {
  std::vector<StorageUse> uses;
  for (int time = 0; time < std::ssize(plan.groups); ++time) {
    const Group& group = plan.groups[time];
    const GroupGeometry geometry = GroupGeometry::link(program, stage_ids(group)).value();
    verify_fit(group, geometry, plan);
    list_uses(program, geometry, time, uses);
  }
  verify_apart(program.artifact().program, plan, uses);
}

std::vector<Allocation> verify_in_parts(const StoredArtifact& stored, const LayerSource& source) {
  std::vector<StorageUse> uses;
  // An excerpt shows that a fused intermediate has one reader in its group, but not that it has
  // none in another.
  std::vector<int> intermediates;
  StageId next;
  for (int time = 0; time < stored.group_count(); ++time) {
    const Excerpt excerpt = stored.group(time, Detail::verifying);
    const Plan& plan = excerpt.artifact.program.plan;
    const BoundProgram program(excerpt.artifact, source);
    verify_memories(plan);
    const GroupGeometry geometry = verify_group(plan.groups[0], program, plan, next);
    verify_fit(plan.groups[0], geometry, plan);

    const size_t earlier = uses.size();
    list_uses(program, geometry, time, uses);
    for (StorageUse& use : std::span(uses).subspan(earlier)) {
      use.storage = excerpt.storages[use.storage];
      if (use.overwritten != Place::none) use.overwritten = excerpt.storages[use.overwritten];
    }
    for (const GroupGeometry::BoundStage& stage : geometry.stages()) {
      if (stage.intermediate < 0) continue;
      intermediates.push_back(
          excerpt.storages[geometry.slots()[stage.intermediate].place->storage]);
    }
  }
  expect(next.step == stored.step_count(), "it leaves passes out");

  const Program outline = stored.outline();
  verify_memories(outline.plan);
  std::vector<int> is_used(outline.storages.size());
  for (const StorageUse& use : uses) is_used[use.storage] = 1;
  for (const int storage : intermediates)
    expect(std::exchange(is_used[storage], 1) == 0, "a group's layers do not feed one another");
  return verify_apart(outline, outline.plan, uses);
}

}  // namespace lamina::core
