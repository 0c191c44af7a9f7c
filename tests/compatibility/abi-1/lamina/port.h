/* A port: the memories, DMA engine and compute unit on which the runtime executes a schedule.
 * Lamina has two, the host and the simulator. A vendor attaches hardware by writing a third.
 *
 * The runtime calls a port from the thread that called lamina_run(), and from the workers that
 * `parallel` starts. The rules of abi/base.h hold here too. A run that fails returns at once: the
 * port's owner then ends the transfers that are still queued, before their memory is used again.
 */
#ifndef LAMINA_PORT_H
#define LAMINA_PORT_H

#include "abi/kernel.h"
#include "runtime.h"

#define LAMINA_MAX_DMA_DIMENSIONS (LAMINA_MAX_RANK + 1)

/* One DMA descriptor. Dimension 0 is a run of count[0] adjacent bytes, and each further one repeats
 * all before it. Pitches are in bytes; a source's may be zero or negative. */
typedef struct lamina_transfer {
  uint32_t size;
  int32_t dimensions; /* At most the target's. */
  const void* source;
  void* destination;
  int64_t count[LAMINA_MAX_DMA_DIMENSIONS];
  int64_t source_pitch[LAMINA_MAX_DMA_DIMENSIONS];
  int64_t destination_pitch[LAMINA_MAX_DMA_DIMENSIONS];
} lamina_transfer;

/* One call of a kernel. */
typedef struct lamina_job {
  uint32_t size;
  int32_t step;      /* Counts the schedule's layers and copies. */
  const char* layer; /* Its name in the model. */
  const lamina_tile* tile;
  const int64_t* scratch_bytes; /* Of each of the tile's scratch buffers. */
  int64_t accumulator_bytes;
  uint32_t written_kept;    /* Bit i is set if this pass writes kept buffer i. */
  bool on_application_core; /* If so its views lie in external memory, otherwise in memory 0. */
  /* Calls the kernel on the current thread. */
  lamina_status (*run)(const struct lamina_job* job, lamina_error* error);
  void* runner;
} lamina_job;

typedef struct lamina_port {
  uint32_t size;
  void* context;

  /* [load] The first `bytes` of the target's memory of that index, aligned to 64 bytes; NULL if it
   * has not so many. They stay the context's until it is freed. */
  void* (*memory)(void* context, int32_t index, int64_t bytes);
  /* [load] [run] Lets the device reach constants or a caller's buffer, at the address they have.
   * May be NULL. */
  lamina_status (*share)(void* context, const void* data, int64_t bytes, bool writable,
                         lamina_error* error);

  /* [run] Queues a transfer. Those of one channel complete in order; tickets rise. */
  lamina_status (*start)(void* context, int32_t channel, const lamina_transfer* transfer,
                         int64_t* ticket, lamina_error* error);
  /* [run] Returns when that transfer has completed. */
  lamina_status (*wait)(void* context, int32_t channel, int64_t ticket, lamina_error* error);
  /* [run] Runs the job to its end. NULL runs it on the calling thread. */
  lamina_status (*compute)(void* context, const lamina_job* job, lamina_error* error);

  /* [run] Calls work(argument, w) for each w < workers at the same time, and returns when all have.
   * NULL for a port of one compute unit. */
  void (*parallel)(void* context, int32_t workers, void (*work)(void* argument, int32_t worker),
                   void* argument);

  /* [run] For checks and traces; both may be NULL. `lifetime` tells that bytes of a memory come
   * into use or fall out of it. `turn` tells whose transfers and waits follow, and for which tile.
   */
  void (*lifetime)(void* context, void* data, int64_t bytes, bool live);
  void (*turn)(void* context, int32_t step, const char* layer, int64_t tile);
} lamina_port;

/* A context that runs the model's stored schedule on the port, with its portable kernels. The port
 * is copied; its context must outlive the result. */
LAMINA_EXPORT lamina_status lamina_context_create_on_port(const lamina_model* model,
                                                          const lamina_port* port,
                                                          lamina_context** context);

#endif
