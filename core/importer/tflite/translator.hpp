// TFLite's images are NHWC and ONNX's are NCHW. A layer that needs NCHW gets a transposed twin of
// its input and writes a twin of its output, and layers that can work either way follow their
// inputs. The tensors of the source keep their layout; a Transpose that nothing reads is pruned.
#pragma once

#include <span>
#include <string_view>

#include "core/importer/builder.hpp"

namespace lamina::core::tflite {

enum class Layout { source, nchw };

using Inputs = std::vector<TensorId>;
using Attributes = std::vector<Attribute>;

// Translates one node at a time. "Input i" and "option" refer to the current node.
class Translator {
 public:
  explicit Translator(Graph& graph);
  void add(const Node& source);
  void finish_graph();

  const Node& node() const { return *node_; }
  int input_count() const { return static_cast<int>(node_->inputs.size()); }
  int64_t option(std::string_view name, int64_t fallback = 0) const;
  float real_option(std::string_view name) const;

  // These return the operands as the file declares them. Their ranks can be relied on, but only a
  // constant's extents can: the file has placeholders for open extents, and --shape may change any.
  // An operator that needs extents is left to a rewrite in plugins/composite/tflite.cpp, which sees
  // the real shapes.
  const Tensor& declared(int input) const;
  const Tensor& declared_output(int output = 0) const;
  std::vector<int64_t> constant_input(int input) const;

  bool has_input(int input) const { return optional_input(*node_, input) != no_tensor; }
  // Returns an input in that layout. For NCHW, a tensor of fewer than four axes first gets leading
  // axes, as in broadcasting.
  TensorId input(int input, Layout layout = Layout::source);
  // layout_of() is the layout in which an input is available without a Transpose. shared_layout()
  // is NCHW if that holds for any input, and none has more than four axes.
  Layout layout_of(int input) const;
  Layout shared_layout() const;
  // axis() maps an axis of the source to that layout. all_axes() is a constant that lists the
  // mapped axes in the source's order, or no_tensor for the source's layout.
  int64_t axis(int64_t source_axis, Layout layout) const;
  TensorId all_axes(Layout layout);

  TensorId ints(const std::vector<int64_t>& values) { return out_.ints(inner_name(), values); }
  TensorId scalar(float value) { return out_.scalar(inner_name(), value); }
  TensorId constant(const Array& values) { return out_.constant(inner_name(), values); }

  // Three ways to add a node on the way to the result. The output of unpinned() has no QDQ
  // encoding, that of view() has the encoding of its first input, and that of rounded() has the
  // result's. A type is one of ONNX's, unless it begins with "domain::".
  TensorId unpinned(std::string type, Inputs inputs, Attributes attributes = {});
  TensorId view(std::string type, Inputs inputs, Attributes attributes = {});
  TensorId rounded(std::string type, Inputs inputs, Attributes attributes = {});
  TensorId transposed(TensorId x, std::vector<int64_t> order);

  // Adds the node that produces the result. With only_output, it also adds the fused activation.
  // For an operator of several outputs, `output` is the index of one, or all_outputs.
  static constexpr int only_output = -1, all_outputs = -2;
  void finish(std::string type, Inputs inputs, Attributes attributes = {},
              Layout layout = Layout::source, int output = only_output);
  // Removes the QDQ encoding of the result in NCHW if it equals the input's, from which it then
  // follows.
  void imply_encoding();
  // Gives the node that was added last one more output.
  TensorId add_output();
  // Casts an index result to the declared type.
  void finish_indices(TensorId indices, int output = only_output);
  // Produces the result by rounding input 0 to the result's QDQ encoding.
  void finish_conversion(Layout layout);

  Graph& graph;

 private:
  std::string inner_name() const { return node_->name + "/inner"; }
  void emit(const std::string& name, std::string type, Inputs inputs, Attributes attributes,
            std::vector<TensorId> outputs);
  void convert(const std::string& name, TensorId from, TensorId to, DType dtype);
  TensorId pinned_like(const std::string& name, TensorId model);
  TensorId target(TensorId source, Layout layout);
  void restore_layout(TensorId source, Layout layout);
  Node fused_activation();
  TensorId integer_side(TensorId real, bool is_input);

  Builder out_;
  const Node* node_ = nullptr;
  // These three are indexed by the source's tensors.
  std::vector<Tensor> declared_;
  std::vector<TensorId> twins_;
  std::vector<bool> is_born_nchw_;
};

// A rule translates the TFLite operator `source`. `target` is passed to `write`, so that several
// operators can share one function. It is usually the ONNX operator to write.
struct Rule {
  std::string_view source;
  void (*write)(Translator&, const char* target);
  const char* target = nullptr;
};

std::span<const Rule> image_rules();
std::span<const Rule> arithmetic_rules();
std::span<const Rule> shape_rules();
std::span<const Rule> signal_rules();

}  // namespace lamina::core::tflite
