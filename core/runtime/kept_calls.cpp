#include "core/runtime/kept_calls.hpp"

#include <algorithm>

namespace lamina::core {
namespace {

bool has_one_call_per_worker(const LoadedGroup& group) {
  const auto is_buffered = [](const LoadedGroup::Route& route) { return route.buffer.copies > 0; };
  const auto is_moved = [](const GroupGeometry::Slot& slot) {
    return slot.access->is_moved_by_kernel();
  };
  const Pass& space = group.geometry.space();
  return group.stages.size() == 1 && group.slices == 1 &&
         group.counts.product() == group.group->workers && has_work(space, space.extent) &&
         std::ranges::none_of(group.routes, is_buffered) &&
         std::ranges::none_of(group.geometry.slots(), is_moved);
}

}  // namespace

void KeptCalls::add(const LoadedGroup& group, bool has_fixed_shares, bool is_connected) {
  if (is_connected) connected_.push_back(groups_.size());
  Calls& calls = groups_.emplace_back();
  const int workers = group.group->workers;
  if (!has_one_call_per_worker(group) || (workers > 1 && !has_fixed_shares)) return;
  calls.workers = workers;
  calls.frames = std::make_unique<TileFrame[]>(workers);
  for (int worker = 0; worker < workers; ++worker) {
    calls.frames[worker].make_room(group.geometry.stages()[0].bound->flow,
                                   group.stages[0].scratch.size());
  }
}

TileFrame* KeptCalls::frame(size_t group, int worker) const {
  return groups_[group].frames ? &groups_[group].frames[worker] : nullptr;
}

void KeptCalls::keep(size_t group) {
  if (frame(group, 0) != nullptr) groups_[group].is_kept = true;
}

void KeptCalls::repeat(size_t group, int worker) const {
  // While this kernel runs, the arguments of the next one are on their way into the cache.
  if (has(group + 1) && worker < workers(group + 1)) frame(group + 1, worker)->prefetch();
  groups_[group].frames[worker].run();
}

void KeptCalls::forget_connected() {
  for (const size_t group : connected_) groups_[group].is_kept = false;
}

void KeptCalls::forget_all() {
  for (Calls& calls : groups_) calls.is_kept = false;
}

}  // namespace lamina::core
