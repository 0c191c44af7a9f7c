#pragma once

#include "core/artifact/program.hpp"
#include "core/registry/kernel_transfer.hpp"
#include "lamina/port.h"

namespace lamina::core {

inline constexpr int64_t no_ticket = -1;

// Fails with the port's reason unless `call`, which takes a lamina_error*, returns LAMINA_OK.
[[noreturn]] void fail_in_port(lamina_error& error);
template <class Call>
void call_port(const Call& call) {
  lamina_error error;
  error.text[0] = '\0';
  if (call(&error) != LAMINA_OK) fail_in_port(error);
}

// One compute unit's way to its DMA engine. It cuts transfers into what the engine can do, so that
// a port never sees a descriptor with too many dimensions or one that is not aligned.
class DmaQueue {
 public:
  DmaQueue(const lamina_port& port, const Plan& plan, int unit)
      : port_(port), plan_(plan), first_channel_(unit * plan.dma_channels) {}

  // Returns no_ticket if the core copied all of the transfer, which is then complete.
  int64_t start(int channel, const lamina_transfer& transfer) const;
  // Starts a kernel's transfer, which takes effect after the one with the ticket `previous`.
  // `region` is the address of the operand's view. Returns the ticket that completes both.
  int64_t start(int channel, const KernelTransfer& transfer, std::byte* region,
                int64_t previous) const;
  void wait(int channel, int64_t ticket) const;

 private:
  void copy_by_core(const lamina_transfer& transfer) const;

  const lamina_port& port_;
  const Plan& plan_;
  int first_channel_;
};

}  // namespace lamina::core
