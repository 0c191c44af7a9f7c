#include "core/tools/validator/late_dma.hpp"

#include "core/tools/examples/specimen.hpp"
#include "core/tools/validator/tile_memory.hpp"

namespace lamina::core::validator {
namespace {

// Returns the elements that a transfer has in the scratch, without gaps.
std::vector<std::byte> scratch_of(const KernelTransfer& transfer) {
  const Dims extent = transfer.extent();
  const int64_t box_bytes = extent.product() * transfer.element_bytes();
  std::vector<std::byte> bytes(transfer.list.count * box_bytes);
  for (int64_t box = 0; box < transfer.list.count; ++box) {
    copy_strided(extent, transfer.element_bytes(), transfer.in_scratch(box),
                 transfer.scratch_strides(), bytes.data() + box * box_bytes, dense_strides(extent));
  }
  return bytes;
}

}  // namespace

int64_t LateDma::start(const KernelTransfer& transfer) {
  const lamina_box_list& list = transfer.list;
  Pending& pending = pending_.emplace_back(
      Pending{transfer, {list.offsets, list.offsets + list.count * list.axis_count}});
  pending.transfer.list.offsets = pending.offsets.data();
  if (transfer.is_store) pending.source = scratch_of(transfer);
  for (int64_t box = 0; !transfer.is_store && box < list.count; ++box) {
    const Placed destination{0, Box::whole(transfer.extent()), transfer.scratch_strides(),
                             transfer.element_bytes(), transfer.in_scratch(box)};
    destination.fill(poison_);
  }
  return completed_ + std::ssize(pending_);
}

void LateDma::wait(int64_t ticket) {
  for (; completed_ < ticket && !pending_.empty(); ++completed_, pending_.pop_front()) {
    const auto& [transfer, offsets, source] = pending_.front();
    has_changed_source_ |= transfer.is_store && scratch_of(transfer) != source;
    transfer.perform(regions_[transfer.access]);
  }
}

void LateDma::finish() const {
  if (!pending_.empty()) {
    throw Fault{"kernel",
                fmt::format("it returns without having waited for all of its {}",
                            pending_.back().transfer.is_store ? "stores" : "fetches"),
                "wait for the last ticket before returning"};
  }
  if (has_changed_source_) {
    throw Fault{"kernel", "it changes the source of a store before waiting for that store",
                "wait for the store's ticket before writing or fetching to that scratch again"};
  }
}

}  // namespace lamina::core::validator
