// A graph pass: an edit that may look at, and change, any part of the graph.
//
// Comments that begin with "Decide" mark what you need to change.
#include <vector>

#include "lamina/plugin.hpp"

// Moves a rising function behind the MaxPools that read it, where it has fewer values to compute.
struct MyLayer {
  static constexpr const char* name = "my_layer";  // For --disable-pass and in messages.
  static constexpr const char* summary = "Pools before a Sigmoid or a Tanh, not after it";
  // Decide: before_quantization, in f32, or after_quantization, where tensors have their scales.
  static constexpr lamina::GraphStage stage = lamina::GraphStage::before_quantization;
  // Decide: graphs for `lamina plugin check`, which compares their results before and after the
  // pass. Each line lists a graph's outputs, and $1 is the second tensor that the line describes.
  // Add graphs that come close to the pattern, and that the pass must leave alone.
  static constexpr const char* examples[] = {
      "MaxPool(Sigmoid(f32[1,2,8,8]); kernel_shape=[2,2]), MaxPool($1; kernel_shape=[4,4])",
      "MaxPool(Abs(f32[1,2,8,8]); kernel_shape=[2,2])",
  };

  // Decide: the edit. This is called for every model, so change only what matches in every detail.
  static void apply(lamina::GraphEditor& graph) {
    for (const lamina::Node node : graph.nodes()) {
      if (!node.is("Sigmoid") && !node.is("Tanh")) continue;
      const std::vector<lamina::Node> pools = graph.consumers(node.output());
      bool gains = !graph.is_output(node.output());
      for (const lamina::Node& pool : pools) {
        gains = gains && pool.is("MaxPool") && !pool.has_output(1);
      }
      if (!gains) continue;
      for (const lamina::Node& pool : pools) {
        // repeat() adds a node like one that exists, and add() one of any operator.
        const lamina::Tensor pooled = graph.repeat(pool, {node.input(0)});
        graph.replace(pool.output(), graph.add({"", node.type(), node.opset(), {pooled}}));
      }
    }
  }
};

LAMINA_PLUGIN("my_layer", "1.0", MyLayer)
