/* The runtime for cores without an operating system. CMake's lamina_add_firmware() builds it into
 * one library with the layers that a model needs.
 *
 *     static _Alignas(64) char memory[32 * 1024];
 *     lamina_firmware_options options = {sizeof options, net_artifacts[0], memory, sizeof memory};
 *     lamina_firmware loaded;
 *     bool failed = lamina_firmware_load(&options, &loaded);
 *     failed = failed || lamina_bind_input(loaded.context, 0, features, NULL);
 *     failed = failed || lamina_bind_output(loaded.context, 0, scores, NULL);
 *     if (failed || lamina_run(loaded.context)) report(lamina_last_error());
 *
 * It runs the stored plan of an ordinary .lam file where that lies, and uses no memory but the
 * caller's block and stack. There is nothing to free: the block is the caller's again as soon as
 * the model is no longer used.
 *
 * Of runtime.h it has the functions that describe and bind inputs and outputs, lamina_run(),
 * lamina_output_real_shape(), lamina_last_error() and those for state. Unlike on Linux:
 * - No two calls may overlap, even for different models.
 * - The text of lamina_last_error() lies in the block, and lasts until the next call.
 * - An input must not share memory with an output. */
#ifndef LAMINA_FIRMWARE_H
#define LAMINA_FIRMWARE_H

#include "port.h"

/* The status of a load that needs a larger block. */
#define LAMINA_OUT_OF_MEMORY 3

/* The bytes of a .lam file, at an address that is a multiple of 64. More bytes may follow the file,
 * such as the rest of a flash partition. They must not change while the model is in use. */
typedef struct lamina_artifact {
  const void* data;
  size_t bytes;
} lamina_artifact;

typedef struct lamina_firmware_options {
  uint32_t size; /* sizeof(lamina_firmware_options) */
  lamina_artifact artifact;
  /* The block, aligned to 64 bytes. It holds the arena of the target's last memory, and all of the
   * runtime's own state. Whatever it has beyond the least size keeps layers loaded between runs,
   * which makes those shorter. */
  void* memory;
  size_t memory_bytes;
  /* The port to the target's nearer memories and DMA engine, which is copied. Its `memory` is not
   * asked for the last memory, and its `parallel` and `lifetime` are not called. If this is NULL,
   * all memories lie in the block and the core does the transfers. */
  const lamina_port* port;
} lamina_firmware_options;

typedef struct lamina_firmware {
  const lamina_model* model; /* Both are NULL after a failure. */
  lamina_context* context;
  /* The least size of the block, after LAMINA_OK and after LAMINA_OUT_OF_MEMORY. Finding it takes
   * some memory too. If even that was lacking, `is_exact` is false, and the size is one to try
   * next. */
  size_t needed_bytes;
  bool is_exact;
} lamina_firmware;

/* Verifies the artifact against the linked layers, as lamina_model_load() and
 * lamina_context_create_on_port() do. After LAMINA_OK, no run can lack memory. */
LAMINA_EXPORT lamina_status lamina_firmware_load(const lamina_firmware_options* options,
                                                 lamina_firmware* loaded);

#endif
