#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/planning/tiling.hpp"
#include "core/target/target.hpp"

namespace lamina::core {

// What a schedule is judged by: its latency, and beyond that its external traffic, which costs
// power and starves the rest of the chip even while the compute unit hides it.
struct Objective {
  const Target& target;
  double cycles_per_external_byte = 0;
};

// Finds the tile, the order of loops and the buffering of one group, and how the compute units
// share it.
class TileSearch {
 public:
  struct Choice {
    Group group;
    double cost = 0;
  };
  enum class Effort { quick, thorough };

  // `levels` has, for each slot, the memory in which its whole tensor lies.
  TileSearch(const GroupGeometry& geometry, std::vector<int> levels, const Objective& objective);

  std::optional<Choice> best_within(int64_t bytes, Effort effort);
  // Returns the group with the smallest tile buffers that the layers allow.
  Group smallest();

 private:
  // The memory, the cost and the best order of loops for one tile size. price() gives one option
  // for single buffers and one for double buffers.
  struct Option {
    int64_t bytes = 0;
    double cost = 0;
    Dims loops;
  };
  // One transfer of a slot's mean region, or all the transfers that one call of a kernel starts.
  struct Move {
    const Footprint* footprint;
    int level;
    double cycles, bus_cycles, bytes;
    bool is_load;
  };
  // Work that a compute unit does each time that a box or a region changes.
  struct Work {
    const Footprint* footprint;
    double cycles;
  };
  struct Sharing {
    int workers = 1;
    bool merges = false;
    double busiest = 1;  // The share of the tiles that the group's latency is made of.
  };

  Sharing sharing_of(const Tiling& tiling) const;
  Move move_of(int slot, const Footprint& region) const;
  void add_kernel_transfers(int stage, const Footprint& box, std::vector<Work>& work,
                            std::vector<Move>& moves) const;
  void add_unaligned_copies(const Tiling& tiling, std::vector<Work>& work) const;
  Group lay_out(const Tiling& tiling, bool double_buffered) const;
  const Option& evaluate(const Dims& tile, bool double_buffered);
  std::array<Option, 2> price(const Dims& tile);
  Group group_for(const Dims& tile, bool double_buffered);

  std::optional<Dims> resized(Dims tile, int axis, double factor) const;
  std::optional<Dims> with_extent(Dims tile, int axis, int64_t extent) const;
  std::optional<Dims> shrink_to_fit(Dims tile, int64_t bytes, bool double_buffered,
                                    int spared_axis = -1);
  Dims improve(Dims tile, int64_t bytes, bool double_buffered, Effort effort);

  const GroupGeometry& geometry_;
  const Objective& objective_;
  std::vector<int> levels_;
  std::vector<bool> staged_;
  Tiler tiler_;
  std::map<std::array<int64_t, max_rank>, std::array<Option, 2>> priced_;
};

}  // namespace lamina::core
