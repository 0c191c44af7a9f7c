// Packing rearranges filters into the panels that a micro-kernel reads from front to back (see
// Panel).
//
// Each algorithm says where its micro-kernel expects each tap of a filter. Packing does the rest:
// it interleaves NR filters, folds the input's zero point into the biases, computes the
// requantization multipliers, and works out for how long the sums are safe in int32. Packed weights
// have their own zero point subtracted, and all padding is zero, so whatever a micro-kernel reads
// beside its inputs adds nothing to a sum.
#pragma once

#include <cmath>

#include "kernels/driver.hpp"

namespace lamina::kernels {

// How an algorithm wants its filters packed.
struct Packing {
  const MicroKernel* kernel;
  int64_t length;  // The weights in a packed filter.
  // For each tap, where its first input channel goes in a packed filter. The others follow it.
  const int32_t* places;
  int64_t group_outputs;  // No panel crosses a multiple of this many channels, unless it is 0.
  // This many groups are packed as one. Each filter has zeros for the inputs of the others.
  int64_t joined = 1;
  int planes = 1;  // See Panel.
  // If this is not 0, bytes would not hold the weights less their zero point. They are packed as
  // they are, and the driver adds this many times the sum of its inputs to each pixel: its row
  // term.
  int32_t row_factor = 0;
  // If set, each call packs its own weights, so their type bounds the sums in place of a look at
  // them.
  bool is_per_call = false;
  // Winograd's transform, which changes a filter of int16 or floats in place. It may be null.
  void (*transform)(void* filter, int64_t length) = nullptr;

  // What a call that packs its own weights has found of its int16 inputs: the largest energy of a
  // pixel (see Panel). With that, a look at a panel often proves that one plane of int32 sums will
  // do.
  struct Inputs {
    const MicroKernels* kernels = nullptr;
    float energy = INFINITY;
  } inputs{};
};

// The memory of packed filters.
class PackedFilters {
 public:
  // Takes room for that many output channels. They may begin anywhere in a group if `straddles`.
  PackedFilters(Arena& arena, const Packing& packing, int64_t channels, bool straddles);
  static int64_t workspace_bytes(const Packing& packing) { return 4 * packing.length + 64; }

  // Returns no panels if the sums or the multipliers are beyond the micro-kernels.
  std::span<const Panel> pack(const Problem& problem, const Packing& packing,
                              void* workspace) const;

 private:
  template <class X>
  std::span<const Panel> pack_as(const Problem& problem, const Packing& packing,
                                 void* workspace) const;

  Panel* panels_;
  uint8_t* weights_;
  int32_t *bias_, *high_bias_;
  float* multipliers_;
};

// Packs whole operands into the host's memory. It returns no panels where PackedFilters::pack()
// does, or if that memory runs out.
std::span<const Panel> pack_once(const Problem& whole, const Packing& packing, HostMemory& host);

// Returns the panels that cover exactly the channels of a tile, or none.
std::span<const Panel> panels_of_tile(std::span<const Panel> all, const Problem& problem);

// Returns the multiple of channels at which every tile begins on a panel.
int64_t panel_granule(const Packing& packing);

inline void run_panel(const MicroKernel& kernel, const IndirectionBuffer& input, const Panel& panel,
                      const OutputPointers& pointers) {
  (panel.high_bias == nullptr ? kernel.run : kernel.run_wide)(input, panel, pointers);
}

}  // namespace lamina::kernels
