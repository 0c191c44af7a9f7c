// ONNX Runtime's quantize_dynamic() stores weights as integers, and finds the scales of activations
// anew in each run. Lamina's scales are static, so such a model becomes the float one that it
// stands for, which can then be calibrated like any other.
#include <algorithm>
#include <utility>

#include "core/graph/links.hpp"
#include "core/importer/builder.hpp"
#include "core/importer/onnx/onnx.hpp"
#include "core/importer/onnx/quantized_constants.hpp"

namespace lamina::core::onnx {
namespace {

class Restorer {
 public:
  explicit Restorer(Graph& graph) : links_(graph), out_(graph) {
    nodes_ = std::exchange(graph.nodes, {});
  }

  void run() {
    for (const Node& node : nodes_) {
      out_.hand_on(node.name);
      if (!restore_product(node) && !restore_fused_product(node) && !restore_lstm(node) &&
          !merge_cast(node)) {
        out_.add(node);
      }
    }
  }

 private:
  // Returns the node that produces that input of `reader` if it has the operator `op`, and
  // otherwise null.
  const Node* maker(const Node* reader, size_t input, std::string_view op) const {
    const TensorId id = reader == nullptr ? no_tensor : optional_input(*reader, input);
    if (id == no_tensor || links_.producer[id] == no_node) return nullptr;
    const Node& node = nodes_[links_.producer[id]];
    return node.op() == op ? &node : nullptr;
  }

  TensorId reshaped(const std::string& name, TensorId list, const std::vector<int64_t>& shape) {
    return out_.emit(name, "Reshape", {list, out_.ints(name + "/shape", shape)});
  }

  TensorId centred(const std::string& name, TensorId integers, TensorId zero_point) {
    const auto real = [&](TensorId id) {
      return out_.emit(name, "Cast", {id}, {int_attribute("to", LAMINA_F32)});
    };
    if (zero_point == no_tensor) return real(integers);
    return out_.emit(name, "Sub", {real(integers), real(zero_point)});
  }

  // Replaces Cast(MatMulInteger(quantized x, w)) * (x's scale * w's scale), or the same pattern
  // with ConvInteger.
  bool restore_product(const Node& node) {
    if (node.op() != "Mul" || node.outputs.size() != 1) return false;
    const Node *cast = maker(&node, 0, "Cast"), *scales = maker(&node, 1, "Mul");
    const Node* conv = maker(cast, 0, "ConvInteger");
    const Node* product = conv != nullptr ? conv : maker(cast, 0, "MatMulInteger");
    const Node* left = maker(product, 0, "DynamicQuantizeLinear");
    if (!undoes(left, product, scales, 0)) return false;

    const std::string name = product->name + "/real";
    const Node* right = maker(product, 1, "DynamicQuantizeLinear");
    if (right != nullptr) {
      if (!undoes(right, product, scales, 1)) return false;
      out_.emit(node.name, conv != nullptr ? "Conv" : "MatMul", {left->inputs[0], right->inputs[0]},
                product->attributes, node.outputs[0]);
      return true;
    }
    TensorId zero_point = optional_input(*product, 3);
    const TensorId weights = optional_input(*product, 1);
    if (weights == no_tensor || !out_.graph[weights].is_constant()) return false;
    if (conv != nullptr && zero_point != no_tensor) {
      std::vector<int64_t> per_filter(std::max(out_.graph[weights].shape.size(), 1), 1);
      per_filter[0] = -1;
      zero_point = reshaped(name, zero_point, per_filter);
    }
    const TensorId real = centred(name + "/weights", weights, zero_point);
    out_.hand_on(product->name);
    const TensorId sums = out_.emit(product->name, conv != nullptr ? "Conv" : "MatMul",
                                    {left->inputs[0], real}, product->attributes);
    out_.hand_on(node.name);
    out_.emit(node.name, "Mul", {sums, scales->inputs[1]}, {}, node.outputs[0]);
    return true;
  }

  // ONNX Runtime's optimiser makes one node of that pattern, with or without the quantization of
  // its first operand.
  bool restore_fused_product(const Node& node) {
    const bool quantizes = node.op() == "com.microsoft::DynamicQuantizeMatMul";
    if ((!quantizes && node.op() != "com.microsoft::MatMulIntegerToFloat") ||
        node.outputs.size() != 1) {
      return false;
    }
    const std::string name = node.name + "/real";
    const auto real = [&](size_t integers, size_t scale, size_t zero_point) {
      const Node* quantize = maker(&node, integers, "DynamicQuantizeLinear");
      const std::vector<TensorId> given{optional_input(node, integers), optional_input(node, scale),
                                        optional_input(node, zero_point)};
      if (quantize != nullptr && quantize->outputs == given) return optional_input(*quantize, 0);
      return out_.emit(name, "Mul", {centred(name, given[0], given[2]), given[1]});
    };
    const TensorId a = quantizes ? optional_input(node, 0) : real(0, 2, 4);
    const TensorId b = quantizes ? real(1, 2, 3) : real(1, 3, 5);
    const TensorId bias = optional_input(node, quantizes ? 4 : 6);
    const TensorId sums =
        out_.emit(node.name, "MatMul", {a, b}, {}, bias == no_tensor ? node.outputs[0] : no_tensor);
    if (bias != no_tensor) out_.emit(node.name + "/bias", "Add", {sums, bias}, {}, node.outputs[0]);
    return true;
  }

  // Integer sums that are cast to floats may as well be computed in floats, which is far faster.
  bool merge_cast(const Node& cast) {
    const Node* conv = maker(&cast, 0, "ConvInteger");
    const Node* product = conv != nullptr ? conv : maker(&cast, 0, "MatMulInteger");
    if (product == nullptr || !casts_to(cast, DType::f32)) return false;
    Node merged = *product;
    merged.name = cast.name;
    merged.outputs = cast.outputs;
    merged.attributes.push_back(int_attribute("lamina.as_float", 1));
    out_.add(std::move(merged));
    return true;
  }

  // Whether the operand's own zero point is subtracted, and its own scale multiplied back.
  static bool undoes(const Node* quantize, const Node* product, const Node* scales,
                     size_t operand) {
    return quantize != nullptr && scales != nullptr && scales->inputs.size() == 2 &&
           quantize->inputs.size() == 1 && quantize->outputs.size() == 3 &&
           quantize->outputs[0] == product->inputs[operand] &&
           quantize->outputs[1] == scales->inputs[operand] &&
           quantize->outputs[2] == optional_input(*product, 2 + operand);
  }

  // DynamicQuantizeLSTM stores its weights transposed, and inputs 8 to 11 are their scales and zero
  // points.
  bool restore_lstm(Node node) {
    if (node.op() != "com.microsoft::DynamicQuantizeLSTM" || node.inputs.size() != 12) return false;
    const std::string name = node.name + "/weights";
    for (const size_t weights : {1, 2}) {
      const auto per_gate = [&](size_t input) {
        return reshaped(name, node.inputs[input], {0, 1, -1});
      };
      const TensorId steps = centred(name, node.inputs[weights], per_gate(7 + 2 * weights));
      node.inputs[weights] =
          out_.emit(name, "Transpose", {out_.emit(name, "Mul", {steps, per_gate(6 + 2 * weights)})},
                    {ints_attribute("perm", {0, 2, 1})});
    }
    node.inputs.resize(8);
    out_.add({node.name, "", "LSTM", Builder::opset, node.inputs, node.outputs, node.attributes});
    return true;
  }

  Links links_;
  Builder out_;
  std::vector<Node> nodes_;
};

}  // namespace

Graph restore_dynamically_quantized(Graph graph) {
  const auto is_dynamic = [](const Node& node) {
    return node.type.starts_with("DynamicQuantize") ||
           node.type.find("Integer") != std::string::npos;
  };
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), is_dynamic)) return graph;
  Restorer(graph).run();
  return prune(std::move(graph));
}

}  // namespace lamina::core::onnx
