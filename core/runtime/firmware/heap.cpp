#include "core/runtime/firmware/heap.hpp"

#include <algorithm>

namespace lamina::core {
namespace {

// Sizes and offsets have 32 bits. No request of this size can be met.
constexpr size_t too_many_bytes = size_t{1} << 31;

uint32_t rounded(size_t bytes) {
  return static_cast<uint32_t>((std::clamp<size_t>(bytes, 1, too_many_bytes) + Heap::granule - 1) &
                               -Heap::granule);
}

}  // namespace

void* Heap::allocate(size_t wanted, size_t alignment) {
  const uint32_t bytes = rounded(wanted);
  for (uint32_t* link = &first_gap_; *link != no_gap && alignment <= granule;) {
    Gap& gap = gap_at(*link);
    if (gap.bytes < bytes) {
      link = &gap.next;
      continue;
    }
    if (gap.bytes == bytes) {
      *link = gap.next;
    } else {
      gap_at(*link += bytes) = {gap.bytes - bytes, gap.next};
    }
    return &gap;
  }
  const size_t skipped = -reinterpret_cast<uintptr_t>(top_) & (alignment - 1);
  if (skipped + bytes > std::min<size_t>(end_ - top_, too_many_bytes - used_bytes() - 1))
    return nullptr;
  std::byte* part = top_ + skipped;
  top_ = part + bytes;
  high_water_ = std::max(high_water_, top_);
  if (skipped > 0) release(part - skipped, skipped);
  return part;
}

void Heap::release(void* part, size_t wanted) {
  const uintptr_t distance =
      reinterpret_cast<uintptr_t>(part) - reinterpret_cast<uintptr_t>(begin_);
  if (distance >= used_bytes()) return;
  auto offset = static_cast<uint32_t>(distance);
  uint32_t end = offset + rounded(wanted);
  uint32_t* link = &first_gap_;
  while (*link < offset && *link + gap_at(*link).bytes != offset) link = &gap_at(*link).next;
  uint32_t next = *link;
  if (next < offset) {  // It joins the gap below it.
    offset = next;
    next = gap_at(next).next;
  }
  if (next == end) {  // The gap above joins it.
    end += gap_at(next).bytes;
    next = gap_at(next).next;
  }
  if (begin_ + end == top_) {
    top_ = begin_ + offset;
    *link = no_gap;
  } else {
    gap_at(*link = offset) = {end - offset, next};
  }
}

}  // namespace lamina::core
