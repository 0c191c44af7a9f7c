/* Rewrites: recognise a written-out pattern, or lower a node to other layers. They belong to the
 * plugin and not to a layer, since a pattern usually ends in another plugin's node.
 *
 * Lamina visits nodes in order. A rewrite is anchored at the last node of its pattern, looks back
 * through producers, and replaces the anchor's outputs; nodes that nothing reads any more vanish.
 * Added nodes are offered to the rewrites in turn, down to a depth of 16. */
#ifndef LAMINA_ABI_REWRITE_H
#define LAMINA_ABI_REWRITE_H

#include "node.h"

#define LAMINA_EXTENSION_REWRITES "lamina.rewrites/1"

/* [compile] From the rewrite's thread. The nodes and tensors that it hands out live until the
 * rewrite returns, and it takes no others. One tensor always has one address. */
typedef struct lamina_editor {
  uint32_t size;
  void* context;
  /* NULL for constants and for the model's inputs. */
  const lamina_node* (*producer)(void* context, const lamina_tensor* tensor);
  /* Whether more than one node reads the tensor, it leaves the model, or the model fixed its scale.
   * Absorbing its producer would then repeat work or lose a rounding point. */
  bool (*is_shared)(void* context, const lamina_tensor* tensor);
  lamina_status (*add_constant)(void* context, const lamina_tensor* values,
                                const lamina_tensor** added, lamina_error* error);
  /* Reads domain, type, opset, inputs, attributes and output_count of `node`, and stores that many
   * outputs, whose shapes are known. */
  lamina_status (*add_node)(void* context, const lamina_node* node, const lamina_tensor** outputs,
                            lamina_error* error);
  /* From now on `replacement` stands for that output of the anchor. */
  lamina_status (*replace_output)(void* context, int32_t output, const lamina_tensor* replacement,
                                  lamina_error* error);
} lamina_editor;

typedef struct lamina_rewrite {
  uint32_t size;
  const char* name;
  const char* domain; /* Of the anchor, for which no layer need exist. */
  const char* type;
  /* [compile] Replaces every output of the anchor, or declines, which undoes its edits. */
  lamina_status (*apply)(const lamina_node* anchor, const lamina_editor* editor,
                         lamina_error* error);
  const char* const* examples; /* Anchors, as in examples.h. May be NULL. */
} lamina_rewrite;

typedef struct lamina_rewrites {
  uint32_t size;
  int32_t count;
  const lamina_rewrite* const* rewrites;
} lamina_rewrites;

#endif
