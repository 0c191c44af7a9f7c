/* A port is the set of functions through which the runtime reaches a processor's memories, DMA
 * engine and compute unit. Lamina has two, for the host and for the simulator. A vendor attaches
 * hardware by writing a third, which needs no change to Lamina.
 *
 * The compiler has already decided every tile, address and transfer, from the target file, and
 * stored that plan in the artifact. A port therefore makes no decisions. For each tile the runtime
 * starts the transfers of its inputs, waits for them, hands the port a job, which is one call of a
 * kernel, and starts the transfers of its outputs. With double buffering, the transfers of one tile
 * overlap the job of another.
 *
 * To write a port, first describe the device in a target file, and compile models for it. Then fill
 * in a lamina_port and pass it to lamina_context_create_on_port(). Only `size`, `memory`, `start`
 * and `wait` are required. All pointers are addresses of the application core, which runs the
 * runtime; the port translates them if the hardware needs others.
 *
 * A job's `run` calls the layer's tuned kernel, which is code of the application core. Lamina
 * emits no code for another instruction set: a `compute` that uses such a core must have its own
 * implementation of the job's layer, and can call the job's `run` for all other layers.
 *
 * The runtime calls a port from the thread that called lamina_run(), and from the workers that
 * `parallel` starts. The rules of abi/base.h hold here too. A run that fails returns at once, so
 * the port's owner must then end the transfers that are still queued, before their memory is used
 * again. */
#ifndef LAMINA_PORT_H
#define LAMINA_PORT_H

#include "abi/kernel.h"
#include "runtime.h"

#define LAMINA_MAX_DMA_DIMENSIONS (LAMINA_MAX_RANK + 1)

/* One DMA descriptor. Dimension 0 is a run of count[0] adjacent bytes. Each further dimension d
 * repeats all of the lower ones count[d] times. Pitches are in bytes, and those of the source may
 * be zero or negative. The addresses, count[0] and the further pitches are all multiples of the
 * target's `dma.alignment`. */
typedef struct lamina_transfer {
  uint32_t size;
  int32_t dimensions; /* Never more than the target file allows. */
  const void* source;
  void* destination;
  int64_t count[LAMINA_MAX_DMA_DIMENSIONS];
  int64_t source_pitch[LAMINA_MAX_DMA_DIMENSIONS];
  int64_t destination_pitch[LAMINA_MAX_DMA_DIMENSIONS];
} lamina_transfer;

/* The addresses of one descriptor in a list. */
typedef struct lamina_list_entry {
  const void* source;
  void* destination;
} lamina_list_entry;

#define LAMINA_MAX_LIST_ENTRIES 64

/* One call of a kernel. */
typedef struct lamina_job {
  uint32_t size;
  int32_t step;      /* The index of the step: a layer, or a copy that the schedule added. */
  const char* layer; /* The layer's name in the model. */
  const lamina_tile* tile;
  const int64_t* scratch_bytes; /* The size of each of the tile's scratch buffers. */
  int64_t accumulator_bytes;
  uint32_t written_kept; /* Bit i is set if this pass writes kept buffer i. */
  /* Set if the job must run on the application core, with its views in external memory. Otherwise
   * the views lie in memory 0. */
  bool on_application_core;
  /* Calls the kernel on the current thread. */
  lamina_status (*run)(const struct lamina_job* job, lamina_error* error);
  void* runner;
  int32_t unit; /* The compute unit that is to run the job, in whose memory 0 the views lie. */
} lamina_job;

typedef struct lamina_port {
  uint32_t size; /* Set it to sizeof(lamina_port). */
  void* context;

  /* [load] Returns the first `bytes` bytes of the target's memory of that index, aligned to 64
   * bytes, or NULL if the memory is too small. They belong to the lamina_context until it is
   * freed. */
  void* (*memory)(void* context, int32_t index, int64_t bytes);
  /* [load] [run] Makes constants or an application's buffer reachable by the device, at the address
   * that they have. This function may be NULL. */
  lamina_status (*share)(void* context, const void* data, int64_t bytes, bool writable,
                         lamina_error* error);

  /* [run] Queues a transfer, and stores a ticket to wait for. The transfers of one channel must
   * complete in order, and their tickets are never negative and never decrease. A port that
   * finishes each transfer right here may always give 0. */
  lamina_status (*start)(void* context, int32_t channel, const lamina_transfer* transfer,
                         int64_t* ticket, lamina_error* error);
  /* [run] Returns when that transfer has completed. */
  lamina_status (*wait)(void* context, int32_t channel, int64_t ticket, lamina_error* error);
  /* [run] Runs the job, and returns when it has finished. If this function is NULL, the runtime
   * runs jobs on the calling thread. */
  lamina_status (*compute)(void* context, const lamina_job* job, lamina_error* error);

  /* [run] Calls work(argument, w) for each w < workers at the same time, and returns when all of
   * those calls have. Call w drives compute unit w: it has that unit's jobs, and uses its DMA
   * channels, which are numbered from w times the target's `dma.channels`. If this function is
   * NULL, the runtime drives the units one after the other. */
  void (*parallel)(void* context, int32_t workers, void (*work)(void* argument, int32_t worker),
                   void* argument);

  /* [run] Called when bytes of a memory come into use or fall out of use, so that a port can check
   * accesses to them. This function may be NULL. */
  void (*lifetime)(void* context, void* data, int64_t bytes, bool live);
  /* [run] Marks the start of a tile, so that a port can attribute the transfers that follow to
   * a layer in traces. This function may be NULL. */
  void (*turn)(void* context, int32_t step, const char* layer, int64_t tile);

  /* The name in the port's target file. An artifact that was planned for another target is then
   * refused. If this is NULL, every artifact whose memories fit is accepted. */
  const char* target;
  /* [run] As `start`, for `count` descriptors that have the counts and pitches of `shape`, and
   * differ in their addresses. They must take effect in order. The entries are valid only during
   * the call. If this function is NULL, the runtime calls `start` for each. */
  lamina_status (*start_list)(void* context, int32_t channel, const lamina_transfer* shape,
                              const lamina_list_entry* entries, int32_t count, int64_t* ticket,
                              lamina_error* error);
  /* [run] Copies bytes for that compute unit without the DMA engine, and returns when it has
   * finished. These are the bytes that do not meet the target's `dma.alignment`, in a transfer of
   * any number of dimensions. If this function is NULL, the runtime copies them itself. */
  lamina_status (*copy)(void* context, int32_t unit, const lamina_transfer* transfer,
                        lamina_error* error);
  /* [load] As `memory`, for memory 0 of each compute unit after the first. A target with several
   * `units` needs it. The first unit's DMA engine must be able to read these memories. */
  void* (*unit_memory)(void* context, int32_t unit, int64_t bytes);
} lamina_port;

/* Returns the name of the target that the model was planned for. It lives as long as the model. */
LAMINA_EXPORT const char* lamina_model_target(const lamina_model* model);

/* Creates a context that runs the model's stored plan on the port. Layers are prepared for this
 * CPU and for the plan's tiles. What they pack, and the scratch that they want beyond the plan's,
 * lies in the context's own memory and is never part of a job's tile. The lamina_port is copied,
 * but what its `context` points to must outlive the new context. */
LAMINA_EXPORT lamina_status lamina_context_create_on_port(const lamina_model* model,
                                                          const lamina_port* port,
                                                          lamina_context** context);

#endif
