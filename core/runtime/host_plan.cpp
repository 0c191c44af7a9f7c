#include "core/runtime/host_plan.hpp"

#include <algorithm>
#include <limits>

#include "core/runtime/memory_plan.hpp"
#include "core/runtime/tiling.hpp"

namespace lamina::core {
namespace {

// Rough rates of a desktop core, per cycle. They only rank one split against another.
constexpr double macs_per_cycle = 128, operations_per_cycle = 16, bytes_per_cycle = 32;
constexpr double cycles_per_call = 500;
// Below this, waking another core and fetching its results takes longer than the work.
constexpr double least_cycles_per_worker = 4000;

double compute_cycles(const GroupGeometry::Member& member, const Dims& extent) {
  if (!has_work(*member.pass, extent)) return 0;
  const lamina_cost cost = member.bound->layer.cost(member.bound->flow, member.id.pass, extent);
  const double macs = static_cast<double>(cost.products) * cost.rows * cost.depth * cost.columns;
  const bool is_8_bit = member.bound->layer.node().precision == Precision::int8;
  return cycles_per_call + macs / macs_per_cycle * (is_8_bit ? 1 : 4) +
         static_cast<double>(cost.operations) / operations_per_cycle;
}

// What the busiest worker spends.
double cycles(const GroupGeometry& group, const Tiling& tiling, int workers) {
  double per_tile = 0;
  for (size_t i = 0; i < group.members().size(); ++i) {
    per_tile += compute_cycles(group.members()[i], tiling.boxes[i].largest);
  }
  for (size_t i = 0; i < group.slots().size(); ++i) {
    const GroupGeometry::Slot& slot = group.slots()[i];
    const Dims& extent = tiling.regions[i].largest;
    // Activations that are cut within their rows come from, or go to, another core's cache.
    const bool is_activation = slot.operand->constant == nullptr && !extent.empty();
    const int64_t innermost = is_activation ? slot.place->order.back() : 0;
    const bool is_cut = is_activation && extent[innermost] < slot.operand->shape[innermost];
    per_tile += static_cast<double>(extent.product() * size_of(slot.operand->dtype)) /
                bytes_per_cycle * (is_cut ? 4 : 1);
  }
  return per_tile * static_cast<double>(ceil_div(tiling.tile_count(), workers));
}

// The cheapest way to have `factor` times the tiles; the same tiling if there is none.
Tiling split(Tiler& tiler, const Tiling& tiling, int factor, int workers) {
  Tiling best = tiling;
  double least = std::numeric_limits<double>::infinity();
  for (int axis = 0; axis < tiling.tile.size(); ++axis) {
    Dims tile = tiling.tile;
    tile[axis] = tiler.extent_for(axis, tiling.counts[axis] * factor);
    if (!tiler.group().space().is_parallel(axis) || tile[axis] == tiling.tile[axis]) continue;
    Tiling candidate = tiler.tiling(tile);
    const double cost = cycles(tiler.group(), candidate, workers);
    if (cost < least * 0.99) {
      least = cost;
      best = std::move(candidate);
    }
  }
  return best;
}

Group tile_for_host(const GroupGeometry& geometry, int threads, int64_t cache_bytes) {
  Tiler tiler(geometry);
  Tiling tiling = tiler.whole();
  const double affordable = cycles(geometry, tiling, 1) / least_cycles_per_worker;
  const int wanted = static_cast<int>(std::clamp<double>(affordable, 1, threads));
  int workers = 1;
  for (int factor = wanted, rest = wanted; rest > 1;) {
    // Prime factors, the largest first.
    for (int divisor = 2; divisor * divisor <= factor;) {
      if (factor % divisor == 0) {
        factor /= divisor;
      } else {
        ++divisor;
      }
    }
    workers *= factor;
    tiling = split(tiler, tiling, factor, workers);
    factor = rest /= factor;
  }

  const std::vector<bool> staged(geometry.slots().size(), false);
  Group group = tiler.lay_out(tiling, staged, false);
  while (group.block_bytes > cache_bytes / 2) {
    const Tiling finer = split(tiler, tiling, 2, workers);
    Group smaller = tiler.lay_out(finer, staged, false);
    if (smaller.block_bytes > group.block_bytes * 7 / 8) break;
    tiling = finer;
    group = std::move(smaller);
  }
  group.workers = static_cast<int>(std::min<int64_t>(workers, tiling.tile_count()));
  return group;
}

// Cuts a stored group after each member whose result fits the cache whole.
void add_groups(std::vector<GroupGeometry>& groups, const BoundProgram& program,
                const Group& stored, int64_t fitting_bytes) {
  const std::vector<StageId> ids = stage_ids(stored);
  const GroupGeometry whole = GroupGeometry::link(program, ids).value();
  size_t first = 0;
  for (size_t last = 0; last < ids.size(); ++last) {
    const int handover = whole.members()[last].handover;
    if (handover >= 0 &&
        program.storages()[whole.slots()[handover].place->storage].bytes > fitting_bytes) {
      continue;
    }
    while (first <= last) {
      auto part = GroupGeometry::link(program, {&ids[first], last + 1 - first});
      if (!part) part = GroupGeometry::link(program, {&ids[first], 1});
      first += part->members().size();
      groups.push_back(std::move(*part));
    }
  }
}

}  // namespace

Plan plan_for_host(const BoundProgram& program, int threads, int64_t cache_bytes) {
  std::vector<GroupGeometry> geometries;
  for (const Group& stored : program.artifact().program.plan.groups) {
    add_groups(geometries, program, stored, cache_bytes * threads);
  }
  Plan plan{.addresses = std::vector<Address>(program.storages().size()),
            .dma_dimensions = max_rank + 1};
  std::vector<Allocation> allocations = find_allocations(program, geometries);
  const size_t first_block = allocations.size();
  for (int time = 0; time < std::ssize(geometries); ++time) {
    const Group& group =
        plan.groups.emplace_back(tile_for_host(geometries[time], threads, cache_bytes));
    allocations.push_back({time, time, group.block_bytes * group.workers});
  }
  const int64_t bytes = pack(allocations);
  for (const Allocation& allocation : allocations) {
    for (const int storage : allocation.storages) plan.addresses[storage] = {0, allocation.offset};
  }
  for (size_t time = 0; time < plan.groups.size(); ++time) {
    plan.groups[time].block_offset = allocations[first_block + time].offset;
  }
  const int64_t padded = bytes + LAMINA_OVERREAD_BYTES;
  plan.memories = {{"host", padded, padded, peak_live_bytes(allocations), padded}};
  return plan;
}

}  // namespace lamina::core
