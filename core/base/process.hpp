// Lamina runs inside other people's processes, which set their own floating-point modes, take
// signals and fork. The classes here keep that from changing a result, losing a file or hanging.
#pragma once

#include <atomic>
#include <cfenv>
#include <cstdint>

namespace lamina::core {

// While this object lives, the thread rounds to nearest, keeps subnormal numbers and traps no
// floating-point exception. Threads that it starts meanwhile keep that mode for good. Each of the
// library's entry points holds one.
class DefaultFloatMode {
 public:
  DefaultFloatMode();
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode();

 private:
#ifdef LAMINA_FIRMWARE
  uint32_t callers_ = 0;  // The C libraries of bare cores have no femode_t.
#else
  femode_t callers_{};
#endif
};

// While any such object lives, the thread blocks the signals that ask a process to stop, such as
// Ctrl-C. Threads that it starts meanwhile block them for good.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  ~HeldSignals();

  // Whether a blocked signal is pending that has no handler, and so will end the process.
  static bool would_end_process();
};

// Returns a number above 0 that is higher in a child of fork() than in its parent.
uint32_t process_generation();

// A mutex that counts as unlocked in a child of fork(). The child has none of the parent's other
// threads, so nothing would ever release a lock that one of them held.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::atomic<uint32_t> holder_{0};  // The generation of the process that locked it, or 0.
};

}  // namespace lamina::core
