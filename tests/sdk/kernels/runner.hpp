// Runs a kernel library through its C interface. It needs no test framework, so that it also runs
// on cores without an operating system.
#pragma once

#include <memory>
#include <string>

#include "lamina/abi/kernel_library.h"
#include "trial.hpp"

namespace lamina::testing {

// The extents of y's tiles, and the input channels of a slice.
struct Cuts {
  Dims tile;
  int64_t slice;
};

// Memory that is aligned to 64 bytes, with nothing to spare, so that a sanitizer sees any overrun.
struct Free {
  void operator()(std::byte* memory) const { ::operator delete (memory, std::align_val_t{64}); }
};
using Memory = std::unique_ptr<std::byte, Free>;

// A library on one instruction set, prepared for one trial and perhaps for planned tiles.
class Runner {
 public:
  Runner(const Trial& trial, const lamina_kernel_library& library, Isa isa, int64_t cache_bytes,
         const Cuts* planned = nullptr);

  int64_t channel_granule() const { return prepared_ ? prepared_->channel_granule : 1; }
  // Returns what is wrong with the results, or nothing. Writing outside y is wrong too.
  std::string fault_with(const Cuts& cuts, const Buffer& expected) const;

 private:
  const Trial& trial_;
  const lamina_kernel_library& library_;
  Isa isa_;
  std::vector<Memory> memory_;
  const lamina_prepared_convolution* prepared_ = nullptr;
  std::string fault_;
};

// Runs the trial in random tiles and slices. With a tuned instruction set it also runs it whole,
// and in tiles that were planned beforehand. Returns the first fault, or nothing.
std::string fault_in(const Trial& trial, const Buffer& expected,
                     const lamina_kernel_library& library, Isa isa, Dice& dice);

}  // namespace lamina::testing
