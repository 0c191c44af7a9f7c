// Works out what a tile size means for a whole group, without visiting every tile. Each axis of a
// region follows at most one axis of the loop, so it is enough to walk along each axis once.
#pragma once

#include <map>
#include <vector>

#include "core/planning/group_geometry.hpp"

namespace lamina::core {

inline constexpr int64_t most_tiles_per_group = int64_t{1} << 26;

// A summary of one stage's boxes or one slot's regions, over all tiles.
struct Footprint {
  Dims largest;
  double fill = 1;         // The mean size, as a share of the largest. Not in firmware.
  unsigned varies_on = 0;  // A bit for each axis of the loop along which the box or region changes.
};

struct Tiling {
  Dims tile;
  Dims counts;  // The number of tiles along each axis.
  std::vector<Footprint> boxes, regions;

  int64_t tile_count() const { return counts.product(); }
  // How often a box is computed or a region transferred under that order of loops. One that is the
  // same as in the previous tile is reused.
  int64_t visits(const Footprint& footprint, const Dims& loops) const;
  // How many tiles are slices of the same outputs. They form a series, and follow each other in
  // every order of loops.
  int64_t slice_count(const Pass& space) const;
  bool splits_reduction(const Pass& space) const { return slice_count(space) > 1; }
};

class Tiler {
 public:
  explicit Tiler(const GroupGeometry& group);

  const GroupGeometry& group() const { return group_; }
  // The tiling in which one tile covers the whole iteration space.
  const Tiling& whole() const { return whole_; }
  Tiling tiling(const Dims& tile);

  // The smallest legal extent that covers the axis in `count` tiles.
  int64_t extent_for(int axis, int64_t count) const;

  // Lays out the group's block, with a buffer for each fused intermediate, for each slot that is
  // `staged`, and for the scratch and the accumulators. A staged slot's regions are transferred to
  // or from its buffer, while the kernel addresses the other operands where they lie. A region
  // begins in its buffer at its own address modulo `dma_alignment`, so staged buffers have room for
  // that shift.
  Group lay_out(const Tiling& tiling, const std::vector<bool>& staged, bool double_buffered,
                int dma_alignment = 1) const;

 private:
  const Tiling& along(int axis, int64_t extent);
  Tiling walk(int axis, int64_t extent) const;

  const GroupGeometry& group_;
  Tiling whole_;
  std::map<std::pair<int, int64_t>, Tiling> walked_;
};

// Returns the default order of loops: the parallel axes outermost, then the axes whose slices must
// run in order.
Dims natural_loops(const Pass& space);

}  // namespace lamina::core
