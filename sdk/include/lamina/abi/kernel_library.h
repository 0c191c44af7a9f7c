/* The kernel library: the tuned convolution and matrix product that Conv and MatMul run on. Lamina
 * hands it to every layer, in lamina_tile and lamina_host. A plugin therefore links nothing, and
 * gains the speed of each later release without being built again.
 *
 * The library has one operation. For each output channel m and each pixel p it computes
 *
 *   sum = carried[m, p] + the products of filter m with the window of p + bias[m]
 *
 * where inputs and weights have their zero points subtracted, and padding counts as zero. A matrix
 * product is the case without a window: its rows are the pixels, its depth is the input channels
 * and its columns are the output channels.
 *
 * The type of `y` says what becomes of a sum:
 * - uint8 or int16: the output stage. It multiplies by lamina_multiplier() times `alpha`, rounds as
 *   lamina_requantize() does, and applies the epilogue.
 * - f32: it is multiplied by `alpha`, and the epilogue is applied.
 * - int32 or int64: it is stored as it is, for the layer to finish in its own way, or to come back
 *   as `carried` in the next slice of a reduction.
 *
 * Integer results have the same bits with every instruction set and tiling. Without `prepare`, the
 * library runs its portable kernel, which takes any strides and needs no scratch. That kernel adds
 * floats in the order of the weights' indices, so that not even their bits depend on the tiling. */
#ifndef LAMINA_ABI_KERNEL_LIBRARY_H
#define LAMINA_ABI_KERNEL_LIBRARY_H

#include "node.h"
#include "prepare.h"

#define LAMINA_MAX_WINDOW_RANK 3

/* The operands of a tile, or for `prepare` the whole ones. The tuned kernels need the channels of
 * `y` and of `carried` to be adjacent in memory, and are fastest if those of `x` are too. */
typedef struct lamina_convolution {
  uint32_t size;
  /* [batch, channels, up to three spatial axes], as f32, uint8 or int16. The first window begins
   * `pad_before` ahead of the view, and whatever lies outside the view is padding. */
  const lamina_view* x;
  /* [output channels, input channels of a group, the window's axes]. With only two axes the window
   * is one pixel. They are int8 or uint8 for a uint8 input, and int16 for an int16 one. An f32
   * input takes f32, or integers whose scales it ignores. They may be another layer's result. */
  const lamina_view* weights;
  /* NULL, or [output channels]: f32, or int32 or int64 at the scale of input times weight. */
  const lamina_view* bias;
  const lamina_view* y; /* [batch, output channels, the spatial axes] */
  /* NULL, or sums to add to, with the extents of `y`. They may lie where `y` does. */
  const lamina_view* carried;

  /* The output channels of each group, or 0 if there is only one group. With groups, the origins of
   * `x` and `y` say which channels they hold. */
  int64_t group_outputs;
  int64_t stride[LAMINA_MAX_WINDOW_RANK], dilation[LAMINA_MAX_WINDOW_RANK]; /* 0 means 1. */
  float alpha;
  /* Asks for the portable kernel's bits in f32 too, as an exact kernel must. That is slower. */
  bool exact;

  const lamina_epilogue* epilogue; /* NULL for none. Sums that are stored as integers ignore it. */
  const lamina_view* table;        /* uint8: [256], or [output channels, 256]. */
  const lamina_view* residual;     /* It has the extents and the type of `y`. */
} lamina_convolution;

/* An algorithm for this CPU, with the weights packed for it. Tiles should begin at multiples of its
 * granules, or else they may get the portable kernel. */
typedef struct lamina_prepared_convolution {
  uint32_t size;
  int64_t channel_granule; /* For the output channels. */
  int64_t row_granule;     /* For the first spatial axis. */
} lamina_prepared_convolution;

typedef struct lamina_kernel_library {
  uint32_t size;
  /* [load] Chooses an algorithm for operands of these shapes, types and scales. If the weights and
   * the bias have `data`, it packs them once, and tiles must then be parts of the same operands.
   * Otherwise each tile packs its own. No other view needs data or strides. The result lives in the
   * host's memory, and is NULL if only the portable kernel applies.
   *
   * If the host has a `planned_tile`, that is read as the axes of `y` followed by the input
   * channels of a slice. The weights are then packed for such tiles, and the granules are 1. */
  lamina_status (*prepare)(const lamina_convolution* whole, const lamina_host* host,
                           const lamina_prepared_convolution** prepared, lamina_error* error);
  /* [load] [any thread] Returns the scratch that suffices for a `y` of up to these extents, with
   * that many input channels of each group in one slice. */
  int64_t (*scratch_bytes)(const lamina_prepared_convolution* prepared, const lamina_shape* y,
                           int64_t input_channels);
  /* [run] [any thread] Computes a tile. `prepared` may be NULL. The scratch must be aligned to 64
   * bytes; with too little, the portable kernel runs. Operands that disagree are an error. */
  lamina_status (*run)(const lamina_convolution* tile, const lamina_prepared_convolution* prepared,
                       lamina_isa isa, void* scratch, int64_t scratch_bytes, lamina_error* error);
} lamina_kernel_library;

#endif
