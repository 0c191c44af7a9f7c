// Lowering builds the quantized graph that a recipe describes. It assigns precisions
// (precision/assignment.hpp), chooses each activation's quantization parameters (scales.hpp), and
// then rewrites the nodes in order. A node runs its integer kernel, becomes part of a lookup
// (tables.hpp), or stays in f32. graph_builder.hpp adds a conversion wherever a reader needs other
// parameters than the writer gives.
//
// Lowering reads no samples. The search lowers hundreds of recipes of one model, so the costly
// parts are kept in the recipe's LoweringCache.
#pragma once

#include "core/quantizer/recipe.hpp"
#include "core/quantizer/weights/weights.hpp"

namespace lamina::core::quantizer {

// A quantized graph. It is not pruned yet, so the model's tensors still have their ids in it.
struct Lowered {
  Graph graph;
  // By node of `graph`: the model's node of which it is an unchanged f32 copy, or no_node.
  std::vector<int> unchanged;
  // By tensor of the model: the tensor that holds its values, if any layer writes them.
  std::vector<TensorId> stored;
  // By node of the model: each of its weights that became integers, in the order of its inputs.
  std::multimap<int, WeightSetting> weighted;
  // By node of the model, for those that run an integer kernel of their own: the node in `graph`.
  std::map<int, int> kernels;
};

// Builds the quantized graph of a recipe. A layer that declines its quantized node is left in f32,
// with a warning, and the recipe says so from then on.
Lowered lower(Recipe& recipe, const QuantizeContext& context);

}  // namespace lamina::core::quantizer
