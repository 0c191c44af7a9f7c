// Every run streams all of a model's packed weights through the cache. In pages of 4 KiB that is a
// walk of the page tables for every few thousand products, which costs up to a tenth of the time,
// most of all in a virtual machine. So such memory comes from huge pages where Linux has them.
#pragma once

#include "core/base/array.hpp"

namespace lamina::core {

// Hands out blobs that follow each other in memory, so that a kernel which prefetches past its own
// weights gets those of the next layer. The blobs may outlive the pool.
class HugePagePool {
 public:
  Blob zeros(int64_t size);

 private:
  std::shared_ptr<Blob> block_;
  int64_t used_ = 0, total_ = 0;  // Within the block, and over all blobs.
};

}  // namespace lamina::core
