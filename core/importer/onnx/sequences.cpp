// PyTorch writes split() and unbind() as a sequence whose members are then picked out, and a Python
// list that a loop appends to as a sequence that is then concatenated.
#include "core/graph/links.hpp"
#include "core/importer/builder.hpp"
#include "core/importer/import.hpp"
#include "core/importer/onnx/onnx.hpp"

namespace lamina::core::onnx {
namespace {

bool bypass_split(Node& node, const Graph& graph, const Links& links) {
  const bool picks = node.op() == "SequenceAt" && optional_input(node, 1) != no_tensor;
  const TensorId sequence = optional_input(node, 0);
  if ((!picks && node.op() != "SequenceLength") || sequence == no_tensor ||
      links.producer[sequence] == no_node) {
    return false;
  }
  const Node& split = graph.nodes[links.producer[sequence]];
  if (split.op() != "SplitToSequence") return false;
  node = {node.name,
          "lamina",
          "SplitPart",
          1,
          {optional_input(split, 0), optional_input(split, 1), picks ? node.inputs[1] : no_tensor},
          node.outputs,
          split.attributes};
  return true;
}

std::optional<ListUse> list_use_of(const Node& node, bool reads_list) {
  const std::string op = node.op();
  if (op == "SequenceEmpty" || op == "SequenceConstruct") return ListUse::join;
  if (!reads_list) return std::nullopt;
  if (op == "Identity") return ListUse::join;
  if (op == "SequenceInsert") {
    return optional_input(node, 2) == no_tensor ? ListUse::join : ListUse::insert;
  }
  if (op == "SequenceErase") return ListUse::erase;
  if (op == "SequenceAt" || op == "SequenceLength" || op == "ConcatFromSequence") {
    return ListUse::read;
  }
  return std::nullopt;
}

}  // namespace

Graph translate_sequences(Graph graph) {
  const Links links(graph);
  std::vector<bool> is_list(graph.tensors.size());
  for (Node& node : graph.nodes) {
    if (bypass_split(node, graph, links)) continue;
    const auto reads_list = [&](size_t input) {
      return optional_input(node, input) != no_tensor && is_list[node.inputs[input]];
    };
    const std::optional<ListUse> use = list_use_of(node, reads_list(0));
    if (use)
      node.attributes.push_back(int_attribute(std::string(list_attribute), static_cast<int>(*use)));
    const bool is_head = node.find_attribute(loop_head_attribute) != nullptr;
    const bool is_tail = node.find_attribute(loop_tail_attribute) != nullptr;
    const bool is_choice = node.find_attribute(choice_attribute) != nullptr;
    const size_t carried =
        is_tail ? graph.nodes[links.producer[node.inputs[0]]].outputs.size() - 2 : 0;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == no_tensor) continue;
      is_list[node.outputs[i]] = is_head     ? reads_list(i)
                                 : is_tail   ? i >= carried || reads_list(i + 2)
                                 : is_choice ? reads_list(i + 1)
                                             : use && use != ListUse::read;
    }
  }
  return graph;
}

}  // namespace lamina::core::onnx
