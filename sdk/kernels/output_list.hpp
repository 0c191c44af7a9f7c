// The drivers' side of the output stage: its constants, and the lists of pointers to a block's
// pixels.
#pragma once

#include "kernels/driver.hpp"

namespace lamina::kernels {

// Tells whether the micro-kernels' output stage gives the portable kernel's results for a tile. It
// does unless channels are scattered, or the scales and zero points are absurd.
bool is_tunable(const Problem& problem);

class OutputList {
 public:
  // Takes room for that many pixels, padding included.
  OutputList(Arena& scratch, int64_t pixels, int64_t channels);
  // Begins on a tile, which must outlive the list.
  void begin(const Problem& problem, const MicroKernels& kernels);

  int64_t size() const { return size_; }
  void clear() { size_ = 0; }
  // Appends `count` pixels of each of some rows.
  void add(const PerAxis& first, int64_t count, int64_t rows = 1);
  // Appends pixels whose results are discarded.
  void add_discarded(int64_t count);
  // Pads the pixels from `first` on to a multiple of `mr`, and returns how many they were.
  int64_t pad(int64_t first, int mr);
  OutputPointers pointers(int64_t first, int64_t count) const {
    return {stage_,           outputs_ + first, residuals_ + first,
            carried_ + first, nullptr,          static_cast<ptrdiff_t>(count)};
  }

 private:
  const Problem* problem_ = nullptr;
  const MicroKernels* kernels_ = nullptr;
  OutputStage* stage_;
  uint8_t **outputs_, **residuals_, **carried_;
  uint8_t* discarded_;
  int64_t size_ = 0;
};

}  // namespace lamina::kernels
