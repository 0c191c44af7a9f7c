// Runs a node in the most awkward way that the ABI allows. Each liberty that an executor may take
// is a separate stress, so that a wrong result can be traced to the one that caused it. *Poison* is
// a byte pattern that spoils any result that it gets into.
#pragma once

#include "core/tools/examples/specimen.hpp"

namespace lamina::core::validator {

enum Stress : unsigned {
  stress_tiles = 1 << 0,         // Parallel axes are split.
  stress_slices = 1 << 1,        // Reductions and sequences are split into slices.
  stress_merge = 1 << 2,         // Two runs of slices are merged.
  stress_order = 1 << 3,         // Tiles come in any order.
  stress_strides = 1 << 4,       // Strides are any that the traits allow.
  stress_regions = 1 << 5,       // Poison lies around each region, not the rest of the tensor.
  stress_scratch = 1 << 6,       // Scratch memory starts as poison, not zeros.
  stress_accumulators = 1 << 7,  // The accumulators start as poison.
  stress_outputs = 1 << 8,       // The outputs start as poison.
  stress_in_place = 1 << 9,
  stress_late_dma = 1 << 10,  // A transfer happens only when it is waited for.
  stress_rival = 1 << 11,     // Another thread runs the layer in the middle of a tile.
  stress_heap = 1 << 12       // The heap is watched.
};

struct Trial {
  unsigned stresses = 0;
  uint64_t seed = 0;
  int style = 0;  // Chooses the style of the strides: see Style in trial_choices.cpp.

  bool has(Stress stress) const { return (stresses & stress) != 0; }
};

// Throws a Fault if the kernel touches what it must not. Without stresses this is the reference.
Result run_trial(const Specimen& specimen, const Layer& layer, const Trial& trial = {});
inline Result run_whole(const Specimen& specimen) { return run_trial(specimen, specimen.layer()); }

// Describes a trial for a finding, as in "int8, avx2, pass 0 of [1, 8, 9] in tiles of [1, 4, 2]".
std::string circumstances(const Layer& layer, const Trial& trial);

Dims choose_tile(const Pass& pass, int index, const Trial& trial);
// Chooses the strides of a buffer that holds `extent` of an operand. `layout` is null if the traits
// ask for none.
Dims choose_strides(const Dataflow& flow, int operand, const lamina_layout* layout,
                    const Dims& extent, const Trial& trial);

}  // namespace lamina::core::validator
