/* A graph pass is a plugin's edit of the whole graph. A rewrite is offered one node while the graph
 * is still being resolved, and can only look back from it. A graph pass runs once, when every node
 * has its layer and every tensor its shape, so it can also look at consumers, replace any tensors,
 * and run after quantization. Both use the editor of rewrite.h.
 *
 * Passes of one stage run in the order of the search path, and in the order of their plugin's list.
 * When a pass returns, Lamina drops what no output needs, puts the nodes into an order in which
 * they can run, and checks every node that was added or that reads another tensor than before. */
#ifndef LAMINA_ABI_GRAPH_PASS_H
#define LAMINA_ABI_GRAPH_PASS_H

#include "rewrite.h"

#define LAMINA_EXTENSION_GRAPH_PASSES "lamina.graph_passes/1"

typedef int32_t lamina_graph_stage;
enum {
  /* The graph is in f32, as the quantizer will get it: affine layers are folded into weights. */
  LAMINA_BEFORE_QUANTIZATION = 0,
  /* Tensors have their final types and scales, and weights are rounded. Conversions and lookup
   * tables are nodes. Nothing is fused yet, except that a node may have a clamp as its epilogue.
   * This stage also runs for a model that stays in f32. */
  LAMINA_AFTER_QUANTIZATION = 1
};

typedef struct lamina_graph_pass {
  uint32_t size;
  const char* name;
  const char* summary; /* One line for `lamina compile --list-passes`. May be NULL. */
  lamina_graph_stage stage;
  /* [compile] Edits the graph. Declining undoes the edits, and failing stops the compilation. */
  lamina_status (*run)(const lamina_editor* editor, lamina_error* error);
  /* Graphs to try it on. Each is a list of the graph's outputs, written as examples.h writes the
   * inputs of a node: "Relu(f32[2,3]), Sigmoid($0)". */
  const char* const* examples;
  /* 0 promises that the model's outputs stay the same: in every bit where they come from exact
   * quantized kernels, and up to the rounding of f32 elsewhere. A pass that approximates gives
   * instead the signal-to-noise ratio, in dB, that the outputs keep at least. */
  float least_snr_db;
} lamina_graph_pass;

typedef struct lamina_graph_passes {
  uint32_t size;
  int32_t count;
  const lamina_graph_pass* const* passes;
} lamina_graph_passes;

#endif
