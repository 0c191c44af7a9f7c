// A graph pass that runs before quantization, looks at consumers, and replaces several outputs.
//
// Inception blocks, YOLO's C3 blocks and the heads of detectors apply several convolutions of one
// geometry to the same tensor. This pass joins their filters into one convolution, and splits its
// result. The input is then read once, and narrow convolutions fill the matrix unit together. The
// price is that the results share one scale, so look at the verdict of `lamina compile`.
#include <algorithm>
#include <string>
#include <vector>

#include "lamina/plugin.hpp"

namespace {

using namespace lamina;

constexpr int opset = 19;

// Weights that the model shares, or has rounded itself, are left as they are.
bool can_merge(const Node& node, const GraphEditor& graph) {
  return node.is("Conv") && node.attribute<int64_t>("group", 1) == 1 &&
         node.input(1).is_constant() && !graph.is_shared(node.input(1)) &&
         (!node.has_input(2) || node.input(2).is_constant());
}

bool have_one_geometry(const Node& a, const Node& b) {
  const int axes = a.input(0).rank() - 2;
  const auto agree = [&](const char* name, const std::vector<int64_t>& usual) {
    return a.attribute(name, usual) == b.attribute(name, usual);
  };
  const std::vector<int64_t> ones(axes, 1), zeros(2 * axes, 0);
  return a.input(0) == b.input(0) && a.input(1).shape().slice(1) == b.input(1).shape().slice(1) &&
         agree("strides", ones) && agree("dilations", ones) && agree("pads", zeros) &&
         a.attribute("auto_pad", "NOTSET") == b.attribute("auto_pad", "NOTSET");
}

// Returns the activation that follows each convolution, if all have the same one and nothing else
// reads their results. It moves before the split, where it can still be fused into the convolution.
std::vector<Node> common_activations(const std::vector<Node>& convs, const GraphEditor& graph) {
  std::vector<Node> found;
  for (const Node& conv : convs) {
    const std::vector<Node> next = graph.consumers(conv.output());
    if (next.size() != 1 || graph.is_shared(conv.output())) return {};
    const Node& node = found.emplace_back(next[0]);
    const bool is_activation =
        node.is("Relu") || node.is("LeakyRelu") || node.is("Swish") || node.is("HardSwish");
    const auto alpha = [](const Node& of) { return of.attribute("alpha", std::vector<float>()); };
    if (!is_activation || !node.is(found[0].type()) || alpha(node) != alpha(found[0])) return {};
  }
  return found;
}

void merge(const std::vector<Node>& convs, GraphEditor& graph) {
  std::vector<Tensor> weights, biases;
  std::vector<int64_t> widths;
  for (const Node& conv : convs) {
    const int64_t width = widths.emplace_back(conv.input(1).dim(0));
    weights.push_back(conv.input(1));
    biases.push_back(conv.has_input(2) ? conv.input(2)
                                       : graph.constant({width}, std::vector<float>(width)));
  }
  // A node that reads only constants is computed at once.
  const auto joined = [&](const std::vector<Tensor>& parts) {
    return graph.add({"", "Concat", opset, parts, {{"axis", 0}}});
  };
  Tensor all = graph.repeat(convs[0], {convs[0].input(0), joined(weights), joined(biases)});
  const std::vector<Node> activations = common_activations(convs, graph);
  if (!activations.empty()) all = graph.repeat(activations[0], {all});

  const int count = static_cast<int>(convs.size());
  const std::vector<Tensor> parts = graph.add_with_outputs(
      {"", "Split", opset, {all, graph.constant({count}, widths)}, {{"axis", 1}}, count});
  for (int i = 0; i < count; ++i) {
    graph.replace((activations.empty() ? convs : activations)[i].output(), parts[i]);
  }
}

struct MergeConvolutions {
  static constexpr const char* name = "merge-convolutions";
  static constexpr const char* summary = "Joins convolutions that read the same tensor";
  static constexpr GraphStage stage = GraphStage::before_quantization;
  static constexpr const char* examples[] = {
      "Conv(f32[1,4,6,6], const f32[3,4,1,1], const f32[3]), Conv($0, const f32[5,4,1,1])",
      "Relu(Conv(f32[1,4,6,6], const f32[3,4,3,3])), Relu(Conv($0, const f32[5,4,3,3]))",
      // It must merge neither the activations of the first example below, nor anything of the
      // second.
      "Relu(Conv(f32[1,4,6,6], const f32[3,4,3,3])), LeakyRelu(Conv($0, const f32[5,4,3,3]))",
      "Conv(f32[1,2,6,6], const f32[3,2,3,3]; pads=[1,1,1,1]), Conv($0, const f32[5,2,3,3])",
  };

  static void apply(GraphEditor& graph) {
    for (const Node node : graph.nodes()) {
      if (!can_merge(node, graph)) continue;
      std::vector<Node> siblings = graph.consumers(node.input(0));
      std::erase_if(siblings, [&](const Node& other) {
        return !can_merge(other, graph) || !have_one_geometry(node, other);
      });
      if (siblings.size() > 1) merge(siblings, graph);
    }
  }
};

}  // namespace

LAMINA_PLUGIN("graph_passes", "1.0", MergeConvolutions)
