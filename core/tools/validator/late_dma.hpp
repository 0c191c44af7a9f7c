#pragma once

#include <deque>
#include <vector>

#include "core/registry/kernel_transfer.hpp"

namespace lamina::core::validator {

// The slowest DMA engine that the ABI allows: a kernel's transfer happens only when it is waited
// for. Until then a fetch's destination holds poison, and a store's source is watched for changes.
class LateDma final : public KernelDma {
 public:
  LateDma(size_t access_count, std::byte poison) : regions_(access_count), poison_(poison) {}

  // Says where the view of an access lies, which the kernel is not told.
  void locate(size_t access, std::byte* region) { regions_[access] = region; }

  int64_t start(const KernelTransfer& transfer) override;
  void wait(int64_t ticket) override;
  // Call when the kernel has returned. Throws a Fault if it broke the rules of abi/dma.h.
  void finish() const;

 private:
  struct Pending {
    KernelTransfer transfer;
    std::vector<int32_t> offsets;
    std::vector<std::byte> source;  // A store's source, as it was at the start.
  };

  std::vector<std::byte*> regions_;
  std::byte poison_;
  std::deque<Pending> pending_;
  int64_t completed_ = 0;
  bool has_changed_source_ = false;
};

}  // namespace lamina::core::validator
