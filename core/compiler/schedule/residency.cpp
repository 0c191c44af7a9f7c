#include "core/compiler/schedule/residency.hpp"

#include <algorithm>

namespace lamina::core {
namespace {

// Moves tensors out of `candidates`, in their order, as long as they fit beside the bytes that are
// reserved for each group. Returns those tensors with their offsets.
std::vector<Allocation> fill(std::vector<Allocation>& candidates,
                             const std::vector<int64_t>& reserved, int64_t capacity) {
  std::vector<Allocation> taken;
  for (int time = 0; time < std::ssize(reserved); ++time) {
    if (reserved[time] > 0) taken.push_back({time, time, reserved[time]});
  }
  const auto block_count = std::ssize(taken);
  std::vector<Allocation> left;
  std::vector<int64_t> load = reserved;
  for (Allocation& candidate : candidates) {
    const auto first = load.begin() + candidate.first, end = load.begin() + candidate.last + 1;
    const bool fits = *std::max_element(first, end) + candidate.bytes <= capacity;
    if (fits) std::for_each(first, end, [&](int64_t& bytes) { bytes += candidate.bytes; });
    (fits ? taken : left).push_back(std::move(candidate));
  }

  // Fragmentation can still push an allocation past the capacity. The least valuable tensor that is
  // live at the same time is then evicted.
  while (pack(taken) > capacity) {
    std::vector<bool> goes(taken.size());
    for (const Allocation& over : taken) {
      if (over.offset + over.bytes <= capacity) continue;
      for (auto i = std::ssize(taken) - 1; i >= block_count; --i) {
        if (!taken[i].overlaps(over)) continue;
        goes[i] = true;
        break;
      }
    }
    std::vector<Allocation> staying;
    for (size_t i = 0; i < taken.size(); ++i)
      (goes[i] ? left : staying).push_back(std::move(taken[i]));
    taken = std::move(staying);
  }
  candidates = std::move(left);
  return {taken.begin() + block_count, taken.end()};
}

}  // namespace

std::vector<std::vector<Allocation>> choose_residents(const BoundProgram& program,
                                                      const std::vector<Draft>& drafts,
                                                      std::span<const GroupGeometry> geometries,
                                                      const Target& target) {
  std::vector<bool> is_external(program.storages().size()), is_expected(program.storages().size());
  std::vector<int64_t> reserved;
  for (size_t time = 0; time < drafts.size(); ++time) {
    reserved.push_back(drafts[time].wanted_bytes);
    for (const int storage : drafts[time].counted_on) is_expected[storage] = true;
    for (const GroupGeometry::Slot& slot : geometries[time].slots()) {
      if (drafts[time].is_untiled && slot.place->storage != Place::none)
        is_external[slot.place->storage] = true;
    }
  }
  const auto has = [](const Allocation& allocation, const std::vector<bool>& marks) {
    return std::any_of(allocation.storages.begin(), allocation.storages.end(),
                       [&](int s) { return marks[s]; });
  };

  std::vector<std::vector<Allocation>> residents(target.memories.size());
  std::vector<Allocation> candidates;
  for (Allocation& allocation : find_allocations(program, geometries)) {
    (has(allocation, is_external) ? residents.back() : candidates).push_back(std::move(allocation));
  }
  // Keeping a tensor near saves its size in traffic at each access, and takes up its size during
  // each group that it lives through. So tensors are ranked by accesses per group, after those that
  // a draft counts on.
  const auto value = [&](const Allocation& allocation) {
    double accesses = 0;
    for (const int storage : allocation.storages) accesses += program.access_count(storage);
    return std::tuple(has(allocation, is_expected),
                      accesses / (allocation.last - allocation.first + 1), allocation.bytes);
  };
  if (target.first_shared() > 0) reserved.assign(reserved.size(), 0);
  for (int level = target.first_shared(); level < target.external(); ++level) {
    std::stable_sort(candidates.begin(), candidates.end(),
                     [&](const Allocation& a, const Allocation& b) { return value(a) > value(b); });
    residents[level] = fill(candidates, reserved, usable_bytes(target.memories[level]));
    reserved.assign(reserved.size(), 0);
  }
  residents.back().insert(residents.back().end(), candidates.begin(), candidates.end());
  return residents;
}

Allocation largest_gap(const std::vector<Allocation>& residents, int time, int64_t capacity) {
  Allocation gap{time, time};
  std::vector<std::pair<int64_t, int64_t>> taken{{capacity, capacity}};
  for (const Allocation& each : residents) {
    if (each.overlaps(gap)) taken.emplace_back(each.offset, each.offset + each.bytes);
  }
  std::sort(taken.begin(), taken.end());
  int64_t free_from = 0;
  for (const auto& [begin, end] : taken) {
    if (begin - free_from > gap.bytes) {
      gap.offset = free_from;
      gap.bytes = begin - free_from;
    }
    free_from = std::max(free_from, end);
  }
  return gap;
}

}  // namespace lamina::core
