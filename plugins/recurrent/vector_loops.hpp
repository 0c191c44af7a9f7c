// The loops of a time step that are worth vectors. They give the same bits on every target.
#pragma once

#include "lamina/tile.hpp"

namespace lamina::recurrent {

struct VectorLoops {
  // These two work in place, on the values clamped to -clip and clip.
  void (*sigmoid)(float* values, int64_t count, float clip);
  void (*tanh)(float* values, int64_t count, float clip);
  // Rounds real values to uint8 or int16, at the first scale of `grid`.
  void (*quantize)(const float* reals, int64_t count, const lamina_quantization& grid, DType dtype,
                   void* into);
  // Adds the real values of int32 or int64 sums of products. `weights` has one scale, or one for
  // each sum.
  void (*add_sums)(const void* sums, DType dtype, int64_t count, float input_scale,
                   const lamina_quantization& weights, float* into);
};

const VectorLoops& vector_loops_for(const Tile& tile);

}  // namespace lamina::recurrent
