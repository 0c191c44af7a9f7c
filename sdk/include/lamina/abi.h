/* The layer ABI: everything that passes between Lamina and a plugin. It is plain C, so that a
 * plugin built with any compiler keeps loading in later releases. C++ authors use the wrapper in
 * plugin.hpp instead. The built-in layers have no other interface than this one.
 *
 * Terms
 * - A plugin is a shared library that exports lamina_plugin_entry(), and offers layers,
 *   rewrites and graph passes.
 * - A node is one use of an operator in a model. A layer implements an operator; for each node that
 *   it accepts it creates a state, which its hooks are then called on.
 * - A hook is a callback through which Lamina asks a layer something. Many answer through a sink, a
 *   struct of functions that Lamina passes in.
 * - A kernel is the function that computes. A layer has one for each precision that it supports.
 * - A pass is one loop nest of a layer, over an iteration space, and a tile is the box of that
 *   space that one call of a kernel computes. Tiles that differ only along reduction or sequential
 *   axes are slices of the same outputs.
 * - A view is the part of an operand that a tile touches, given as a pointer and strides.
 * - An epilogue is the work of later layers (clamp, table, residual) fused into this one.
 *
 * Lamina's core knows no operator. A layer describes itself, and Lamina derives its tiling,
 * transfers, fusion and quantization from that description. Only create, destroy, shape and an f32
 * kernel are required. Every other hook is an extension, looked up by name, so that new ones can be
 * added without breaking old plugins.
 *
 * Read abi/base.h first, for the rules on versions, lifetimes and threads, and then abi/plugin.h.
 * Each extension has a header of its own. */
#ifndef LAMINA_ABI_H
#define LAMINA_ABI_H

#include "abi/arithmetic.h"
#include "abi/cost.h"
#include "abi/dataflow.h"
#include "abi/examples.h"
#include "abi/graph_pass.h"
#include "abi/kernel_library.h"
#include "abi/plugin.h"
#include "abi/prepare.h"
#include "abi/quantization.h"
#include "abi/rewrite.h"
#include "abi/scratch.h"
#include "abi/traits.h"

#endif
