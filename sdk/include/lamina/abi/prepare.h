/* The prepare hook fits a layer to the CPU that has just loaded it, for example by packing weights.
 * Nothing that it does is stored in an artifact. A reference run, the simulator and firmware never
 * call it, so a kernel must also work without it, and an exact kernel must give the same bits
 * either way. */
#ifndef LAMINA_ABI_PREPARE_H
#define LAMINA_ABI_PREPARE_H

#include "tensor.h"

#define LAMINA_EXTENSION_PREPARE "lamina.prepare/1"

typedef struct lamina_host {
  uint32_t size;
  lamina_isa isa;      /* Every tile of this state will have the same instruction set. */
  int64_t cache_bytes; /* The size of the largest cache that one core has to itself. */
  void* context;
  /* [load] Returns zeroed memory, aligned to 64 bytes, which Lamina frees after `destroy`. It may
   * return NULL. */
  void* (*allocate)(void* context, int64_t bytes);
  const struct lamina_kernel_library* kernel_library; /* See kernel_library.h. */
  /* NULL where Lamina will choose the tiles afterwards. On a port the stored plan has fixed them,
   * and these are the largest extents that it gives the first pass. A layer that then raises a
   * granule which those tiles break is run as if it had not been prepared. */
  const lamina_shape* planned_tile;
  /* Set this to true if the prepared kernel also takes slices of reduction and sequential axes.
   * Otherwise, where a stored plan has such slices, the layer is run as if it had not been
   * prepared. The pointer may be NULL. */
  bool* takes_slices;
} lamina_host;

typedef struct lamina_prepare_hooks {
  uint32_t size;
  /* [load] Called at most once, before any tile; calibration calls it too. It is the only hook that
   * may change the state. */
  lamina_status (*prepare)(void* state, const lamina_host* host, lamina_error* error);
} lamina_prepare_hooks;

#endif
