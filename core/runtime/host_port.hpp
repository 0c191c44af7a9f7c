#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include "core/graph/array.hpp"
#include "lamina/port.h"

namespace lamina::core {

// The cores that this process may use.
int available_cores();

// Workers that meet in well under a microsecond while a model runs, and sleep when none does.
// Worker w is always the same thread, so what it wrote in one layer is in its cache for the next.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  // The caller is worker 0.
  void run(int workers, void (*work)(void*, int32_t), void* argument);

 private:
  // Each has a cache line of its own, which only it and the caller touch.
  struct alignas(128) Mailbox {
    std::atomic<uint32_t> posted{0}, done{0};
    std::atomic<bool> is_asleep{false};
    void (*work)(void*, int32_t) = nullptr;  // Null tells the thread to end.
    void* argument = nullptr;
  };
  static void post(Mailbox& mailbox, void (*work)(void*, int32_t), void* argument);
  static void serve(Mailbox& mailbox, int worker);
  void stop();

  std::vector<Mailbox> mailboxes_;
  std::vector<std::thread> threads_;
};

// The port of the CPU that the runtime is on: one memory, which kernels address directly.
class HostPort {
 public:
  explicit HostPort(int threads) : pool_(threads) {}
  lamina_port port();

 private:
  ThreadPool pool_;
  std::vector<Blob> memories_;
};

}  // namespace lamina::core
