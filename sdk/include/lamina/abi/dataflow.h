/* The dataflow hook says which part of each operand a part of the work touches. From that Lamina
 * derives the tiles, their halos, the transfers, double buffering and the split among threads.
 *
 * A layer describes one or more passes, and for each operand of a pass, how its axes follow the
 * axes of the pass's iteration space. */
#ifndef LAMINA_ABI_DATAFLOW_H
#define LAMINA_ABI_DATAFLOW_H

#include "tensor.h"

#define LAMINA_EXTENSION_DATAFLOW "lamina.dataflow/1"

typedef int32_t lamina_axis_kind;
enum {
  LAMINA_AXIS_PARALLEL = 0,  /* Tiles are independent, and write disjoint parts of the outputs. */
  LAMINA_AXIS_REDUCTION = 1, /* Slices accumulate; only the last writes the outputs. */
  LAMINA_AXIS_SEQUENTIAL = 2 /* Slices run in order, carry state, and each may write. */
};

/* Lamina may run two sequences of slices apart, and then merge their accumulators in this way.
 * Merging in any order must give the same bits. */
typedef int32_t lamina_merge;
enum {
  LAMINA_MERGE_NEVER = 0, /* Slices run one after the other, as sums of floats must. */
  LAMINA_MERGE_ADD = 1,   /* Integers only. */
  LAMINA_MERGE_MAX = 2,
  LAMINA_MERGE_MIN = 3,
  LAMINA_MERGE_CUSTOM = 4
};

/* A pass: one loop nest over an iteration space. It begins when the pass before it has finished. */
typedef struct lamina_pass {
  uint32_t size;
  int32_t rank;
  int64_t extent[LAMINA_MAX_RANK];
  lamina_axis_kind kind[LAMINA_MAX_RANK];
  int64_t granule[LAMINA_MAX_RANK]; /* Tiles begin at multiples of this; 0 means 1. */
  lamina_dtype accumulator_dtype;
  int64_t accumulator_count; /* The accumulators for each point of the parallel axes. */
  lamina_merge merge;
} lamina_pass;

typedef int32_t lamina_map_kind;
enum {
  LAMINA_MAP_WHOLE = 0, /* Every tile needs the whole axis. This covers broadcasting too. */
  LAMINA_MAP_SAME = 1,
  LAMINA_MAP_WINDOW = 2,
  LAMINA_MAP_CALLBACK = 3
};

/* How one axis of an operand follows one axis of the iteration space. In a window, index i touches
 * (i / repeat) * stride - pad + k * dilation, for 0 <= k < size. */
typedef struct lamina_axis_map {
  lamina_map_kind kind;
  int32_t axis;
  int64_t size, stride, dilation, pad, repeat;
} lamina_axis_map;

typedef int32_t lamina_operand_kind;
enum { LAMINA_OPERAND_INPUT = 0, LAMINA_OPERAND_OUTPUT = 1, LAMINA_OPERAND_KEPT = 2 };

typedef int32_t lamina_access_mode;
enum {
  LAMINA_ACCESS_READ = 0,  /* Inputs, and kept buffers that an earlier pass wrote. */
  LAMINA_ACCESS_WRITE = 1, /* Outputs and kept buffers, each in exactly one pass. */
  /* An input, or a kept buffer that an earlier pass wrote, which stays in external memory; see
   * dma.h. Its view is the whole tensor, with `data` NULL unless the kernel can also address it
   * directly. */
  LAMINA_ACCESS_FETCH = 2,
  /* An output or a kept buffer that stays in external memory, and of which the kernel stores the
   * elements that it chooses; see dma.h. Its view is the region in which the tile may store and
   * fetch, with `data` as for a fetch. As for a write, the maps must give tiles of different
   * parallel indices disjoint regions, so that the result cannot depend on their order. The other
   * elements keep what an earlier pass or slice left there, and are undefined if none did. Several
   * passes may store to one operand, after the pass that writes it, if there is one. */
  LAMINA_ACCESS_STORE = 3
};

/* How one pass uses one operand. An input that no pass declares is never transferred, and constant
 * folding does not need its values. */
typedef struct lamina_access {
  uint32_t size;
  int32_t pass;
  lamina_operand_kind operand;
  int32_t index;
  lamina_access_mode mode;
  int32_t rank; /* The operand's rank, or 0 if every tile touches all of it. */
  lamina_axis_map axes[LAMINA_MAX_RANK];
} lamina_access;

typedef struct lamina_dataflow_sink {
  uint32_t size;
  void* context;
  void (*pass)(void* context, const lamina_pass* pass);
  /* Call this after the pass that it belongs to. */
  void (*access)(void* context, const lamina_access* access);
} lamina_dataflow_sink;

typedef struct lamina_range {
  int64_t begin, end;
} lamina_range;

typedef struct lamina_range_query {
  uint32_t size;
  int32_t pass;
  lamina_operand_kind operand;
  int32_t index;
  int32_t operand_axis;
  lamina_range tile; /* The tile's range on the iteration axis that the map names. Never empty. */
} lamina_range_query;

typedef struct lamina_dataflow_hooks {
  uint32_t size;
  /* [compile] [load] Describes the passes and their accesses. It is called again after `prepare`,
   * and may then give other granules, but must not change anything else. */
  lamina_status (*describe)(const void* state, const lamina_dataflow_sink* sink,
                            lamina_error* error);
  /* [compile] [run] [any thread] For an axis mapped by LAMINA_MAP_CALLBACK, returns the operand's
   * indices that the tile touches. Lamina clips them to the operand. It must not allocate. */
  lamina_range (*range)(const void* state, const lamina_range_query* query);
  /* [run] [any thread] For LAMINA_MERGE_CUSTOM: merges the accumulators of `points` points. */
  void (*merge)(const void* state, int32_t pass, void* into, const void* from, int64_t points);
} lamina_dataflow_hooks;

#endif
