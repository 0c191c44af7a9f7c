// The intermediate representation, which the importers make and the graph passes, the quantizer and
// the scheduler read.
//
// A graph is a list of tensors and a list of nodes. A node is one use of an operator. It names its
// operands by TensorId, an index into the list of tensors. Operators and attributes follow ONNX's
// conventions, but the graph attaches no meaning to them: whoever needs to know what a node does
// asks its layer (registry/registry.hpp).
//
// These invariants hold for every graph:
// - Nodes are in an order in which they can run, and at most one node writes each tensor.
// - Axes are in the model's own order. How a tensor lies in memory is the schedule's choice.
// - A constant's bytes are never changed in place.
//
// A graph is a plain value, and copies share their constants. So a graph pass can take a graph and
// return another, and the quantizer can try many variants cheaply. A graph stores no edges:
// links.hpp derives them when they are needed.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/base/array.hpp"
#include "core/graph/preprocessing.hpp"

namespace lamina::core {

using TensorId = int32_t;
inline constexpr TensorId no_tensor = -1;  // An optional operand that is absent.

// What a tensor's integers stand for: real = scale * (q - zero_point).
struct Quantization {
  // Empty if the tensor is not quantized; otherwise one scale, or one for each index of `axis`.
  std::vector<float> scales;
  std::vector<int32_t> zero_points;  // One for each scale, or empty if all are zero.
  int axis = 0;

  static Quantization per_tensor(float scale, int32_t zero_point) {
    return {{scale}, {zero_point}};
  }
  explicit operator bool() const { return !scales.empty(); }
  float scale(int64_t channel = 0) const { return scales[scales.size() == 1 ? 0 : channel]; }
  int32_t zero_point(int64_t channel = 0) const {
    return zero_points.empty() ? 0 : zero_points[zero_points.size() == 1 ? 0 : channel];
  }
  bool operator==(const Quantization& other) const;
};

// The integer type, scales and zero points that an already quantized model gives a tensor, which is
// then said to be pinned. Until the graph is quantized the tensor is f32, and a constant holds the
// real values of those integers.
struct QdqEncoding {
  DType dtype = DType::u8;
  Quantization quantization;
  bool operator==(const QdqEncoding&) const = default;
};

// Marks a tensor whose extent on `axis` depends on the data, such as a list of detections. The
// tensor's shape is then an upper bound, and each run finds the real extent.
struct Bound {
  int axis = 0;
  TensorId source = no_tensor;  // An output of the layer that finds the real extent.
};

struct Tensor {
  std::string name;
  DType dtype = DType::unknown;  // While it is unknown, so is the shape.
  Dims shape;                    // Only a model's input may have -1, for an open dimension.
  Quantization quantization;
  Blob data;  // A constant's values, dense and row-major.
  std::optional<QdqEncoding> encoding;
  std::optional<Bound> bound;
  // Set where cross-layer equalization rescaled the channels. The source model's value is then
  // (real - equalization.zero_point(channel)) * equalization.scale(channel). Kernels never see
  // this; traces and comparisons use it to undo the rescaling.
  Quantization equalization;
  // Only in an excerpt of an artifact: what plugins are shown in place of `name`, and of a
  // constant's `quantization` per channel. Both lie in the file, so that they take no RAM.
  const char* stored_name = nullptr;
  lamina_quantization stored_quantization{};

  bool is_known() const { return dtype != DType::unknown; }
  bool is_constant() const { return static_cast<bool>(data); }
  int64_t bytes() const { return byte_count(dtype, shape); }
  Array values() const { return {dtype, shape, data}; }
};

struct Attribute {
  using Ints = std::vector<int64_t>;  // A single value is a list of one.
  using Floats = std::vector<float>;
  using Strings = std::vector<std::string>;

  std::string name;
  std::variant<Ints, Floats, Strings, Array> value;
};

// Identifies the kernel that runs a node. Once a binding names a plugin, no other plugin is asked.
struct Binding {
  std::string plugin;
  int revision = 0;  // 0 stands for the plugin's first kernel of the node's precision.
  bool exact = false;
};

// The work of later layers that is fused into a node and applied to its output 0: a clamp, a table,
// a residual add and another clamp, in that order. The node's output tensor holds the final result.
// See lamina_epilogue.
struct Epilogue {
  static constexpr float unbounded = std::numeric_limits<float>::infinity();

  // The quantization of the layer's result before the epilogue. Empty in f32.
  Quantization rounded;
  float low = -unbounded, high = unbounded;
  TensorId table = no_tensor;  // uint8[256], with the quantization of its entries.
  TensorId residual = no_tensor;
  float sum_low = -unbounded, sum_high = unbounded;
};

struct Node {
  std::string name;
  std::string domain;  // Empty for ONNX's own operators.
  std::string type;
  int opset = 1;
  std::vector<TensorId> inputs, outputs;
  std::vector<Attribute> attributes;

  Precision precision = Precision::f32;
  Binding binding;
  std::optional<Epilogue> epilogue;
  std::vector<Quantization> inner;    // For values inside the layer: see lamina_node.
  std::vector<std::string> fused;     // The names of the model's layers that this one absorbed.
  const char* stored_name = nullptr;  // As in Tensor.

  const char* c_name() const { return stored_name != nullptr ? stored_name : name.c_str(); }
  // Returns the inputs that are present, and the epilogue's operands.
  std::vector<TensorId> reads() const;
  const Attribute* find_attribute(std::string_view wanted) const;
  // Returns the operator's full name, as in "com.acme::Warp".
  std::string op() const { return domain.empty() ? type : domain + "::" + type; }
  // Names the node for messages, as in: node "warp" (com.acme::Warp, opset 1)
  std::string describe() const;
};

// A model's input or output keeps its name, even when a graph pass replaces its tensor.
struct Input {
  std::string name;
  TensorId tensor = no_tensor;
  std::vector<std::string> dim_names;  // The names of open dimensions, for messages. May be empty.
  Preprocessing preprocessing;
};
struct Output {
  std::string name;
  TensorId tensor = no_tensor;  // It may be an input, a constant, or another output too.
};

// A value that one run leaves for the next. It lives in the context, and applications see it
// neither as an input nor as an output. See state.hpp.
struct StatePair {
  std::string name;
  TensorId input = no_tensor;   // What the last run left. No node writes it.
  TensorId output = no_tensor;  // What this run leaves, with the same type and shape.
};

struct Graph {
  std::vector<Tensor> tensors;
  std::vector<Node> nodes;  // Each node comes after the nodes whose outputs it reads.
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<StatePair> states;

  Tensor& operator[](TensorId id) { return tensors[id]; }
  const Tensor& operator[](TensorId id) const { return tensors[id]; }

  // The tensors that enter a run and that leave it: the application's, then those of the states. A
  // program counts its inputs and outputs in this order.
  std::vector<TensorId> all_inputs() const;
  std::vector<TensorId> all_outputs() const;
  // One element of those lists, or no_tensor if there is none.
  TensorId input_at(int64_t index) const;
  TensorId output_at(int64_t index) const;

  // Both functions may reallocate `tensors`, so hold ids across them and not references.
  TensorId add(Tensor tensor);
  TensorId add_constant(std::string name, const Array& values, Quantization quantization = {});
};

}  // namespace lamina::core
