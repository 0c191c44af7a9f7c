#include "core/planning/memory_plan.hpp"

#include <algorithm>
#include <numeric>

namespace lamina::core {
namespace {

using Slot = GroupGeometry::Slot;

bool fills(const Slot& slot, const BoundProgram& program) {
  return byte_count(slot.operand->dtype, slot.operand->shape) ==
         program.storages()[slot.place->storage].bytes;
}

// Whether each tile reads through one slot exactly the bytes that it overwrites through the other.
bool coincide(const Slot& read, const Slot& written) {
  if (read.stage != written.stage || read.operand->kind != Operand::Kind::input ||
      read.access->is_moved_by_kernel() || written.access->is_moved_by_kernel() ||
      read.operand->shape != written.operand->shape ||
      size_of(read.operand->dtype) != size_of(written.operand->dtype) ||
      read.place->offset != written.place->offset) {
    return false;
  }
  for (int axis = 0; axis < read.operand->shape.size(); ++axis) {
    const lamina_axis_map &from = read.access->axes[axis], &to = written.access->axes[axis];
    const bool same_map =
        from.kind == to.kind &&
        (from.kind == LAMINA_MAP_WHOLE || (from.kind == LAMINA_MAP_SAME && from.axis == to.axis));
    if (read.operand->shape[axis] > 1 &&
        (!same_map || read.place->strides[axis] != written.place->strides[axis])) {
      return false;
    }
  }
  return true;
}

bool is_whole_in_arena(const Slot& slot, const BoundProgram& program) {
  return slot.place->storage != Place::none && !slot.is_intermediate() &&
         program.storages()[slot.place->storage].kind == Storage::Kind::arena;
}

// Whether one slot may be written over the other's storage, if this group is the last to use that.
bool may_overwrite(const Slot& written, const Slot& read, const GroupGeometry& group,
                   const BoundProgram& program) {
  if (!group.stages()[written.stage].bound->in_place || written.operand->index != 0 ||
      written.operand->kind != Operand::Kind::output || !fills(written, program) ||
      !is_whole_in_arena(read, program) || !fills(read, program)) {
    return false;
  }
  return std::all_of(group.slots().begin(), group.slots().end(), [&](const Slot& other) {
    return other.place->storage != read.place->storage || coincide(other, written);
  });
}

// Puts each allocation into the lowest gap that fits it, in the given order.
int64_t pack_in_order(std::span<Allocation> allocations, const std::vector<int>& order) {
  struct Placed {
    int first, last;
    int64_t begin, end;
  };
  std::vector<Placed> placed;  // By offset.
  int64_t total = 0;
  for (const int index : order) {
    Allocation& next = allocations[index];
    next.offset = 0;
    for (const Placed& other : placed) {
      if (other.begin >= next.offset + next.bytes) break;
      if (other.first <= next.last && next.first <= other.last) {
        next.offset = std::max(next.offset, other.end);
      }
    }
    const auto after = std::partition_point(placed.begin(), placed.end(), [&](const Placed& other) {
      return other.begin <= next.offset;
    });
    placed.insert(after, {next.first, next.last, next.offset, next.offset + next.bytes});
    total = std::max(total, next.offset + next.bytes);
  }
  return total;
}

}  // namespace

void list_uses(const BoundProgram& program, const GroupGeometry& group, int time,
               std::vector<StorageUse>& uses) {
  for (const Slot& slot : group.slots()) {
    if (!is_whole_in_arena(slot, program)) continue;
    for (size_t i = 0; slot.access->writes() && i < group.slots().size(); ++i) {
      const Slot& read = group.slots()[i];
      if (may_overwrite(slot, read, group, program))
        uses.push_back({time, slot.place->storage, read.place->storage});
    }
    uses.push_back({time, slot.place->storage});
  }
}

std::vector<Allocation> find_allocations(std::span<const Storage> storages,
                                         std::span<const StorageUse> uses) {
  std::vector<int> last_use(storages.size()), home(storages.size(), -1);
  for (const StorageUse& use : uses) last_use[use.storage] = use.time;

  std::vector<Allocation> allocations;
  for (const auto& [time, storage, overwritten] : uses) {
    if (home[storage] >= 0) continue;
    if (overwritten == Place::none) {
      home[storage] = static_cast<int>(allocations.size());
      allocations.push_back({time, time, round_up(storages[storage].bytes, alignment)});
    } else if (last_use[overwritten] == time && home[overwritten] >= 0) {
      home[storage] = home[overwritten];
    } else {
      continue;
    }
    allocations[home[storage]].last = last_use[storage];
    allocations[home[storage]].storages.push_back(storage);
  }
  return allocations;
}

std::vector<Allocation> find_allocations(const BoundProgram& program,
                                         std::span<const GroupGeometry> groups) {
  std::vector<StorageUse> uses;
  for (int time = 0; time < std::ssize(groups); ++time)
    list_uses(program, groups[time], time, uses);
  return find_allocations(program.storages(), uses);
}

// Packing the largest allocation first reaches the lower bound for most networks. Where it does
// not, an allocation that ends above the bound is moved to the front of the order, and all are
// packed again. The best of a limited number of attempts is kept.
int64_t pack(std::span<Allocation> allocations) {
  constexpr int64_t effort = 20'000'000;  // Pairs of allocations compared, over all attempts.
  const int64_t count = std::ssize(allocations), bound = peak_live_bytes(allocations);
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return allocations[a].bytes > allocations[b].bytes; });
  std::vector<int> best_order = order;
  int64_t total = pack_in_order(allocations, order), best = total;
  const int64_t attempts = std::min<int64_t>(effort / std::max<int64_t>(count * count, 1), 64);
  for (int64_t attempt = 0; attempt < attempts && best > bound; ++attempt) {
    const auto on_top = std::find_if(order.begin(), order.end(), [&](int index) {
      return allocations[index].offset + allocations[index].bytes > bound;
    });
    std::rotate(order.begin(), on_top, on_top + 1);
    total = pack_in_order(allocations, order);
    if (total < best) {
      best = total;
      best_order = order;
    }
  }
  return order == best_order && total == best ? best : pack_in_order(allocations, best_order);
}

int64_t peak_live_bytes(std::span<const Allocation> allocations) {
  std::vector<int64_t> change;
  for (const Allocation& each : allocations) {
    if (std::ssize(change) < each.last + 2) change.resize(each.last + 2);
    change[each.first] += each.bytes;
    change[each.last + 1] -= each.bytes;
  }
  std::partial_sum(change.begin(), change.end(), change.begin());
  return change.empty() ? 0 : *std::max_element(change.begin(), change.end());
}

}  // namespace lamina::core
