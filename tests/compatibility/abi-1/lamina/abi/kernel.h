/* Kernels, and the tile that each call computes. */
#ifndef LAMINA_ABI_KERNEL_H
#define LAMINA_ABI_KERNEL_H

#include "dma.h"
#include "tensor.h"

/* Takes values of a layer's inner tensors during calibration. */
typedef struct lamina_observer {
  uint32_t size;
  void* context;
  /* [compile] From the thread that runs the kernel, any number of times. */
  void (*observe)(void* context, int32_t inner, const float* values, int64_t count);
} lamina_observer;

/* One box of one pass's iteration space. Without the dataflow hook there is one pass of one tile,
 * whose views are whole tensors. Everything here lives until the kernel returns. */
typedef struct lamina_tile {
  uint32_t size;
  int32_t pass;
  int32_t rank;
  lamina_box box;
  lamina_isa isa; /* SCALAR in the reference executor and in the simulator. */

  /* Tiles that differ only on reduction and sequential axes are slices of the same outputs. */
  bool first, last;
  /* Carries values from slice to slice: the pass's `accumulator_count` values for each point of the
   * box's parallel axes, a point's values side by side. They hold nothing yet when `first` is set.
   * NULL when a slice is both first and last. */
  void* accumulators;

  /* NULL stands for an operand that is absent, or that this pass does not declare. */
  int32_t input_count, output_count, kept_count;
  const lamina_view* const* inputs;
  const lamina_view* const* outputs;
  const lamina_view* const* kept;
  const lamina_view* table;    /* The epilogue's operands. */
  const lamina_view* residual; /* Same extents and type as output 0, but strides of its own. */

  /* The buffers that the scratch hook asked for, in its order, with arbitrary contents. */
  int32_t scratch_count;
  void* const* scratch;

  /* A layer with bounded outputs stores their real extent here, and zeroes what lies beyond it. */
  int64_t* real_extent;
  const lamina_dma* dma;
  const lamina_observer* observer; /* NULL except during calibration. */
} lamina_tile;

typedef struct lamina_kernel {
  uint32_t size;
  lamina_precision precision;
  /* An artifact names the revision that it was compiled for. Raise it, and keep the old kernel
   * listed, when output bits, constants, regions read or device scratch change. */
  int32_t revision;
  /* The same bits for every tiling and instruction set, on every machine. That allows integers and
   * correctly rounded IEEE operations in a fixed order: no libm, no FMA, no approximations. */
  bool exact;
  /* [compile] [run] [any thread] Writes all of the tile's outputs and nothing else; along a
   * reduction, in the last slice. Leaves `state` as it is, and does not allocate. */
  lamina_status (*run)(const void* state, const lamina_tile* tile, lamina_error* error);
} lamina_kernel;

#endif
