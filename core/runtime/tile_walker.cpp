#include "core/runtime/tile_walker.hpp"

#include <chrono>
#include <utility>

#include "core/planning/transfer.hpp"
#include "core/registry/abi_error.hpp"
#include "core/registry/layout.hpp"
#include "core/runtime/linked_features.hpp"

namespace lamina::core {
namespace {

template <class T>
void grow(std::vector<T>& list, size_t size) {
  if (list.size() < size) list.resize(size);
}

bool is_empty(const Dims& extent) {
  return std::find(extent.begin(), extent.end(), 0) != extent.end();
}

// Returns the address of a region within a box that lies at `data` and begins at `origin`. A null
// origin stands for the whole tensor.
std::byte* address_of(const Region& region, const Dims* origin, std::byte* data,
                      const Dims& strides, DType dtype) {
  if (is_empty(region.extent)) return data;
  const int64_t skipped = origin == nullptr ? 0 : dot(*origin, strides.begin());
  return data + (dot(region.begin, strides.begin()) - skipped) * size_of(dtype);
}

}  // namespace

void TileWalker::make_room(const LoadedGroup& group) {
  const size_t stages = group.stages.size(), slots = group.routes.size();
  for (size_t i = 0; i < stages; ++i) {
    own_frame_.make_room(group.geometry.stages()[i].bound->flow, group.stages[i].scratch.size());
  }
  for (Position& position : positions_) {
    grow(position.tile.boxes, stages);
    grow(position.tile.regions, slots);
    grow(position.runs, stages);
    grow(position.uses, slots);
    if (group.counts.product() == 1) break;  // There is no next tile.
  }
  grow(tickets_, slots);
}

void TileWalker::walk(const LoadedGroup& group, std::byte* block, Share share,
                      const Recording& recording, TileFrame* frame) {
  frame_ = frame != nullptr ? frame : &own_frame_;
  group_ = &group;
  recording_ = &recording;
  block_ = block;
  share_ = share;
  const int slots = static_cast<int>(group.routes.size());
  std::fill_n(tickets_.begin(), slots, std::array{no_ticket, no_ticket});

  const auto prefetch = [&](const Position& position) {
    for (int slot = 0; slot < slots; ++slot) {
      if (group.routes[slot].buffer.copies == 2 && position.uses[slot].has_moved &&
          !group.geometry.slots()[slot].access->writes()) {
        transfer(slot, position);
      }
    }
  };
  Position *current = &positions_[0], *next = &positions_[1];
  move_to(share.first, nullptr, *current);
  prefetch(*current);
  for (int64_t index = share.first; index < share.end; ++index, std::swap(current, next)) {
    // An operand with a single buffer could not be prefetched, since the previous tile was using
    // the buffer. Its transfer starts now, ahead of those for the next tile.
    for (int slot = 0; slot < slots; ++slot) {
      if (group.routes[slot].buffer.copies == 1 && current->uses[slot].has_moved &&
          !group.geometry.slots()[slot].access->writes()) {
        transfer(slot, *current);
      }
    }
    const bool is_last = index + 1 == share.end;
    if (!is_last) {
      move_to(index + 1, current, *next);
      prefetch(*next);
    }
    for (int stage = 0; stage < std::ssize(group.stages); ++stage) {
      compute(stage, *current, is_last ? nullptr : next);
    }
  }
  for (int slot = 0; slot < slots; ++slot) {
    for (const int copy : {0, 1}) await(slot, copy);
  }
}

void TileWalker::merge_from(const std::byte* other_block) {
  const GroupGeometry::BoundStage& stage = group_->geometry.stages().back();
  const Pass& pass = *stage.pass;
  const Buffer& buffer = group_->group->accumulators;
  const int64_t bytes = pass.accumulator_bytes(box_of(share_.first).extent);
  if (bytes == 0) return;
  std::byte *ours = block_ + buffer.offset, *theirs = ours + buffer.bytes;
  lamina_transfer copy = describe_transfer({}, bytes, {}, {});
  copy.source = other_block + buffer.offset;
  copy.destination = theirs;
  queue_.wait(0, queue_.start(0, copy));
  stage.bound->layer.merge(pass, stage.id.pass, ours, theirs,
                           bytes / size_of(pass.accumulator_dtype) / pass.accumulator_count);
}

Box TileWalker::box_of(int64_t index) const {
  const Group& group = *group_->group;
  Box box = Box::whole(group_->geometry.space().extent);
  for (int i = group.loops.size() - 1; i >= 0; --i) {
    const int64_t axis = group.loops[i], count = group_->counts[axis];
    if (count == 1) continue;
    box.begin[axis] = index % count * group.tile[axis];
    box.extent[axis] = std::min(group.tile[axis], box.extent[axis] - box.begin[axis]);
    index /= count;
  }
  return box;
}

void TileWalker::move_to(int64_t index, const Position* previous, Position& position) const {
  const GroupGeometry& geometry = group_->geometry;
  position.index = index;
  geometry.locate(box_of(index), position.tile);
  for (size_t i = 0; i < geometry.stages().size(); ++i) {
    position.runs[i] = has_work(*geometry.stages()[i].pass, position.tile.boxes[i].extent) &&
                       (previous == nullptr || previous->tile.boxes[i] != position.tile.boxes[i]);
  }
  for (size_t i = 0; i < group_->routes.size(); ++i) {
    Use& use = position.uses[i] = {};
    if (links_transfers && plan_.dma_alignment > 1 && !geometry.slots()[i].is_intermediate()) {
      const auto address = reinterpret_cast<uintptr_t>(home_of(static_cast<int>(i), position));
      use.shift = static_cast<int>(address % plan_.dma_alignment);
    }
    if (previous == nullptr) continue;
    const Box &before = previous->tile.regions[i], &now = position.tile.regions[i];
    use.has_moved = before != now;
    const bool flips = use.has_moved && group_->routes[i].buffer.copies == 2;
    use.copy = previous->uses[i].copy ^ (flips ? 1 : 0);
  }
}

void TileWalker::compute(int index, const Position& position, const Position* next) {
  const GroupGeometry::BoundStage& stage = group_->geometry.stages()[index];
  const auto& slots = group_->geometry.slots();
  take_turn(index, position.index);
  for (int slot = stage.first_slot; slot < stage.end_slot; ++slot) {
    if (group_->routes[slot].buffer.copies == 0) continue;
    await(slot, position.uses[slot].copy);
    if (slots[slot].access->writes() && position.uses[slot].has_moved) claim(slot, position);
  }
  if (!position.runs[index]) return;

  frame_->begin(stage.bound->layer, stage.bound->flow, stage.id.pass, position.tile.boxes[index]);
  for (int slot = stage.first_slot; slot < stage.end_slot; ++slot) bind(slot, position);
  run_kernel(index, position);

  for (int slot = stage.first_slot; slot < stage.end_slot; ++slot) {
    if (!slots[slot].access->writes()) continue;
    const bool is_complete =
        slot == stage.intermediate ||
        (!share_.is_partial && (next == nullptr || next->uses[slot].has_moved));
    if (!is_firmware && is_complete && recording_->trace != nullptr) record(slot, position);
    if (is_complete && slot != stage.intermediate && group_->routes[slot].buffer.copies > 0) {
      transfer(slot, position);
    }
  }
}

void TileWalker::bind(int index, const Position& position) {
  const GroupGeometry::Slot& slot = group_->geometry.slots()[index];
  const LoadedGroup::Route& route = group_->routes[index];
  const Region& region = position.tile.regions[index];
  const DType dtype = slot.operand->dtype;
  if (route.buffer.copies > 0) {
    frame_->bind(*slot.access, region, buffer_of(index, position),
                 dense_strides(region.extent, route.order));
  } else if (slot.is_intermediate()) {
    const Region& written = position.tile.regions[slot.partner];
    const Dims strides =
        with_unit_axes(route.order, slot.operand->shape,
                       dense_strides(written.extent, group_->routes[slot.partner].order));
    frame_->bind(
        *slot.access, region,
        address_of(region, &written.begin, buffer_of(slot.partner, position), strides, dtype),
        strides);
  } else {
    std::byte* data = home_of(index, position);
    frame_->bind(*slot.access, region, route.is_addressable ? data : nullptr, route.strides);
  }
}

void TileWalker::run_kernel(int index, const Position& position) {
  const GroupGeometry::BoundStage& stage = group_->geometry.stages()[index];
  const LoadedGroup::LoadedStage& loaded = group_->stages[index];
  const Group& group = *group_->group;
  lamina_tile& tile = frame_->tile();
  stage_ = index;
  position_ = &position;
  kernel_ticket_ = no_ticket;
  pending_failure_ = nullptr;
  if (links_transfers) frame_->set_dma(*this);
  if (share_.is_partial && position.index == share_.first) tile.first = true;
  tile.real_extent = loaded.real_extent;
  if (!tile.first || !tile.last) tile.accumulators = block_ + group.accumulators.offset;
  frame_->set_scratch(loaded.scratch, block_ + group.scratch.offset);

  using Clock = std::chrono::steady_clock;
  const bool is_timed = !is_firmware && recording_->seconds != nullptr;
  const Clock::time_point began = is_timed ? Clock::now() : Clock::time_point{};
  if (port_.compute == nullptr) {
    call_kernel();
  } else {
    const auto run = [](const lamina_job* job, lamina_error* error) {
      return guarded(error, [&] { static_cast<TileWalker*>(job->runner)->call_kernel(); });
    };
    const lamina_job job{sizeof job,
                         plan_.first_step + stage.id.step,
                         stage.bound->layer.node().c_name(),
                         &tile,
                         loaded.scratch_bytes.data(),
                         tile.accumulators ? group.accumulators.bytes : 0,
                         loaded.written_kept,
                         group.on_application_core,
                         run,
                         this,
                         unit_};
    call_port([&](lamina_error* error) { return port_.compute(port_.context, &job, error); });
  }
  if (!is_firmware && pending_failure_)
    std::rethrow_exception(std::exchange(pending_failure_, nullptr));
  if (is_timed) {
    seconds[stage.id.step] +=
        std::chrono::duration<double>(Clock::now() - began).count() / group.workers;
  }
}

void TileWalker::call_kernel() {
  if (runner_ == nullptr) return frame_->run();
  runner_->run(group_->geometry.stages()[stage_].id.step, worker_, frame_->tile());
}

void TileWalker::record(int index, const Position& position) {
  const GroupGeometry::Slot& slot = group_->geometry.slots()[index];
  if (slot.operand->kind != Operand::Kind::output ||
      group_->geometry.stages()[slot.stage].bound->step->is_copy) {
    return;
  }
  const lamina_view& view = *frame_->tile().outputs[slot.operand->index];
  const Region& region = position.tile.regions[index];
  const Array& whole = (*recording_->trace)[slot.operand->tensor];
  const Dims strides = dense_strides(whole.shape);
  const std::byte* values = slot.access->is_moved_by_kernel()
                                ? home_of(index, position)
                                : static_cast<const std::byte*>(view.data);
  copy_strided(region.extent, size_of(whole.dtype), values, Dims::of(view.stride, view.rank),
               address_of(region, nullptr, whole.data.data(), strides, whole.dtype), strides);
}

std::byte* TileWalker::home_of(int slot, const Position& position) const {
  const LoadedGroup::Route& route = group_->routes[slot];
  return address_of(position.tile.regions[slot], nullptr, route.data, route.strides,
                    group_->geometry.slots()[slot].operand->dtype);
}

std::byte* TileWalker::buffer_of(int slot, const Position& position) const {
  const Buffer& buffer = group_->routes[slot].buffer;
  const Use& use = position.uses[slot];
  return block_ + buffer.offset + use.copy * buffer.bytes + use.shift;
}

void TileWalker::claim(int slot, const Position& position) {
  if (is_firmware || port_.lifetime == nullptr) return;
  const int64_t bytes = position.tile.regions[slot].extent.product() *
                        size_of(group_->geometry.slots()[slot].operand->dtype);
  std::byte* region = buffer_of(slot, position);
  port_.lifetime(port_.context, region - position.uses[slot].shift,
                 group_->routes[slot].buffer.bytes, false);
  port_.lifetime(port_.context, region, bytes, true);
}

void TileWalker::transfer(int index, const Position& position) {
  if (!links_transfers) fail("the code for transfers was not linked");
  const GroupGeometry::Slot& slot = group_->geometry.slots()[index];
  const LoadedGroup::Route& route = group_->routes[index];
  const Region& region = position.tile.regions[index];
  const bool is_store = slot.access->writes();
  take_turn(slot.stage, position.index);
  if (!is_store) claim(index, position);
  if (is_empty(region.extent)) return;

  const Dims near_strides = dense_strides(region.extent, route.order);
  std::byte* near = buffer_of(index, position);
  std::byte* far = home_of(index, position);
  lamina_transfer copy = describe_transfer(region.extent, size_of(slot.operand->dtype),
                                           is_store ? near_strides : route.strides,
                                           is_store ? route.strides : near_strides);
  copy.source = is_store ? near : far;
  copy.destination = is_store ? far : near;
  tickets_[index][position.uses[index].copy] = queue_.start(index % plan_.dma_channels, copy);
}

void TileWalker::await(int slot, int copy) {
  if (!links_transfers) return;
  queue_.wait(slot % plan_.dma_channels, std::exchange(tickets_[slot][copy], no_ticket));
}

void TileWalker::take_turn(int index, int64_t tile) const {
  if (port_.turn == nullptr) return;
  const GroupGeometry::BoundStage& stage = group_->geometry.stages()[index];
  port_.turn(port_.context, plan_.first_step + stage.id.step, stage.bound->layer.node().c_name(),
             tile);
}

// A kernel's own transfers all take the last channel, so that they complete in order.
int64_t TileWalker::start(const KernelTransfer& transfer) {
  if (!links_transfers) return no_ticket;
  const int slot = group_->geometry.stages()[stage_].first_slot + transfer.access;
  kernel_ticket_ =
      queue_.start(plan_.dma_channels - 1, transfer, home_of(slot, *position_), kernel_ticket_);
  return kernel_ticket_;
}

void TileWalker::wait(int64_t ticket) {
  try {
    if (links_transfers) queue_.wait(plan_.dma_channels - 1, ticket);
  } catch (...) {
    pending_failure_ = std::current_exception();
  }
}

}  // namespace lamina::core
