/* The C API for applications: load an artifact, bind buffers, run.
 *
 *     lamina_model* model;
 *     lamina_context* context;
 *     bool failed = lamina_model_load("net.lam", NULL, &model);
 *     if (!failed) fputs(lamina_model_warnings(model), stderr);
 *     failed = failed || lamina_context_create(model, 1, &context);
 *     failed = failed || lamina_bind_input(context, 0, frame, NULL);
 *     failed = failed || lamina_bind_output(context, 0, scores, NULL);
 *     if (failed || lamina_run(context)) fprintf(stderr, "%s\n", lamina_last_error());
 *
 * An artifact is the .lam file that `lamina compile` writes. A model is a loaded artifact, whose
 * layers are bound to plugins. A context holds the memory and the threads for one run at a time.
 * The two are apart so that one copy of the model can serve several runs at once.
 *
 * - A model never changes after loading, and serves any number of contexts on any threads.
 * - A context must be used by only one thread at a time.
 * - A run allocates nothing, and touches none of the caller's memory except the elements of the
 *   bound buffers.
 * - Results do not depend on the caller's floating-point mode, which every call leaves as it was.
 * - A child of fork() may use models and idle contexts. A context starts its threads again in its
 *   first run there.
 *
 * To run on an accelerator, create the context with port.h instead. */
#ifndef LAMINA_RUNTIME_H
#define LAMINA_RUNTIME_H

#include "abi/tensor.h"

typedef struct lamina_model lamina_model;
typedef struct lamina_context lamina_context;

/* Returns the message of the last call on this thread that did not return LAMINA_OK. */
LAMINA_EXPORT const char* lamina_last_error(void);
LAMINA_EXPORT const char* lamina_version(void);

/* The entry point of a plugin that is linked into the program. */
typedef const struct lamina_plugin* (*lamina_static_plugin)(void);

typedef struct lamina_load_options {
  uint32_t size; /* sizeof(lamina_load_options) */
  /* These paths are searched before LAMINA_PLUGIN_PATH and the installation's own folder. */
  int32_t plugin_path_count;
  const char* const* plugin_paths;
  bool no_builtin_plugins;
  /* The plugins that are linked into the program, which come before all others. This is the array
   * that CMake's lamina_add_static_plugins() makes, and it ends with NULL. */
  const lamina_static_plugin* static_plugins;
} lamina_load_options;

/* `options` may be NULL. The file is read into memory, so it may be replaced afterwards. */
LAMINA_EXPORT lamina_status lamina_model_load(const char* path, const lamina_load_options* options,
                                              lamina_model** model);
/* Loads an artifact from memory. The bytes are copied, so the caller may free them afterwards. */
LAMINA_EXPORT lamina_status lamina_model_load_memory(const void* bytes, size_t byte_count,
                                                     const lamina_load_options* options,
                                                     lamina_model** model);
/* Returns a line for each plugin that was skipped, or whose version is not the one that compiled
 * the artifact. The text is empty if there are none, and lives as long as the model. */
LAMINA_EXPORT const char* lamina_model_warnings(const lamina_model* model);
/* The model's contexts stay usable after this. NULL is ignored. */
LAMINA_EXPORT void lamina_model_free(lamina_model* model);

/* An input or output, as the source model has it. It lives as long as the model. */
typedef struct lamina_io {
  uint32_t size;
  const char* name;
  lamina_dtype dtype;
  lamina_shape shape; /* An upper bound, where the data decide an output's size. */
  /* The strides in bytes of a dense buffer, which is the default. */
  int64_t strides[LAMINA_MAX_RANK];
  int64_t bytes;
  /* The quantization of the integers that the values are, or are converted from or to: real = scale
   * * (q - zero_point). It is the same for every frame. If there are no such integers, `raw_dtype`
   * is LAMINA_DTYPE_UNKNOWN. */
  lamina_dtype raw_dtype;
  float scale;
  int32_t zero_point;
} lamina_io;

LAMINA_EXPORT int32_t lamina_input_count(const lamina_model* model);
LAMINA_EXPORT int32_t lamina_output_count(const lamina_model* model);
/* These return NULL for an index that is out of range. */
LAMINA_EXPORT const lamina_io* lamina_input(const lamina_model* model, int32_t index);
LAMINA_EXPORT const lamina_io* lamina_output(const lamina_model* model, int32_t index);

/* Allocates all the memory, and starts all the threads, that runs will need. 0 threads means one
 * for each core that the process may use, according to its affinity and its container's CPU
 * quota. */
LAMINA_EXPORT lamina_status lamina_context_create(const lamina_model* model, int32_t threads,
                                                  lamina_context** context);
LAMINA_EXPORT void lamina_context_free(lamina_context* context);

/* Binds a buffer. For a pitched or interleaved buffer, `strides` has one entry for each axis, in
 * bytes; NULL means dense. The caller still owns the buffer, which stays bound until another one
 * is. Binding NULL unbinds it. */
LAMINA_EXPORT lamina_status lamina_bind_input(lamina_context* context, int32_t index,
                                              const void* data, const int64_t* strides);
LAMINA_EXPORT lamina_status lamina_bind_output(lamina_context* context, int32_t index, void* data,
                                               const int64_t* strides);
/* Binds a buffer for an output's integers, of type `raw_dtype`. It may be used instead of a buffer
 * for the real values, or together with one. */
LAMINA_EXPORT lamina_status lamina_bind_raw_output(lamina_context* context, int32_t index,
                                                   void* data, const int64_t* strides);

/* Every input must be bound. Outputs that are not bound are not written. */
LAMINA_EXPORT lamina_status lamina_run(lamina_context* context);

/* A model that streams has state: values that each run leaves for the next. Each context has its
 * own, which begins as zeros. A run that fails leaves it as it was. This puts it back to the
 * beginning, so that the context gives the bits of a new one. It does nothing without state. */
LAMINA_EXPORT lamina_status lamina_reset(lamina_context* context);

/* The size of a saved state, which is 0 for a model without any. */
LAMINA_EXPORT int64_t lamina_state_bytes(const lamina_model* model);
/* These copy the state out of a context and into one, of the same artifact on any machine or port.
 * `byte_count` must be lamina_state_bytes(). Like lamina_reset(), they allocate nothing. */
LAMINA_EXPORT lamina_status lamina_save_state(const lamina_context* context, void* bytes,
                                              size_t byte_count);
LAMINA_EXPORT lamina_status lamina_restore_state(lamina_context* context, const void* bytes,
                                                 size_t byte_count);

/* Gives the shape that an output had in the last run, where the data decide it. The buffer's
 * elements beyond that shape mean nothing. */
LAMINA_EXPORT lamina_status lamina_output_real_shape(const lamina_context* context, int32_t index,
                                                     lamina_shape* shape);

/* The rest is for inputs that were compiled with --input-format, and so take a camera's frames. */

#define LAMINA_MAX_PLANES 3

typedef struct lamina_frame {
  uint32_t size;      /* sizeof(lamina_frame), which the caller sets. */
  const char* format; /* As --input-format spells it. */
  int32_t width, height;
  bool takes_crops; /* It was compiled with --frame-size. */
  /* In a frame without gaps, the planes lie one after the other in this order. */
  int32_t plane_count;
  int64_t rows[LAMINA_MAX_PLANES], row_bytes[LAMINA_MAX_PLANES];
} lamina_frame;

/* Describes the frames of an input. It fails for an input that takes none. */
LAMINA_EXPORT lamina_status lamina_input_frame(const lamina_model* model, int32_t index,
                                               lamina_frame* frame);

typedef struct lamina_plane {
  const void* data; /* The first row. */
  int64_t pitch;    /* The bytes from one row to the next, which are negative if rows go up. */
} lamina_plane;

/* Binds a frame plane by plane, in place of lamina_bind_input(). The input's batch must be 1, and
 * no plane may share memory with an output. */
LAMINA_EXPORT lamina_status lamina_bind_planes(lamina_context* context, int32_t index,
                                               const lamina_plane* planes, int32_t plane_count);

typedef struct lamina_rect {
  int32_t left, top, width, height;
} lamina_rect;

/* Makes later runs take only this part of each frame, and resize it as they would a whole frame.
 * NULL means the whole frame again. A rectangle that is empty or leaves the frame is refused, and
 * the crop then stays as it was. */
LAMINA_EXPORT lamina_status lamina_set_crop(lamina_context* context, int32_t index,
                                            const lamina_rect* crop);

/* Maps boxes from the network's pixels to those of the frame, and clips them to the present crop.
 * Each of the `count` rows has `row_length` floats, of which the first four are a box's left, top,
 * right and bottom. The others stay as they are. */
LAMINA_EXPORT lamina_status lamina_map_boxes(const lamina_context* context, int32_t index,
                                             float* rows, int64_t count, int64_t row_length);

#endif
