/* Prepare: fits a layer to the CPU that has just loaded it, for example by packing weights. Nothing
 * of this reaches an artifact. The reference executor and devices never call it, so a kernel must
 * also work, and an exact one give the same bits, without it. */
#ifndef LAMINA_ABI_PREPARE_H
#define LAMINA_ABI_PREPARE_H

#include "base.h"

#define LAMINA_EXTENSION_PREPARE "lamina.prepare/1"

typedef struct lamina_host {
  uint32_t size;
  lamina_isa isa;      /* Every tile of this state will have the same. */
  int64_t cache_bytes; /* Of the largest cache that one core has to itself. */
  void* context;
  /* [load] Zeroed memory, aligned to 64 bytes, that Lamina frees after `destroy`. May be NULL. */
  void* (*allocate)(void* context, int64_t bytes);
} lamina_host;

typedef struct lamina_prepare_hooks {
  uint32_t size;
  /* [load] At most once, before any tile; calibration calls it too. The only hook that may change
   * the state. */
  lamina_status (*prepare)(void* state, const lamina_host* host, lamina_error* error);
} lamina_prepare_hooks;

#endif
