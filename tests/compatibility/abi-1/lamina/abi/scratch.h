/* Scratch: working memory that the layer asks for and the memory plan places. */
#ifndef LAMINA_ABI_SCRATCH_H
#define LAMINA_ABI_SCRATCH_H

#include "tensor.h"

#define LAMINA_EXTENSION_SCRATCH "lamina.scratch/1"

/* Memory for one call of the kernel, next to the compute unit. */
typedef struct lamina_tile_buffer {
  uint32_t size;
  int64_t bytes;
  int64_t alignment; /* A power of two up to 64; 0 means 64. */
} lamina_tile_buffer;

#define LAMINA_MAX_KEPT_BUFFERS 32

/* A tensor that one pass writes and later ones read. Dataflow maps it like any other operand, so it
 * need not fit the scratchpad. Its innermost stride is 1. A forged artifact can lay another buffer
 * over it, so check an index that is read from it as one from an input. */
typedef struct lamina_kept_buffer {
  uint32_t size;
  lamina_dtype dtype;
  lamina_shape shape;
} lamina_kept_buffer;

typedef struct lamina_scratch_sink {
  uint32_t size;
  void* context;
  void (*tile)(void* context, const lamina_tile_buffer* buffer);
  void (*kept)(void* context, const lamina_kept_buffer* buffer);
} lamina_scratch_sink;

typedef struct lamina_scratch_hooks {
  uint32_t size;
  /* [compile] [load] The buffers that suffice for every tile of the pass up to `extent`, wherever
   * it lies. After `prepare` the answer may suit the prepared algorithm. May be NULL. */
  lamina_status (*per_tile)(const void* state, int32_t pass, const lamina_shape* extent,
                            const lamina_scratch_sink* sink, lamina_error* error);
  /* [compile] [load] May be NULL. */
  lamina_status (*kept)(const void* state, const lamina_scratch_sink* sink, lamina_error* error);
} lamina_scratch_hooks;

#endif
