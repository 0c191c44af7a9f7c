/* The frozen core of the ABI: a library's one symbol, and the three hooks that every layer has.
 * All else is an extension, looked up by a name that ends in its revision. */
#ifndef LAMINA_ABI_PLUGIN_H
#define LAMINA_ABI_PLUGIN_H

#include "kernel.h"
#include "node.h"

typedef struct lamina_output_shape {
  uint32_t size;
  int32_t output;
  lamina_dtype dtype;
  lamina_shape shape;
  /* Set where the data decide the extent of `bounded_axis`: the shape is then its upper bound. */
  bool bounded;
  int32_t bounded_axis;
} lamina_output_shape;

typedef struct lamina_shape_sink {
  uint32_t size;
  void* context;
  void (*output)(void* context, const lamina_output_shape* output);
} lamina_shape_sink;

typedef struct lamina_layer {
  uint32_t size;
  const char* domain;
  const char* type;
  int32_t first_opset, last_opset; /* A last opset of 0 sets no limit. */

  /* [compile] [load] Makes the state that all other hooks get, or declines the node with a reason.
   * The node, and all that it points to, stays valid and unchanged until `destroy`: when the
   * compiler learns a shape, fuses or quantizes, it makes a new state. Nodes come from files that
   * nobody vouches for, so check here whatever a kernel relies on. */
  lamina_status (*create)(const lamina_node* node, void** state, lamina_error* error);
  void (*destroy)(void* state);

  /* [compile] [load] Describes each output that is present. For a quantized node only the shapes
   * count, and they must be those of the f32 node. */
  lamina_status (*shape)(const void* state, const lamina_shape_sink* sink, lamina_error* error);

  /* One is of LAMINA_PRECISION_F32. The compiler takes the first of each precision. */
  int32_t kernel_count;
  const lamina_kernel* const* kernels;

  /* [any thread] The hooks of that name, or NULL. May itself be NULL. */
  const void* (*extension)(const char* name);
} lamina_layer;

typedef struct lamina_plugin {
  uint32_t size;
  uint32_t abi_version; /* LAMINA_ABI_VERSION */
  const char* name;     /* Artifacts bind their layers to this name, never to a path. */
  const char* version;
  int32_t layer_count;
  const lamina_layer* const* layers;
  /* [any thread] Hooks of the library as a whole. May be NULL. */
  const void* (*extension)(const char* name);
} lamina_plugin;

/* [any thread] The one symbol that a plugin exports. What it returns, with the layers, kernels and
 * extensions, lives as long as the library. */
LAMINA_EXPORT const lamina_plugin* lamina_plugin_entry(void);

#endif
