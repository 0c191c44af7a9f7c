/* The cost hook states the work in a tile, from which Lamina ranks schedules and predicts latency.
 * Without this hook, a tile costs one operation for each element of its largest operand. */
#ifndef LAMINA_ABI_COST_H
#define LAMINA_ABI_COST_H

#include "tensor.h"

#define LAMINA_EXTENSION_COST "lamina.cost/1"

typedef struct lamina_cost {
  uint32_t size;
  int64_t operations; /* Operations on single elements, such as a vector unit does. */
  /* In addition, the tile multiplies a matrix of rows x depth by one of depth x columns, `products`
   * times. The shape tells how well the work fills a matrix unit: a depthwise layer has many
   * products of one column each. */
  int64_t products, rows, depth, columns;
  /* The transfers that the kernel starts itself, for typical data: how many it starts, how many
   * boxes they have in all, and how many bytes. A list counts as one transfer. */
  int64_t transfers, boxes, transfer_bytes;
} lamina_cost;

typedef struct lamina_cost_hooks {
  uint32_t size;
  /* [compile] [load] Fills in the cost of a tile of that extent. `cost` arrives zeroed, with its
   * size set. */
  lamina_status (*cost)(const void* state, int32_t pass, const lamina_shape* extent,
                        lamina_cost* cost, lamina_error* error);
} lamina_cost_hooks;

#endif
