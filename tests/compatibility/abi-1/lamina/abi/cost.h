/* Cost: the work in a tile, by which Lamina ranks schedules and predicts latency. Without this hook
 * a tile costs one operation per element of its largest operand. */
#ifndef LAMINA_ABI_COST_H
#define LAMINA_ABI_COST_H

#include "tensor.h"

#define LAMINA_EXTENSION_COST "lamina.cost/1"

typedef struct lamina_cost {
  uint32_t size;
  int64_t operations; /* On single elements, as a vector unit does them. */
  /* Besides those, `products` matrix products of rows x depth by depth x columns. Their shape tells
   * how well they fill a matrix unit: a depthwise layer has many, of one column each. */
  int64_t products, rows, depth, columns;
} lamina_cost;

typedef struct lamina_cost_hooks {
  uint32_t size;
  /* [compile] [load] `cost` comes zeroed, with its size set. */
  lamina_status (*cost)(const void* state, int32_t pass, const lamina_shape* extent,
                        lamina_cost* cost, lamina_error* error);
} lamina_cost_hooks;

#endif
