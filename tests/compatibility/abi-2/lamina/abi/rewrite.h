/* A rewrite either recognises a pattern of nodes and replaces it by one layer, or lowers a node to
 * other layers. Rewrites belong to the plugin rather than to a layer, since a pattern usually ends
 * in a node of another plugin.
 *
 * Lamina visits the nodes in order. A rewrite is called on its anchor, the last node of its
 * pattern. It looks back through the producers of the anchor's inputs, and replaces the anchor's
 * outputs. Nodes that nothing reads any more are removed. Added nodes are offered to the rewrites
 * in their turn, down to a depth of 16. For edits that need more of the graph, see graph_pass.h. */
#ifndef LAMINA_ABI_REWRITE_H
#define LAMINA_ABI_REWRITE_H

#include "node.h"

#define LAMINA_EXTENSION_REWRITES "lamina.rewrites/1"

/* An added node with this attribute takes its bounded inputs at their upper bounds, including the
 * arbitrary entries beyond their real extents. Its outputs are not bounded by them. */
#define LAMINA_READS_PADDING "lamina.reads_padding"

/* [compile] The functions with which a rewrite or a graph pass reads and edits the graph; call them
 * from its thread. The nodes and tensors that they return are valid until it returns, and are the
 * only ones of the graph that they accept. Each always has the same address, so they can be
 * compared by pointer. A function that fails changes nothing that the model computes. */
typedef struct lamina_editor {
  uint32_t size;
  void* context;
  /* Returns the node that writes the tensor, or NULL for a constant or an input of the model. */
  const lamina_node* (*producer)(void* context, const lamina_tensor* tensor);
  /* Tells whether more than one node reads the tensor, it is an output of the model, or the model
   * fixed its scale. Absorbing its producer would then repeat work, or drop a rounding that the
   * model asks for. */
  bool (*is_shared)(void* context, const lamina_tensor* tensor);
  lamina_status (*add_constant)(void* context, const lamina_tensor* values,
                                const lamina_tensor** added, lamina_error* error);
  /* Adds a node. It reads only domain, type, opset, inputs, attributes and output_count of `node`.
   * It stores output_count tensors in `outputs`, with their shapes already inferred. What can be
   * computed from constants alone is folded, and the outputs are then constants.
   *
   * After quantization it also reads `inner`, the first clamp of `epilogue`, and the dtype and
   * quantization of `outputs`. If that list or an entry is NULL, the output is stored like the
   * first quantized input that is no constant, which also gives the node its precision. A quantized
   * node is neither folded nor rewritten, and its operands must be as quantization.h says. */
  lamina_status (*add_node)(void* context, const lamina_node* node, const lamina_tensor** outputs,
                            lamina_error* error);
  /* From now on `replacement` stands for that output of the anchor. It fails in a graph pass. */
  lamina_status (*replace_output)(void* context, int32_t output, const lamina_tensor* replacement,
                                  lamina_error* error);

  /* The next five functions are for graph passes. They are NULL for a rewrite, since the nodes
   * after its anchor have no layers or shapes yet. They show the graph with the edits made so far,
   * and without the nodes that no output of the model needs any more. */

  /* Walks the nodes that the graph had when the pass began, producers first. It returns the first
   * node if `after` is NULL, and NULL after the last. */
  const lamina_node* (*next_node)(void* context, const lamina_node* after);
  /* These three return NULL for an index past the last. A node that reads a tensor twice is one
   * consumer of it. */
  const lamina_node* (*consumer)(void* context, const lamina_tensor* tensor, int32_t index);
  const lamina_tensor* (*model_input)(void* context, int32_t index);
  const lamina_tensor* (*model_output)(void* context, int32_t index);
  /* From now on `replacement` stands for `old`, whose type and shape it must have, and its scale
   * unless both are constants. Added nodes that `replacement` is computed from keep reading `old`,
   * so a pass can insert nodes after a tensor. */
  lamina_status (*replace)(void* context, const lamina_tensor* old,
                           const lamina_tensor* replacement, lamina_error* error);

  /* For rewrites too. If the data decide one extent of the tensor, this stores that axis and
   * returns an output of the layer that finds the extent. Otherwise it returns NULL. */
  const lamina_tensor* (*bound_source)(void* context, const lamina_tensor* tensor, int32_t* axis);
} lamina_editor;

typedef struct lamina_rewrite {
  uint32_t size;
  const char* name;
  /* The anchor's operator, for which no layer need exist. "*" as the domain matches every domain,
   * and as the type every type. */
  const char* domain;
  const char* type;
  /* [compile] Replaces every output of the anchor, or declines, which undoes its edits. */
  lamina_status (*apply)(const lamina_node* anchor, const lamina_editor* editor,
                         lamina_error* error);
  /* Anchors to try it on, in the notation of examples.h. May be NULL. With "*" in the operator,
   * each is written with its own, as in "Relu(f32[2,3])". */
  const char* const* examples;
} lamina_rewrite;

typedef struct lamina_rewrites {
  uint32_t size;
  int32_t count;
  const lamina_rewrite* const* rewrites;
} lamina_rewrites;

#endif
