#include "core/runtime/firmware/heap.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace lamina::core {
namespace {

// Allocates and releases at random, and fills each part with a byte of its own. Returns the
// high-water mark, or 0 if the memory did not suffice.
size_t exercise(unsigned seed, size_t memory_bytes) {
  struct Part {
    std::byte* data;
    size_t bytes;
    std::byte mark;
  };
  alignas(64) static std::byte memory[1 << 16];
  Heap heap({memory, memory_bytes});
  std::mt19937 random(seed);
  std::vector<Part> parts;
  for (int turn = 0; turn < 400 || !parts.empty(); ++turn) {
    if (turn < 400 && (parts.empty() || random() % 5 < 3)) {
      const size_t bytes = random() % 200, alignment = random() % 10 == 0 ? 64 : 8;
      auto* data = static_cast<std::byte*>(heap.allocate(bytes, alignment));
      if (data == nullptr) return 0;
      EXPECT_EQ((data - memory) % alignment, 0);
      EXPECT_LE(data + bytes, memory + heap.high_water());
      std::fill_n(data, bytes, parts.emplace_back(Part{data, bytes, std::byte(turn)}).mark);
      continue;
    }
    std::swap(parts[random() % parts.size()], parts.back());
    const Part part = parts.back();
    EXPECT_EQ(std::count(part.data, part.data + part.bytes, part.mark), part.bytes);
    heap.release(part.data, part.bytes);
    parts.pop_back();
  }
  EXPECT_EQ(heap.used_bytes(), 0) << "the gaps were not all joined";
  return heap.high_water();
}

TEST(Heap, KeepsPartsApartAndNeedsExactlyItsHighWaterMark) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    const size_t needed = exercise(seed, 1 << 16);
    ASSERT_GT(needed, 0);
    EXPECT_EQ(exercise(seed, needed), needed);
    EXPECT_EQ(exercise(seed, needed - Heap::granule), 0);
  }
}

TEST(Heap, RefusesHugeRequestsAndIgnoresForeignParts) {
  alignas(8) std::byte memory[128];
  Heap heap({memory, 64});
  EXPECT_EQ(heap.allocate(SIZE_MAX), nullptr);
  EXPECT_EQ(heap.allocate(64), memory);
  heap.release(memory + 64, 8);
  EXPECT_EQ(heap.allocate(1), nullptr);
}

}  // namespace
}  // namespace lamina::core
