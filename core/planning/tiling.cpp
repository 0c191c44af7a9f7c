#include "core/planning/tiling.hpp"

#include <algorithm>

#include "core/registry/tile_frame.hpp"
#include "lamina/firmware_limits.hpp"

namespace lamina::core {
namespace {

double size_of_box(const Dims& extent) {
  double size = 1;
  for (const int64_t each : extent) size *= static_cast<double>(each);
  return size;
}

// Adds one tile to a footprint. Until Tiler::walk() has seen all tiles, `fill` holds the sum of
// their sizes.
void include(Footprint& footprint, const Box& seen, const Box& first, int axis) {
  for (int i = 0; i < seen.extent.size(); ++i) {
    footprint.largest[i] = std::max(footprint.largest[i], seen.extent[i]);
  }
  if (!is_firmware) footprint.fill += size_of_box(seen.extent);
  if (!(seen == first)) footprint.varies_on = 1U << axis;
}

void combine(std::vector<Footprint>& into, const std::vector<Footprint>& along,
             const std::vector<Footprint>& whole) {
  for (size_t i = 0; i < into.size(); ++i) {
    for (int axis = 0; axis < into[i].largest.size(); ++axis) {
      if (along[i].largest[axis] != whole[i].largest[axis]) {
        into[i].largest[axis] = along[i].largest[axis];
      }
    }
    if (!is_firmware) into[i].fill *= along[i].fill;
    into[i].varies_on |= along[i].varies_on;
  }
}

void check_intermediates(const GroupGeometry& group, const GroupGeometry::Tile& tile) {
  for (const GroupGeometry::BoundStage& stage : group.stages()) {
    if (stage.intermediate < 0) continue;
    const Region& written = tile.regions[stage.intermediate];
    const Region& read = tile.regions[group.slots()[stage.intermediate].partner];
    if (read.extent.product() == 0) continue;
    for (int axis = 0; axis < read.extent.size(); ++axis) {
      if (read.begin[axis] >= written.begin[axis] && read.end(axis) <= written.end(axis)) continue;
      stage.bound->layer.blame("dataflow",
                               fmt::format("its tiles do not cover axis {} of its output", axis));
    }
  }
}

}  // namespace

int64_t Tiling::visits(const Footprint& footprint, const Dims& loops) const {
  int64_t so_far = 1, result = 1;
  for (const int64_t axis : loops) {
    so_far *= counts[axis];
    if ((footprint.varies_on >> axis & 1) != 0) result = so_far;
  }
  return result;
}

int64_t Tiling::slice_count(const Pass& space) const {
  int64_t slices = 1;
  for (int axis = 0; axis < counts.size(); ++axis) {
    if (!space.is_parallel(axis)) slices *= counts[axis];
  }
  return slices;
}

Tiler::Tiler(const GroupGeometry& group) : group_(group) {
  whole_.tile = group.space().extent;
  for (int64_t& extent : whole_.tile) extent = std::max<int64_t>(extent, 1);
  whole_.counts = Dims::filled(whole_.tile.size(), 1);
  GroupGeometry::Tile all;
  group.locate(Box::whole(group.space().extent), all);
  check_intermediates(group, all);
  for (const Box& box : all.boxes) whole_.boxes.push_back({box.extent});
  for (const Region& region : all.regions) whole_.regions.push_back({region.extent});
}

const Tiling& Tiler::along(int axis, int64_t extent) {
  const auto found = walked_.find({axis, extent});
  if (found != walked_.end()) return found->second;
  return walked_[{axis, extent}] = walk(axis, extent);
}

Tiling Tiler::walk(int axis, int64_t extent) const {
  Tiling result = whole_;
  const int64_t length = group_.space().extent[axis];
  const int64_t count = result.counts[axis] = ceil_div(length, extent);
  for (auto* footprints : {&result.boxes, &result.regions}) {
    for (Footprint& each : *footprints) each = {Dims::filled(each.largest.size(), 0), 0};
  }
  GroupGeometry::Tile first, tile;
  Box box = Box::whole(group_.space().extent);
  for (int64_t begin = 0; begin < length; begin += extent) {
    box.begin[axis] = begin;
    box.extent[axis] = std::min(extent, length - begin);
    group_.locate(box, tile);
    check_intermediates(group_, tile);
    if (begin == 0) first = tile;
    for (size_t i = 0; i < tile.boxes.size(); ++i) {
      include(result.boxes[i], tile.boxes[i], first.boxes[i], axis);
    }
    for (size_t i = 0; i < tile.regions.size(); ++i) {
      include(result.regions[i], tile.regions[i], first.regions[i], axis);
    }
  }
  for (auto* footprints : {&result.boxes, &result.regions}) {
    for (Footprint& each : *footprints) {
      if (!is_firmware)
        each.fill /= std::max(size_of_box(each.largest), 1.0) * static_cast<double>(count);
    }
  }
  return result;
}

Tiling Tiler::tiling(const Dims& tile) {
  Tiling result = whole_;
  result.tile = tile;
  for (int axis = 0; axis < tile.size(); ++axis) {
    if (tile[axis] >= whole_.tile[axis]) continue;
    const auto include = [&](const Tiling& walked) {
      result.counts[axis] = walked.counts[axis];
      combine(result.boxes, walked.boxes, whole_.boxes);
      combine(result.regions, walked.regions, whole_.regions);
    };
    // Firmware asks for only one tiling, so it need not remember a walk.
    is_firmware ? include(walk(axis, tile[axis])) : include(along(axis, tile[axis]));
  }
  return result;
}

int64_t Tiler::extent_for(int axis, int64_t count) const {
  const int64_t length = whole_.tile[axis];
  return std::min(round_up(ceil_div(length, count), group_.space().granule[axis]), length);
}

Group Tiler::lay_out(const Tiling& tiling, const std::vector<bool>& staged, bool double_buffered,
                     int dma_alignment) const {
  Group group{.tile = tiling.tile, .loops = natural_loops(group_.space())};
  const auto take = [&](int64_t bytes, int copies) {
    const Buffer buffer{group.block_bytes, round_up(bytes, alignment), copies};
    group.block_bytes += buffer.bytes * copies;
    return buffer;
  };
  int64_t scratch = 0;
  for (size_t index = 0; index < group_.stages().size(); ++index) {
    const GroupGeometry::BoundStage& stage = group_.stages()[index];
    Stage& laid_out = group.stages.emplace_back(Stage{stage.id.step, stage.id.pass});
    for (int i = stage.first_slot; i < stage.end_slot; ++i) {
      const Footprint& region = tiling.regions[i];
      const int64_t bytes = region.largest.product() * size_of(group_.slots()[i].operand->dtype);
      const int copies = i == stage.intermediate                    ? 1
                         : !staged[i]                               ? 0
                         : double_buffered && region.varies_on != 0 ? 2
                                                                    : 1;
      const int64_t shift = i == stage.intermediate ? 0 : dma_alignment - 1;
      laid_out.buffers.push_back(copies == 0 ? Buffer{} : take(bytes + shift, copies));
    }
    if (!has_work(*stage.pass, tiling.boxes[index].largest)) continue;
    scratch = std::max(scratch, scratch_bytes(stage.bound->layer.scratch(
                                    stage.id.pass, tiling.boxes[index].largest)));
  }
  group.scratch = take(scratch, 1);
  if (tiling.splits_reduction(group_.space())) {
    group.accumulators = take(group_.space().accumulator_bytes(tiling.tile), 1);
  }
  return group;
}

Dims natural_loops(const Pass& space) {
  Dims loops;
  for (const bool parallel : {true, false}) {
    for (int axis = 0; axis < space.extent.size(); ++axis) {
      if (space.is_parallel(axis) == parallel) loops.push_back(axis);
    }
  }
  return loops;
}

}  // namespace lamina::core
