/* The frozen core of the ABI: the one symbol that a plugin exports, and the three hooks that every
 * layer has. Everything else is an extension, which is looked up by a name that ends in its
 * revision. */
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
  /* Set for an f32 output that stays f32 in a quantized node, as recurrent state should. */
  bool precise;
  /* Set if this output is state: the value of input `state_input` in the next run. Where the model
   * gives the node no such input, Lamina adds it, and the output too if that is absent, and makes
   * the layer again. The state then lives in the context, and begins as zeros. */
  bool is_state;
  int32_t state_input;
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

  /* [compile] [load] Makes the state that all other hooks receive, or declines the node with a
   * reason. The node and everything that it points to stay valid and unchanged until `destroy`:
   * whenever the compiler learns a shape, fuses or quantizes, it creates a new state. Nodes come
   * from untrusted files, so check here whatever a kernel relies on. */
  lamina_status (*create)(const lamina_node* node, void** state, lamina_error* error);
  void (*destroy)(void* state);

  /* [compile] [load] Describes each output that is present. For a quantized node only the shapes
   * count, and they must be those of the f32 node. */
  lamina_status (*shape)(const void* state, const lamina_shape_sink* sink, lamina_error* error);

  /* There must be a kernel of LAMINA_PRECISION_F32. If there are several of one precision, the
   * compiler takes the first; the others serve older artifacts. */
  int32_t kernel_count;
  const lamina_kernel* const* kernels;

  /* [any thread] Returns the extension of that name, or NULL if the layer lacks it. The pointer may
   * itself be NULL. */
  const void* (*extension)(const char* name);
} lamina_layer;

typedef struct lamina_plugin {
  uint32_t size;
  uint32_t abi_version; /* LAMINA_ABI_VERSION */
  const char* name;     /* Artifacts bind their layers to this name, never to a path. */
  const char* version;
  int32_t layer_count;
  const lamina_layer* const* layers;
  /* [any thread] Returns an extension of the plugin as a whole, such as its rewrites. The pointer
   * may be NULL. */
  const void* (*extension)(const char* name);
} lamina_plugin;

/* [any thread] The one symbol that a plugin exports. What it returns, with the layers, kernels and
 * extensions, lives as long as the library. */
LAMINA_EXPORT const lamina_plugin* lamina_plugin_entry(void);

#endif
