/* Kernels, and the tile that each call computes. */
#ifndef LAMINA_ABI_KERNEL_H
#define LAMINA_ABI_KERNEL_H

#include "dma.h"
#include "tensor.h"

struct lamina_convolution;

/* Receives the values of a layer's inner tensors during calibration. An inner tensor is an
 * intermediate result that the layer wants a scale for. */
typedef struct lamina_observer {
  uint32_t size;
  void* context;
  /* [compile] Call this from the thread that runs the kernel, any number of times. */
  void (*observe)(void* context, int32_t inner, const float* values, int64_t count);
  /* [compile] Shows a product of the weight at that input, in the terms of kernel_library.h,
   * whether or not the library computes it. Lamina then fits the weight's rounding and its bias to
   * the windows of `x`, which must hold all input channels. Of `y` only the extents count. Call
   * this like `observe`, from the kernels of every precision. */
  void (*observe_product)(void* context, int32_t weight, const struct lamina_convolution* product);
} lamina_observer;

/* One box of one pass's iteration space. Without the dataflow hook there is one pass of one tile,
 * whose views are whole tensors. Everything here lives until the kernel returns. */
typedef struct lamina_tile {
  uint32_t size;
  int32_t pass;
  int32_t rank;
  lamina_box box;
  lamina_isa isa; /* SCALAR in the reference executor and in the simulator. */

  /* Tiles that differ only on reduction and sequential axes are slices of the same outputs. These
   * tell whether this slice is the first of them, and whether it is the last. */
  bool first, last;
  /* Memory that carries values from slice to slice. It has the pass's `accumulator_count` values,
   * side by side, for each point of the box's parallel axes. Its contents are undefined when
   * `first` is set. It is NULL when a slice is both first and last. */
  void* accumulators;

  /* NULL stands for an operand that is absent, or that this pass does not declare. */
  int32_t input_count, output_count, kept_count;
  const lamina_view* const* inputs;
  const lamina_view* const* outputs;
  const lamina_view* const* kept;
  const lamina_view* table; /* The epilogue's lookup table, if it has one. */
  /* The epilogue's residual, if it has one. It has the extents and the type of output 0, but
   * strides of its own. */
  const lamina_view* residual;

  /* The buffers that the scratch hook asked for, in its order, with arbitrary contents. */
  int32_t scratch_count;
  void* const* scratch;

  /* A layer with bounded outputs stores their real extent here, and zeroes what lies beyond it. */
  int64_t* real_extent;
  const lamina_dma* dma;
  const lamina_observer* observer; /* NULL except during calibration. */

  const int64_t* scratch_bytes;                       /* The size of each scratch buffer. */
  const struct lamina_kernel_library* kernel_library; /* See kernel_library.h. */
} lamina_tile;

typedef struct lamina_kernel {
  uint32_t size;
  lamina_precision precision;
  /* An artifact names the kernel revision that it was compiled for. Raise the revision, and keep
   * the old kernel in the list, whenever you change the bits of an output, the constants, the
   * regions that are read or the scratch on a device. */
  int32_t revision;
  /* Promises the same bits for every tiling and instruction set, on every machine. An exact kernel
   * may use integers, and correctly rounded IEEE operations in a fixed order. It may not use libm,
   * fused multiply-adds or approximate instructions. */
  bool exact;
  /* [compile] [run] [any thread] Computes one tile. It writes all of the tile's outputs and nothing
   * outside them; along a reduction it does so in the last slice. It must not change `state` or
   * allocate. */
  lamina_status (*run)(const void* state, const lamina_tile* tile, lamina_error* error);
} lamina_kernel;

#endif
