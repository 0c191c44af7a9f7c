#include "core/base/huge_page_pool.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

namespace lamina::core {
namespace {

TEST(HugePagePool, GivesSeparateAlignedZerosThatOutliveIt) {
  std::vector<Blob> blobs;
  {
    HugePagePool pool;
    for (const int64_t size : {0, 100, 900'001, 300'003, 0, 1, 1'800'000, 5'000'000, 7, 2 << 20}) {
      const Blob& blob = blobs.emplace_back(pool.zeros(size));
      ASSERT_EQ(blob.size(), size);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(blob.data()) % alignment, 0U);
      const int64_t readable = size + LAMINA_OVERREAD_BYTES;
      EXPECT_EQ(std::count(blob.data(), blob.data() + readable, std::byte{0}), readable);
      std::memset(blob.data(), static_cast<int>(blobs.size()), static_cast<size_t>(size));
    }
  }
  int mark = 0;
  for (const Blob& blob : blobs) {
    EXPECT_EQ(std::ranges::count(blob.as<uint8_t>(), ++mark), blob.size());
  }
}

}  // namespace
}  // namespace lamina::core
