#pragma once

#include <span>
#include <vector>

#include "core/planning/group_geometry.hpp"

namespace lamina::core {

// Bytes that are in use from the group `first` to the group `last`, both included. Time is counted
// in groups.
struct Allocation {
  int first = 0, last = 0;
  int64_t bytes = 0;
  // Layers that work in place put several storages into one allocation. A group's block has none.
  std::vector<int> storages;
  int64_t offset = 0;

  bool overlaps(const Allocation& other) const {
    return first <= other.last && other.first <= last;
  }
};

// Returns the allocations for the arena's tensors, other than fused intermediates, in the order of
// their first use.
std::vector<Allocation> find_allocations(const BoundProgram& program,
                                         std::span<const GroupGeometry> groups);

// The same in two steps, for whoever cannot hold all groups at once. A layer that can work in place
// has a use for each storage that it could overwrite, before the one that overwrites none.
struct StorageUse {
  int time = 0, storage = 0, overwritten = Place::none;
};
void list_uses(const BoundProgram& program, const GroupGeometry& group, int time,
               std::vector<StorageUse>& uses);
std::vector<Allocation> find_allocations(std::span<const Storage> storages,
                                         std::span<const StorageUse> uses);

// Sets the offsets so that allocations which overlap in time do not overlap in memory. Returns the
// bytes that they take in all.
int64_t pack(std::span<Allocation> allocations);

// Returns the most bytes that are in use at once, which is a lower bound for pack().
int64_t peak_live_bytes(std::span<const Allocation> allocations);

}  // namespace lamina::core
