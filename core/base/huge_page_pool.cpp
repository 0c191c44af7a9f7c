#include "core/base/huge_page_pool.hpp"

#include <sys/mman.h>

#include <algorithm>

namespace lamina::core {

Blob HugePagePool::zeros(int64_t size) {
  constexpr int64_t page = 2 << 20, largest_block = 16 * page;
  total_ += size;
  // A small model would not fill a huge page, all of which becomes resident when it is touched.
  if (total_ < page / 2) return Blob::zeros(size);

  const int64_t padded = round_up(size + LAMINA_OVERREAD_BYTES, alignment);
  if (block_ == nullptr || used_ + padded > block_->size()) {
    const int64_t bytes = round_up(std::max(padded, std::min(total_, largest_block)), page);
    block_ = std::make_shared<Blob>(Blob::zeros(bytes + page));
    used_ = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(block_->data()) % page);
    // This is only advice, so it does no harm if it fails.
    ::madvise(block_->data() + used_, static_cast<size_t>(bytes), MADV_HUGEPAGE);
  }
  used_ += padded;
  return {block_, block_->data() + used_ - padded, size};
}

}  // namespace lamina::core
