#pragma once

#include <memory>
#include <vector>

#include "core/graph/graph.hpp"
#include "lamina/abi/node.h"

namespace lamina::core {

// The results point into the arguments, which must outlive them.
lamina_quantization to_abi(const Quantization& quantization);
lamina_tensor to_abi(const Tensor& tensor);
lamina_quantization quantization_of(const Tensor& tensor);

// Copies a constant that a plugin hands over, and checks it.
Tensor constant_from_abi(const lamina_tensor* described);

// A node as plugins see it.
class AbiNode {
 public:
  // It holds copies of all that it points to, so the graph may change, unless it `borrows`.
  AbiNode(const Graph& graph, const Node& node, int revision = 0, bool borrows = false);
  AbiNode(const AbiNode&) = delete;

  const lamina_node& abi() const { return abi_; }
  const Node& node() const { return *node_; }
  // These return null where the operand is absent. With an epilogue, output 0 has its final
  // quantization here, while abi() has the one that the layer rounds to.
  const Tensor* input(int index) const { return operands_[index]; }
  const Tensor* output(int index) const { return operands_[abi_.input_count + index]; }
  const Tensor* table() const { return table_; }
  const Tensor* residual() const { return residual_; }

 private:
  const Tensor* keep(const Graph& graph, TensorId id);
  const lamina_tensor* describe(const Tensor* tensor);
  lamina_attribute describe(const Attribute& attribute, const char**& next_string);
  void describe_epilogue(const Graph& graph);

  std::unique_ptr<const Node> node_copy_;  // Null if it borrows.
  std::vector<Tensor> tensor_copies_;
  const Node* node_;
  std::vector<const Tensor*> operands_;  // Inputs, then outputs.
  const Tensor* table_ = nullptr;
  const Tensor* residual_ = nullptr;

  lamina_node abi_{};
  lamina_epilogue epilogue_{};
  std::vector<lamina_tensor> described_;
  std::vector<const lamina_tensor*> operand_pointers_;
  std::vector<lamina_attribute> attributes_;
  std::vector<const lamina_attribute*> attribute_pointers_;
  std::vector<const char*> strings_;
  std::vector<lamina_quantization> inner_;
};

}  // namespace lamina::core
