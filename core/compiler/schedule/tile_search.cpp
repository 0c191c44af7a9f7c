#include "core/compiler/schedule/tile_search.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/planning/transfer.hpp"
#include "core/target/cost_model.hpp"

namespace lamina::core {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

// Slicing a sum of floats may change its last bits, and with them the agreement with the reference.
constexpr double inexact_slicing_penalty = 100;

// Describes the load of a region of that extent into its buffer. A store mirrors it.
lamina_transfer transfer_of(const GroupGeometry::Slot& slot, const Dims& extent) {
  const bool is_dense = slot.place->storage == Place::none;
  return describe_transfer(
      extent, size_of(slot.operand->dtype),
      is_dense ? dense_strides(slot.operand->shape) : slot.place->strides,
      is_dense ? dense_strides(extent) : dense_strides(extent, slot.place->order));
}

// Returns how many bytes into its storage a region begins.
int64_t offset_of(const GroupGeometry::Slot& slot, const Dims& begin) {
  const int64_t elements = slot.place->storage == Place::none
                               ? dot(begin, dense_strides(slot.operand->shape).begin())
                               : slot.place->offset + dot(begin, slot.place->strides.begin());
  return elements * size_of(slot.operand->dtype);
}

// Returns the orders of loops to try. With up to three parallel axes that are split, these are all
// their permutations. With more, each axis is tried once as the innermost.
std::vector<Dims> loop_orders(const Pass& space, const Dims& counts) {
  Dims loops = natural_loops(space);
  int64_t* end = std::find_if(loops.begin(), loops.end(), [&](int64_t axis) {
    return !space.is_parallel(static_cast<int>(axis));
  });
  int64_t* begin =
      std::stable_partition(loops.begin(), end, [&](int64_t axis) { return counts[axis] == 1; });
  std::vector<Dims> orders;
  if (end - begin <= 3) {
    do {
      orders.push_back(loops);
    } while (std::next_permutation(begin, end));
  }
  for (int64_t turn = 0; end - begin > 3 && turn < end - begin; ++turn) {
    orders.push_back(loops);
    std::rotate(begin, begin + 1, end);
  }
  return orders;
}

}  // namespace

TileSearch::TileSearch(const GroupGeometry& geometry, std::vector<int> levels,
                       const Objective& objective)
    : geometry_(geometry), objective_(objective), levels_(std::move(levels)), tiler_(geometry) {
  for (size_t i = 0; i < levels_.size(); ++i) {
    const GroupGeometry::Slot& slot = geometry.slots()[i];
    staged_.push_back(levels_[i] > 0 && !slot.is_intermediate() &&
                      !slot.access->is_moved_by_kernel());
  }
}

// The units take whole series of slices. Where those are too few to keep them busy, and the layer
// can merge, they share the slices instead, all but the last.
TileSearch::Sharing TileSearch::sharing_of(const Tiling& tiling) const {
  const int64_t units = objective_.target.units;
  const int64_t slices = tiling.slice_count(geometry_.space());
  const int64_t series = tiling.tile_count() / slices;
  const auto part = [](int64_t some, int64_t all) {
    return static_cast<double>(some) / static_cast<double>(all);
  };
  const Sharing apart{static_cast<int>(std::min(units, series)), false,
                      part(ceil_div(series, units), series)};
  if (series >= units || slices < 3 || !geometry_.space().can_merge()) return apart;
  const Sharing merged{static_cast<int>(std::min(units, slices - 1)), true,
                       part(ceil_div(slices - 1, units) + 1, slices)};
  return merged.busiest < apart.busiest ? merged : apart;
}

Group TileSearch::lay_out(const Tiling& tiling, bool double_buffered) const {
  Group group = tiler_.lay_out(tiling, staged_, double_buffered, objective_.target.dma.alignment);
  const Sharing sharing = sharing_of(tiling);
  group.workers = sharing.workers;
  group.merges = sharing.merges;
  if (group.merges) {
    group.accumulators.copies = 2;  // They are the last buffer of the block.
    group.block_bytes += group.accumulators.bytes;
  }
  return group;
}

TileSearch::Move TileSearch::move_of(int index, const Footprint& region) const {
  const Target& target = objective_.target;
  const GroupGeometry::Slot& slot = geometry_.slots()[index];
  const lamina_transfer transfer = transfer_of(slot, region.largest);
  const auto descriptors = static_cast<double>(descriptor_count(transfer, target.dma.dimensions));
  const double on_bus = bus_cycles(target.memories[levels_[index]], transfer) * region.fill;
  return {&region,
          levels_[index],
          descriptors * target.dma.setup_cycles + on_bus,
          on_bus,
          static_cast<double>(bytes_of(transfer)) * region.fill,
          !slot.access->writes()};
}

// Double buffers do not hide a kernel's own transfers, so their time counts as the kernel's.
void TileSearch::add_kernel_transfers(int index, const Footprint& box, std::vector<Work>& work,
                                      std::vector<Move>& moves) const {
  const Target& target = objective_.target;
  const GroupGeometry::BoundStage& stage = geometry_.stages()[index];
  int level = 0;
  for (int i = stage.first_slot; i < stage.end_slot; ++i) {
    if (geometry_.slots()[i].access->is_moved_by_kernel()) level = std::max(level, levels_[i]);
  }
  if (level == 0 || !has_work(*stage.pass, box.largest)) return;
  const lamina_cost cost = stage.bound->layer.cost(stage.bound->flow, stage.id.pass, box.largest);
  const double bytes = static_cast<double>(cost.transfer_bytes) * box.fill;
  work.push_back({&box, kernel_transfer_cycles(target, level, cost) * box.fill});
  moves.push_back({&box, level, 0, bytes / target.memories[level].bytes_per_cycle, bytes, false});
}

// Whether a region is aligned depends on where it lies. The first, the second and the last tile
// along the axes stand for all, since they have the borders, an inner tile and the remainders.
void TileSearch::add_unaligned_copies(const Tiling& tiling, std::vector<Work>& work) const {
  const Target& target = objective_.target;
  alignas(alignment) static std::byte phases[alignment];
  const Dims& space = geometry_.space().extent;
  GroupGeometry::Tile located;
  const int64_t samples[] = {0, 1, most_tiles_per_group};
  for (const int64_t sample : samples) {
    Box box = Box::whole(space);
    for (int axis = 0; axis < space.size(); ++axis) {
      box.begin[axis] = std::min(sample, tiling.counts[axis] - 1) * tiling.tile[axis];
      box.extent[axis] = std::min(tiling.tile[axis], space[axis] - box.begin[axis]);
    }
    geometry_.locate(box, located);
    for (size_t i = 0; i < staged_.size(); ++i) {
      const Region& region = located.regions[i];
      if (!staged_[i] || region.extent.product() == 0) continue;
      lamina_transfer transfer = transfer_of(geometry_.slots()[i], region.extent);
      transfer.source = transfer.destination =
          phases + offset_of(geometry_.slots()[i], region.begin) % alignment;
      const RunPart body = aligned_part(transfer, target.dma.alignment);
      transfer.count[0] -= body.end - body.begin;
      if (transfer.count[0] == 0) continue;
      work.push_back({&tiling.regions[i],
                      core_copy_cycles(target, levels_[i], transfer) / std::size(samples)});
    }
  }
}

std::array<TileSearch::Option, 2> TileSearch::price(const Dims& tile) {
  const Target& target = objective_.target;
  const Tiling tiling = tiler_.tiling(tile);
  const Group single = lay_out(tiling, false);
  std::array<Option, 2> options{Option{single.block_bytes, never},
                                Option{single.block_bytes, never}};

  std::vector<Work> work;
  std::vector<Move> moves;
  for (int index = 0; index < std::ssize(geometry_.stages()); ++index) {
    const GroupGeometry::BoundStage& stage = geometry_.stages()[index];
    const Footprint& box = tiling.boxes[index];
    const double cycles = has_work(*stage.pass, box.largest)
                              ? kernel_cycles(target, stage.bound->layer, stage.bound->flow,
                                              stage.id.pass, box.largest)
                              : 0;
    work.push_back({&box, cycles * box.fill + target.unit.tile_cycles * (1 - box.fill)});
    add_kernel_transfers(index, box, work, moves);
    for (int i = stage.first_slot; i < stage.end_slot; ++i) {
      if (!staged_[i]) continue;
      if (tiling.regions[i].varies_on != 0)
        options[1].bytes += single.stages[index].buffers[i - stage.first_slot].bytes;
      moves.push_back(move_of(i, tiling.regions[i]));
    }
  }
  if (target.dma.alignment > 1) add_unaligned_copies(tiling, work);

  // A merged group forks and joins once for each series, and then gathers the accumulators.
  const Sharing sharing = sharing_of(tiling);
  const int64_t rounds =
      sharing.merges ? tiling.tile_count() / tiling.slice_count(geometry_.space()) : 1;
  const auto others = static_cast<double>(sharing.workers - 1);
  double meeting = sharing.workers > 1 ? target.sync_cycles : 0;
  if (sharing.merges) {
    meeting += others * (target.dma.setup_cycles + static_cast<double>(single.accumulators.bytes) /
                                                       target.memories[0].bytes_per_cycle);
  }
  const bool is_inexact = tiling.splits_reduction(geometry_.space()) &&
                          !geometry_.stages().back().bound->layer.binding().exact;
  for (const Dims& loops : loop_orders(geometry_.space(), tiling.counts)) {
    // Each unit needs its own copy even of what never changes.
    const auto visits = [&](const Footprint* footprint) {
      return static_cast<double>(
          std::max(tiling.visits(*footprint, loops), sharing.workers * rounds));
    };
    double computing = 0, moving = 0, exposed = 0, queueing = 0, external_bytes = 0;
    std::array<double, Target::most_memories> buses{};
    for (const Work& each : work)
      computing += each.cycles * visits(each.footprint) * sharing.busiest;
    for (const Move& move : moves) {
      const double times = visits(move.footprint);
      moving += move.cycles * times * sharing.busiest;
      exposed += move.cycles;  // Nothing hides the first load or the last store.
      if (move.is_load) queueing += move.bus_cycles * others;  // The units all begin at once.
      buses[move.level] += move.bus_cycles * times;
      if (move.level == target.external()) external_bytes += move.bytes * times;
    }
    const double latencies[] = {computing + moving,
                                exposed + std::max(computing, moving - exposed)};
    const auto times = static_cast<double>(rounds);
    for (const int i : {0, 1}) {
      const double latency =
          std::max(latencies[i] + queueing * times, std::ranges::max(buses)) + meeting * times;
      const double cost = (latency + external_bytes * objective_.cycles_per_external_byte + 1) *
                          (is_inexact ? inexact_slicing_penalty : 1);
      if (cost < options[i].cost) options[i] = {options[i].bytes, cost, loops};
    }
  }
  return options;
}

const TileSearch::Option& TileSearch::evaluate(const Dims& tile, bool double_buffered) {
  std::array<int64_t, max_rank> key{};
  std::copy(tile.begin(), tile.end(), key.begin());
  auto found = priced_.find(key);
  if (found == priced_.end()) found = priced_.emplace(key, price(tile)).first;
  return found->second[double_buffered ? 1 : 0];
}

// Returns the tile resized to give about `factor` times as many tiles along the axis, or nothing if
// its extent cannot change in that direction.
std::optional<Dims> TileSearch::resized(Dims tile, int axis, double factor) const {
  const Dims& whole = tiler_.whole().tile;
  const int64_t granule = geometry_.space().granule[axis], before = tile[axis];
  if (factor > 1 ? before <= granule : before == whole[axis]) return std::nullopt;
  const double count = static_cast<double>(ceil_div(whole[axis], before)) * factor;
  int64_t extent = tiler_.extent_for(axis, std::max<int64_t>(std::llround(count), 1));
  if (factor > 1 ? extent >= before : extent <= before) {
    const int64_t count_now = ceil_div(whole[axis], before);
    extent = factor > 1 ? tiler_.extent_for(
                              axis, ceil_div(whole[axis], round_up(before, granule) - granule))
                        : tiler_.extent_for(axis, count_now - 1);
  }
  return with_extent(tile, axis, extent);
}

// Returns nothing if the extent is the tile's own, or is not one that a tile may have.
std::optional<Dims> TileSearch::with_extent(Dims tile, int axis, int64_t extent) const {
  const Dims& whole = tiler_.whole().tile;
  const bool is_legal = extent == whole[axis] || (extent > 0 && extent < whole[axis] &&
                                                  extent % geometry_.space().granule[axis] == 0);
  if (!is_legal || extent == tile[axis]) return std::nullopt;
  tile[axis] = extent;
  double tiles = 1;
  for (int i = 0; i < tile.size(); ++i) tiles *= static_cast<double>(ceil_div(whole[i], tile[i]));
  if (tiles > most_tiles_per_group) return std::nullopt;
  return tile;
}

// Halves the axis that frees the most memory for the least cost, until the tile fits.
std::optional<Dims> TileSearch::shrink_to_fit(Dims tile, int64_t bytes, bool double_buffered,
                                              int spared_axis) {
  while (evaluate(tile, double_buffered).bytes > bytes) {
    const Option now = evaluate(tile, double_buffered);
    std::optional<Dims> best;
    double best_score = never;
    for (int axis = 0; axis < tile.size(); ++axis) {
      // Halving may save nothing where it first makes a second buffer or the accumulators
      // necessary, so quartering is tried too.
      for (const double factor : {2.0, 4.0}) {
        const std::optional<Dims> smaller =
            axis == spared_axis ? std::nullopt : resized(tile, axis, factor);
        if (!smaller) break;
        const Option& next = evaluate(*smaller, double_buffered);
        const double saved = std::log(static_cast<double>(now.bytes) /
                                      static_cast<double>(std::max(next.bytes, bytes)));
        const double score = saved > 0
                                 ? (std::max(std::log(next.cost / now.cost), 0.0) + 1e-3) / saved
                                 : 1e9 - saved;
        if (score < best_score) {
          best_score = score;
          best = smaller;
        }
        if (saved > 0.2) break;
      }
    }
    if (!best) return std::nullopt;
    tile = *best;
  }
  return tile;
}

// Climbs from a tile size to its cheapest neighbour that fits, until none is cheaper or the effort
// is spent.
Dims TileSearch::improve(Dims tile, int64_t bytes, bool double_buffered, Effort effort) {
  const Target& target = objective_.target;
  const int rounds = effort == Effort::thorough ? 24 : 4;
  for (int round = 0; round < rounds; ++round) {
    Dims best = tile;
    const auto consider = [&](const std::optional<Dims>& candidate) {
      if (!candidate) return;
      const Option& option = evaluate(*candidate, double_buffered);
      if (option.bytes <= bytes && option.cost < evaluate(best, double_buffered).cost * 0.998)
        best = *candidate;
    };
    for (int axis = 0; axis < tile.size(); ++axis) {
      for (const double factor : {2.0, 0.5, 0.8}) consider(resized(tile, axis, factor));
      // A tile for each unit, and enough slices for each to have two before the last.
      for (const int factor : {target.units, 2 * target.units + 1}) {
        if (target.units > 1) consider(resized(tile, axis, factor));
      }
      for (int64_t multiple = 2; multiple <= target.dma.alignment; multiple *= 2) {
        consider(with_extent(tile, axis, tile[axis] / multiple * multiple));
        consider(with_extent(tile, axis, round_up(tile[axis], multiple)));
      }
      if (effort == Effort::quick) continue;
      consider(resized(tile, axis, 1.25));
      for (const double factor : {0.5, 0.0}) {
        const std::optional<Dims> grown = resized(tile, axis, factor);
        if (grown) consider(shrink_to_fit(*grown, bytes, double_buffered, axis));
      }
    }
    if (best == tile) break;
    tile = best;
  }
  return tile;
}

Group TileSearch::group_for(const Dims& tile, bool double_buffered) {
  Group group = lay_out(tiler_.tiling(tile), double_buffered);
  group.loops = evaluate(tile, double_buffered).loops;
  return group;
}

std::optional<TileSearch::Choice> TileSearch::best_within(int64_t bytes, Effort effort) {
  std::optional<Choice> best;
  for (const bool double_buffered : {false, true}) {
    std::optional<Dims> tile = shrink_to_fit(tiler_.whole().tile, bytes, double_buffered);
    if (!tile && !double_buffered) {
      const Group least = smallest();
      if (least.block_bytes <= bytes) tile = least.tile;
    }
    if (!tile) break;
    const Dims improved = improve(*tile, bytes, double_buffered, effort);
    const double cost = evaluate(improved, double_buffered).cost;
    if (!best || cost < best->cost) best = Choice{group_for(improved, double_buffered), cost};
  }
  return best;
}

Group TileSearch::smallest() {
  // Slicing a reduction does not always save memory, since it needs accumulators. So the best tile
  // is remembered after each axis.
  Dims best = tiler_.whole().tile, tile = best;
  for (const int64_t axis : natural_loops(geometry_.space())) {
    while (const std::optional<Dims> smaller = resized(tile, static_cast<int>(axis), 16))
      tile = *smaller;
    if (evaluate(tile, false).bytes < evaluate(best, false).bytes) best = tile;
  }
  return group_for(best, false);
}

}  // namespace lamina::core
