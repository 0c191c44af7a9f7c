/* The traits hook states facts about a node that let Lamina fuse it, alias its buffers and choose
 * its layouts. Fusion is decided by these facts, never by an operator's name. */
#ifndef LAMINA_ABI_TRAITS_H
#define LAMINA_ABI_TRAITS_H

#include "tensor.h"

#define LAMINA_EXTENSION_TRAITS "lamina.traits/1"

enum {
  /* Every output element is the same function of the (broadcast) input elements at its position.
   * The layer must accept any shape, because Lamina builds its lookup table by running it on a ramp
   * of values. */
  LAMINA_TRAIT_POINTWISE = 1 << 0,
  /* Output 0 may overwrite an input that has its shape, element size and strides. */
  LAMINA_TRAIT_IN_PLACE = 1 << 1,
  LAMINA_TRAIT_CLAMP = 1 << 2,  /* Output 0 is `input`, limited to `low` and `high`. */
  LAMINA_TRAIT_AFFINE = 1 << 3, /* Output 0 is `input` * gains[c] + offsets[c], c along `axis`. */
  LAMINA_TRAIT_SUM = 1 << 4,    /* Output 0 is input 0 + input 1, as arithmetic.h defines it. */
  LAMINA_TRAIT_CONCATENATION = 1 << 5, /* Output 0 is all inputs, joined along `axis`. */
  /* The inputs that the layer fetches are the planes of a camera's frame. The kernel takes them
   * with any strides and reads nothing but their elements, so they may stay in the application's
   * buffers. `input` is the placement, an int64 [2, 4] constant that Lamina replaces when the
   * application sets a crop. For the rows and then for the columns, it has the first pixel to take,
   * the number of pixels, the number that they are scaled to, and the output's index for the first
   * of those. */
  LAMINA_TRAIT_READS_FRAME = 1 << 6
};

enum {
  LAMINA_EPILOGUE_CLAMP = 1 << 0,
  LAMINA_EPILOGUE_TABLE = 1 << 1,
  LAMINA_EPILOGUE_RESIDUAL = 1 << 2,
  /* The 8-bit kernel adds a residual also where it writes int16. That residual is int16 too. */
  LAMINA_EPILOGUE_WIDE_RESIDUAL = 1 << 3
};

typedef struct lamina_traits {
  uint32_t size;
  uint32_t flags;
  uint32_t epilogues; /* The kinds of epilogue that the kernel applies. See lamina_epilogue. */
  int32_t input;
  int32_t axis;
  float low, high;
  int64_t channels; /* The length of `gains` and `offsets`: 1, or the extent of `axis`. */
  const float* gains;
  const float* offsets;
} lamina_traits;

#define LAMINA_MAX_FACTORS 16

/* A strided index map, which says that an output only rearranges input 0. Each factor is a digit
 * that counts to its extent, and the digits advance like an odometer's, the last one fastest. The
 * n-th count stands for the output's n-th element in row-major order, which comes from element
 * offset + sum(digit[f] * step[f]) of the input in row-major order. A layer that maps every output
 * is a view: it ends up as an alias, or as part of a single copy. */
typedef struct lamina_index_map {
  uint32_t size;
  int32_t output;
  int64_t offset;
  int32_t factor_count;
  int64_t extent[LAMINA_MAX_FACTORS];
  int64_t step[LAMINA_MAX_FACTORS];
} lamina_index_map;

typedef int32_t lamina_layout_strength;
enum {
  /* The kernel is faster in this order, but right with any strides. This is the default. */
  LAMINA_LAYOUT_PREFERRED = 0,
  /* The last axis of `order` has stride 1. The others have any, as tiles of a larger tensor do. */
  LAMINA_LAYOUT_NEEDED = 1,
  LAMINA_LAYOUT_DENSE = 2 /* The whole tensor lies in `order`, without gaps. */
};

typedef struct lamina_layout {
  uint32_t size;
  bool is_output;
  int32_t index;
  lamina_layout_strength strength;
  int32_t rank;
  int32_t order[LAMINA_MAX_RANK]; /* Axes from outermost to innermost: 0, 2, 3, 1 for NHWC. */
} lamina_layout;

typedef struct lamina_traits_sink {
  uint32_t size;
  void* context;
  void (*traits)(void* context, const lamina_traits* traits);
  void (*index_map)(void* context, const lamina_index_map* map);
  void (*layout)(void* context, const lamina_layout* layout);
} lamina_traits_sink;

/* Lamina inserts some layers by itself. Since it knows no operator by name, it finds them by the
 * service that they declare. The type and the quantization of their output are given in the node
 * from the start. */
typedef int32_t lamina_service;
enum {
  LAMINA_SERVICE_NONE = 0,
  /* Copies, quantizes, dequantizes or requantizes its input, between any strides. It is the only
   * layer that touches an application's buffers, so it must never read past a view. */
  LAMINA_SERVICE_CONVERT = 1,
  /* Looks input 0 up in input 1: 256 entries for uint8, or for int16 an interpolated table of
   * arithmetic.h. The entries have the output's type. Where channels have tables of their own,
   * input 1 has the axes of input 0, each whole or of size 1, and then the axis of entries. */
  LAMINA_SERVICE_LOOKUP = 2,
  /* Computes input 0 * input 1 + input 2 in f32, rounding the product first. Inputs 1 and 2 are
   * constants with the rank of input 0 and one value for each channel. Cross-layer equalization
   * uses it to undo and reapply its scales around a pointwise function, and it becomes part of that
   * function's tables once the function is quantized. Before a product it stands alone. If it has
   * int8 and int16 kernels, they are used there, and each must write uint8 or int16 as the node
   * says. */
  LAMINA_SERVICE_AFFINE = 3
};

typedef struct lamina_traits_hooks {
  uint32_t size;
  lamina_service service;
  /* [compile] [load] */
  lamina_status (*describe)(const void* state, const lamina_traits_sink* sink, lamina_error* error);
} lamina_traits_hooks;

#endif
