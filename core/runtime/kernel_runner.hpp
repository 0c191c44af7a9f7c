#pragma once

#include "lamina/abi/kernel.h"

namespace lamina::core {

// Computes the tiles of a plan in place of the layers that the plan was verified with.
class KernelRunner {
 public:
  virtual ~KernelRunner() = default;
  // Different workers may call this at the same time.
  virtual void run(int step, int worker, const lamina_tile& tile) = 0;
};

}  // namespace lamina::core
