#include "core/runtime/dma_queue.hpp"

#include <array>

#include "core/planning/transfer.hpp"
#include "core/registry/abi_error.hpp"

namespace lamina::core {

void fail_in_port(lamina_error& error) {
  fail("{}{}", error.text[0] == '\0' ? "the port failed: " : "", reason_in(error));
}

int64_t DmaQueue::start(int channel, const lamina_transfer& transfer) const {
  int64_t ticket = no_ticket;
  const auto by_engine = [&](const lamina_transfer& aligned) {
    for_each_descriptor(aligned, plan_.dma_dimensions, [&](const lamina_transfer& descriptor) {
      call_port([&](lamina_error* error) {
        return port_.start(port_.context, first_channel_ + channel, &descriptor, &ticket, error);
      });
    });
  };
  split_by_alignment(transfer, plan_.dma_alignment, by_engine,
                     [&](const lamina_transfer& rest) { copy_by_core(rest); });
  return ticket;
}

int64_t DmaQueue::start(int channel, const KernelTransfer& transfer, std::byte* region,
                        int64_t previous) const {
  const bool is_store = transfer.is_store;
  const Dims near = transfer.scratch_strides(), far = transfer.operand_strides();
  lamina_transfer box = describe_transfer(transfer.extent(), transfer.element_bytes(),
                                          is_store ? near : far, is_store ? far : near);
  lamina_transfer shape = box;
  shape.dimensions = std::min(box.dimensions, plan_.dma_dimensions);

  int64_t ticket = previous;
  std::array<lamina_list_entry, LAMINA_MAX_LIST_ENTRIES> entries;
  int32_t count = 0;
  const auto flush = [&] {
    if (count == 0) return;
    call_port([&](lamina_error* error) {
      return port_.start_list(port_.context, first_channel_ + channel, &shape, entries.data(),
                              count, &ticket, error);
    });
    count = 0;
  };
  const auto append = [&](const lamina_transfer& descriptor) {
    entries[count++] = {descriptor.source, descriptor.destination};
    if (count == LAMINA_MAX_LIST_ENTRIES) flush();
  };
  for (int64_t i = 0; i < transfer.list.count; ++i) {
    std::byte *ours = transfer.in_scratch(i), *theirs = transfer.in_operand(i, region);
    box.source = is_store ? ours : theirs;
    box.destination = is_store ? theirs : ours;
    const bool is_whole = is_aligned(box, plan_.dma_alignment);
    if (is_whole && port_.start_list != nullptr && transfer.list.count > 1) {
      box.dimensions == shape.dimensions ? append(box)
                                         : for_each_descriptor(box, shape.dimensions, append);
      continue;
    }
    flush();
    // The core copies at once, and must not overtake a transfer to or from the same elements.
    if (!is_whole && transfer.list.operand != LAMINA_OPERAND_INPUT) wait(channel, ticket);
    ticket = std::max(ticket, start(channel, box));
  }
  flush();
  return ticket;
}

void DmaQueue::wait(int channel, int64_t ticket) const {
  if (ticket == no_ticket) return;
  call_port([&](lamina_error* error) {
    return port_.wait(port_.context, first_channel_ + channel, ticket, error);
  });
}

void DmaQueue::copy_by_core(const lamina_transfer& transfer) const {
  if (port_.copy == nullptr) return perform(transfer);
  call_port([&](lamina_error* error) {
    return port_.copy(port_.context, first_channel_ / plan_.dma_channels, &transfer, error);
  });
}

}  // namespace lamina::core
