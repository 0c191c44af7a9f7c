#pragma once

#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/abi/node.h"
#include "lamina/refusal.hpp"

namespace lamina {

// The operator that a layer implements.
struct Id {
  const char* domain;
  const char* type;
  int first_opset = 1;
  int last_opset = 0;  // 0: no limit
};

// An operand of a node, or an absent one. Like Node, it is a handle that a layer may keep.
class Tensor {
 public:
  Tensor(const lamina_tensor* tensor = nullptr) : tensor_(tensor) {}

  explicit operator bool() const { return tensor_ != nullptr; }
  bool operator==(const Tensor&) const = default;
  const lamina_tensor* abi() const { return tensor_; }

  const char* name() const { return tensor_->name; }
  DType dtype() const { return DType{tensor_->dtype}; }
  int rank() const { return shape().size(); }
  Dims shape() const {
    require(tensor_->shape.rank >= 0, "an output's shape is not known before the shape hook");
    return tensor_->shape;
  }
  int64_t count() const { return shape().product(); }
  // Checks an axis, and counts a negative one from the end.
  int axis(int64_t axis) const {
    require(axis >= -rank() && axis < rank(), "axis ", axis, " is not one of \"", name(), "\" ",
            shape());
    return static_cast<int>(axis < 0 ? axis + rank() : axis);
  }
  int64_t dim(int64_t index) const { return tensor_->shape.dims[axis(index)]; }

  bool is_quantized() const { return tensor_->quantization.count > 0; }
  float scale(int64_t channel = 0) const {
    const lamina_quantization& q = tensor_->quantization;
    require(is_quantized(), "\"", name(), "\" has no scale");
    return q.scales[q.count == 1 ? 0 : channel];
  }
  int32_t zero_point(int64_t channel = 0) const {
    const lamina_quantization& q = tensor_->quantization;
    return q.zero_points == nullptr ? 0 : q.zero_points[q.count == 1 ? 0 : channel];
  }

  bool is_constant() const { return tensor_ != nullptr && tensor_->data != nullptr; }
  // A constant's values as they are stored.
  template <class T>
  std::span<const T> values() const {
    require(is_constant(), "\"", name(), "\" must be a constant; if it is an input of the model, ",
            "give it a value with --bind ", name(), "=FILE");
    require(dtype() == dtype_of<T>(), "\"", name(), "\" is ", dtype(), ", not ", dtype_of<T>());
    return {static_cast<const T*>(tensor_->data), static_cast<size_t>(count())};
  }
  // These return a constant's values, converted from whichever type they are stored in.
  std::vector<int64_t> ints() const { return converted<int64_t>(); }
  std::vector<float> floats() const { return converted<float>(); }

 private:
  template <class To>
  std::vector<To> converted() const {
    std::vector<To> result;
    visit_dtype(dtype(), [&]<class From>(From) {
      const std::span<const From> stored = values<From>();
      result.resize(stored.size());
      for (size_t i = 0; i < stored.size(); ++i) result[i] = static_cast<To>(stored[i]);
    });
    return result;
  }

  const lamina_tensor* tensor_;
};

// A handle to a node of the graph. It stays valid for as long as the layer that was made from it.
class Node {
 public:
  Node(const lamina_node* node = nullptr) : node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Node&) const = default;
  const lamina_node* abi() const { return node_; }

  const char* name() const { return node_->name; }
  const char* domain() const { return node_->domain; }
  const char* type() const { return node_->type; }
  bool is(std::string_view type, std::string_view domain = "") const {
    return node_ != nullptr && type == node_->type && domain == node_->domain;
  }
  int opset() const { return node_->opset; }
  Precision precision() const { return Precision{node_->precision}; }
  bool is_quantized() const { return precision() != Precision::f32; }
  int revision() const { return node_->revision; }
  const lamina_epilogue* epilogue() const { return node_->epilogue; }

  int input_count() const { return node_->input_count; }
  int output_count() const { return node_->output_count; }
  bool has_input(int index) const { return static_cast<bool>(optional_input(index)); }
  bool has_output(int index) const {
    return index < node_->output_count && node_->outputs[index] != nullptr;
  }
  Tensor optional_input(int index) const {
    return index < node_->input_count ? node_->inputs[index] : nullptr;
  }
  Tensor input(int index) const {
    require(has_input(index), "input ", index, " is missing");
    return node_->inputs[index];
  }
  Tensor output(int index = 0) const {
    require(has_output(index), "output ", index, " is missing");
    return node_->outputs[index];
  }
  const lamina_quantization& inner(int index) const {
    require(index < node_->inner_count, "inner tensor ", index, " was not calibrated");
    return node_->inner[index];
  }

  bool has_attribute(const char* name) const { return find(name) != nullptr; }
  // T is a number, bool, std::string, Tensor, Dims, or a std::vector of numbers or strings.
  template <class T>
  T attribute(const char* name) const {
    const lamina_attribute* found = find(name);
    require(found != nullptr, "attribute \"", name, "\" is missing");
    if constexpr (std::is_same_v<T, Tensor>) {
      require(found->kind == LAMINA_ATTRIBUTE_TENSOR, "attribute \"", name, "\" must be a tensor");
      return found->tensor;
    } else if constexpr (std::is_same_v<T, Dims> || requires(T list) { list.emplace_back(); }) {
      T list;
      using Element = std::remove_reference_t<decltype(list[0])>;
      for (int64_t i = 0; i < found->count; ++i) list.push_back(element<Element>(*found, i));
      return list;
    } else {
      require(found->count == 1, "attribute \"", name, "\" must be one value, not ", found->count);
      return element<T>(*found, 0);
    }
  }
  template <class T>
  T attribute(const char* name, T fallback) const {
    return has_attribute(name) ? attribute<T>(name) : fallback;
  }
  std::string attribute(const char* name, const char* fallback) const {
    return attribute<std::string>(name, fallback);
  }

 private:
  const lamina_attribute* find(const char* name) const {
    for (int i = 0; i < node_->attribute_count; ++i) {
      if (std::strcmp(node_->attributes[i]->name, name) == 0) return node_->attributes[i];
    }
    return nullptr;
  }

  template <class T>
  static T element(const lamina_attribute& attribute, int64_t index) {
    if constexpr (std::is_same_v<T, std::string>) {
      if (attribute.kind == LAMINA_ATTRIBUTE_STRINGS) return attribute.strings[index];
      refuse("attribute \"", attribute.name, "\" must be text");
    } else {
      // Formats without a schema write the float 1.0 as 1.
      if (attribute.kind == LAMINA_ATTRIBUTE_INTS) return static_cast<T>(attribute.ints[index]);
      if constexpr (std::is_floating_point_v<T>) {
        if (attribute.kind == LAMINA_ATTRIBUTE_FLOATS) return attribute.floats[index];
      }
      refuse("attribute \"", attribute.name, "\" must be ",
             std::is_floating_point_v<T> ? "a number" : "an integer");
    }
  }

  const lamina_node* node_;
};

// The shape that two shapes broadcast to, by NumPy's rules.
inline Dims broadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (int axis = 0; axis < shorter.size(); ++axis) {
    int64_t& extent = result[result.size() - shorter.size() + axis];
    if (extent == 1) extent = shorter[axis];
    require(shorter[axis] == extent || shorter[axis] == 1, "shapes ", a, " and ", b,
            " do not broadcast");
  }
  return result;
}

}  // namespace lamina
