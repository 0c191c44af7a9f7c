#pragma once

#include <deque>
#include <optional>

#include "core/simulator/memories.hpp"
#include "core/simulator/timeline.hpp"

namespace lamina::core {

// The port of a simulated scratchpad device. A transfer is performed only when it is waited for,
// and its destination is poison until then, so nothing can come out right by the luck of timing.
class SimulatedDevice {
 public:
  // If `computes` is false, the device only keeps time: it moves and checks no bytes, and runs no
  // kernel.
  explicit SimulatedDevice(Target target, bool computes = true);

  const Target& target() const { return target_; }
  lamina_port port();
  // Call before each run. The timeline, if any, is told of all that happens.
  void reset(Timeline* timeline = nullptr);

 private:
  struct Pending {
    int64_t ticket;
    lamina_transfer transfer;
    bool is_store;
    bool is_kernels_own;
  };

  int64_t start(int channel, const lamina_transfer& shape,
                std::span<const lamina_list_entry> entries);
  void copy(int unit, const lamina_transfer& transfer);
  int far_level_of(const lamina_transfer& transfer) const;
  Pending begin(const lamina_transfer& transfer);
  void complete(const Pending& pending);
  void wait(int channel, int64_t ticket);
  void compute(const lamina_job& job);
  void check_operands(const lamina_job& job);
  void check_results(const lamina_job& job, int64_t first_own_ticket);
  void change_lifetime(void* data, int64_t bytes, bool live);
  template <class Body>
  static lamina_status guarded(void* self, lamina_error* error, const Body& body);

  Target target_;
  bool computes_;
  Memories memories_;
  Timeline* timeline_ = nullptr;
  std::vector<std::deque<Pending>> channels_;
  int64_t next_ticket_ = 0;
  const lamina_job* job_ = nullptr;  // The job that is running, if any.
  const char* layer_ = "";
  int64_t tile_ = 0;
  // A fault that change_lifetime() found and had no way to report. The next transfer, wait or job
  // fails with it.
  std::optional<std::string> fault_;
};

}  // namespace lamina::core
