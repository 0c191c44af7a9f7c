#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace lamina::core {

// Hands out parts of the caller's block: the lowest gap that fits, or else the bytes above all that
// is in use. So where a part lies does not depend on the size of the block, and the same requests
// always reach the same high-water mark. That makes the need that loading has measured exact.
class Heap {
 public:
  static constexpr size_t granule = 8;

  // The memory must be aligned to the granule.
  explicit Heap(std::span<std::byte> memory)
      : begin_(memory.data()), end_(begin_ + memory.size()), top_(begin_), high_water_(begin_) {}
  Heap(const Heap&) = delete;

  // Returns null if there is no room. `alignment` is a power of two.
  void* allocate(size_t bytes, size_t alignment = granule);
  // `bytes` is what the part was allocated with. A part of another heap is ignored.
  void release(void* part, size_t bytes);

  // The bytes up to the end of the highest part: now, and at most.
  size_t used_bytes() const { return top_ - begin_; }
  size_t high_water() const { return high_water_ - begin_; }

 private:
  // A free part. Their list is in the order of addresses, and no two of them are adjacent.
  struct Gap {
    uint32_t bytes;
    uint32_t next;  // An offset from the beginning.
  };
  static constexpr uint32_t no_gap = UINT32_MAX;
  Gap& gap_at(uint32_t offset) const { return *reinterpret_cast<Gap*>(begin_ + offset); }

  std::byte *begin_, *end_, *top_, *high_water_;
  uint32_t first_gap_ = no_gap;
};

}  // namespace lamina::core
