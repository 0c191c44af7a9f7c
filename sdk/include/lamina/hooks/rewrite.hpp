#pragma once

#include <string>
#include <utility>
#include <vector>

#include "lamina/abi/rewrite.h"
#include "lamina/hooks/quantization.hpp"
#include "lamina/node.hpp"

namespace lamina {

// An attribute of a node that a rewrite adds: {"axis", 1}, {"alpha", 0.5F}, {"mode", "edge"}.
class Attribute {
 public:
  Attribute(const char* name, std::vector<int64_t> values)
      : name_(name), kind_(LAMINA_ATTRIBUTE_INTS), ints_(std::move(values)) {}
  Attribute(const char* name, std::vector<float> values)
      : name_(name), kind_(LAMINA_ATTRIBUTE_FLOATS), floats_(std::move(values)) {}
  Attribute(const char* name, const Dims& values)
      : Attribute(name, std::vector<int64_t>(values.begin(), values.end())) {}
  template <class Integer>
  requires std::is_integral_v<Integer> Attribute(const char* name, Integer value)
      : Attribute(name, std::vector<int64_t>{static_cast<int64_t>(value)}) {}
  Attribute(const char* name, float value) : Attribute(name, std::vector<float>{value}) {}
  Attribute(const char* name, std::string value)
      : name_(name), kind_(LAMINA_ATTRIBUTE_STRINGS), string_(std::move(value)) {}

  // The result points into this object, and is valid until that is moved or destroyed.
  lamina_attribute abi() const {
    string_pointer_ = string_.c_str();
    const size_t count = kind_ == LAMINA_ATTRIBUTE_STRINGS ? 1 : ints_.size() + floats_.size();
    return {sizeof(lamina_attribute),
            kind_,
            name_,
            static_cast<int64_t>(count),
            ints_.data(),
            floats_.data(),
            &string_pointer_,
            nullptr};
  }

 private:
  const char* name_;
  lamina_attribute_kind kind_;
  std::vector<int64_t> ints_;
  std::vector<float> floats_;
  std::string string_;
  mutable const char* string_pointer_ = nullptr;
};

// How an output of a node that is added after quantization is stored: like another tensor, as
// {DType::u8, scale, zero_point}, or without a scale, as in {DType::f32}.
struct StoredAs {
  StoredAs(const Tensor& like)
      : StoredAs(like.dtype(), like.is_quantized() ? like.scale() : 0, like.zero_point()) {}
  StoredAs(DType type, float step = 0, int32_t zero = 0)
      : dtype(type), scale(step), zero_point(zero) {}

  DType dtype;
  float scale;
  int32_t zero_point;
};

// A node to add. An empty Tensor stands for an absent input.
struct NewNode {
  const char* domain;
  const char* type;
  int opset;
  std::vector<Tensor> inputs;
  std::vector<Attribute> attributes = {};
  int output_count = 1;
  // The new node also gets this node's attributes, except those that `attributes` names.
  Node inherits = {};
  // After quantization, an output that is not listed is stored like the first quantized input.
  std::vector<StoredAs> outputs = {};
};

// The means by which a rewrite reads and edits the graph. See abi/rewrite.h.
//
// A rewrite is a struct with `static constexpr Id anchor`, `static constexpr const char* name` and
// `static bool apply(const Node& anchor, Editor& graph)`. If apply() returns false, its edits are
// undone.
class Editor {
 public:
  explicit Editor(const lamina_editor& editor) : editor_(editor) {}

  // Returns the node that writes the tensor. For a constant or an input of the model it returns an
  // empty Node, on which is() may be called and is false.
  Node producer(const Tensor& tensor) const {
    return editor_.producer(editor_.context, tensor.abi());
  }
  bool is_shared(const Tensor& tensor) const {
    return editor_.is_shared(editor_.context, tensor.abi());
  }
  // The axis whose extent the data decide, or -1, and an output of the layer that finds it.
  struct Bound {
    int32_t axis = -1;
    Tensor source;
  };
  Bound bound_of(const Tensor& tensor) const {
    Bound bound;
    bound.source = editor_.bound_source(editor_.context, tensor.abi(), &bound.axis);
    return bound;
  }

  template <class T>
  Tensor constant(const Dims& shape, const std::vector<T>& values,
                  const lamina_quantization& quantization = {}) {
    lamina_tensor described = constant_of(shape, values);
    described.quantization = quantization;
    const lamina_tensor* added = nullptr;
    check(editor_.add_constant(editor_.context, &described, &added, &error_));
    return added;
  }
  Tensor constant(const Dims& values) {
    return constant({values.size()}, std::vector<int64_t>(values.begin(), values.end()));
  }

  Tensor add(const NewNode& node) { return add_with_outputs(node).at(0); }
  std::vector<Tensor> add_with_outputs(const NewNode& node) {
    std::vector<lamina_attribute> own;
    for (const Attribute& attribute : node.attributes) own.push_back(attribute.abi());
    std::vector<const lamina_attribute*> attributes;
    for (const lamina_attribute& attribute : own) attributes.push_back(&attribute);
    if (node.inherits) inherit(*node.inherits.abi(), attributes);

    lamina_node described{};
    described.domain = node.domain;
    described.type = node.type;
    described.opset = node.opset;
    described.attribute_count = static_cast<int32_t>(attributes.size());
    described.attributes = attributes.data();
    described.output_count = node.output_count;
    return add_described(described, node.inputs, node.outputs);
  }

  // Returns true, so that a rewrite can end with it.
  bool replace(int output, const Tensor& replacement) {
    check(editor_.replace_output(editor_.context, output, replacement.abi(), &error_));
    return true;
  }

 protected:
  std::vector<Tensor> add_described(lamina_node node, const std::vector<Tensor>& inputs,
                                    const std::vector<StoredAs>& stored) {
    std::vector<const lamina_tensor*> operands;
    for (const Tensor& input : inputs) operands.push_back(input.abi());
    node.size = sizeof node;
    node.input_count = static_cast<int32_t>(operands.size());
    node.inputs = operands.data();

    std::vector<const lamina_tensor*> outputs(static_cast<size_t>(node.output_count));
    require(stored.size() <= outputs.size(), "it describes more outputs than the new node has");
    std::vector<const lamina_tensor*> wanted = outputs;
    std::vector<lamina_tensor> described(stored.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (node.outputs != nullptr) wanted[i] = node.outputs[i];
      if (i >= stored.size()) continue;
      described[i].size = sizeof(lamina_tensor);
      described[i].dtype = static_cast<lamina_dtype>(stored[i].dtype);
      described[i].quantization = {stored[i].scale != 0, 0, &stored[i].scale,
                                   &stored[i].zero_point};
      wanted[i] = &described[i];
    }
    node.outputs = wanted.data();
    check(editor_.add_node(editor_.context, &node, outputs.data(), &error_));
    return {outputs.begin(), outputs.end()};
  }

  static void inherit(const lamina_node& from, std::vector<const lamina_attribute*>& attributes) {
    for (int i = 0; i < from.attribute_count; ++i) {
      bool named = false;
      for (const lamina_attribute* own : attributes) {
        named = named || std::strcmp(own->name, from.attributes[i]->name) == 0;
      }
      if (!named) attributes.push_back(from.attributes[i]);
    }
  }
  void check(lamina_status status) const { require(status == LAMINA_OK, error_.text); }

  const lamina_editor& editor_;
  lamina_error error_{};
};

}  // namespace lamina
