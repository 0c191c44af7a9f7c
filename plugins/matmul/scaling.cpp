// Attention multiplies its queries and keys, or their product, by a constant. As a layer of its own
// that would be a pass over memory and one more rounding. In the product it costs nothing.
#include <cmath>

#include "lamina/plugin.hpp"

namespace lamina::matmul {
namespace {

// A tensor times a factor.
struct Scaled {
  Tensor tensor;
  double factor = 1;
};

// Returns the variable operand of a Mul or a Div by one constant. Any other node gives no tensor.
Scaled scaling_by(const Node& node) {
  const bool divides = node.is("Div");
  if (!divides && !node.is("Mul")) return {};
  for (int side = 0; side < (divides ? 1 : 2) && node.input_count() == 2; ++side) {
    const Tensor x = node.input(side), constant = node.input(1 - side);
    if (x.is_constant() || x.dtype() != DType::f32 || !constant.is_constant() ||
        constant.count() != 1 || constant.rank() > x.rank()) {
      continue;
    }
    const double value = constant.floats()[0];
    return {x, divides ? 1 / value : value};
  }
  return {};
}

// Returns the factor of a product of two activations, or 0 if the node is none.
double alpha_of(const Node& node) {
  if ((!node.is("MatMul") && !node.is("ScaledMatMul", "lamina")) || node.has_input(2) ||
      node.input(0).is_constant() || node.input(1).is_constant()) {
    return 0;
  }
  return node.is("MatMul") ? 1 : node.attribute("alpha", 1.0F);
}

bool replace_with_product(Editor& graph, const Tensor& a, const Tensor& b, double factor) {
  // Far from 1, the factor may be what keeps the model's values within the range of f32.
  if (!(std::abs(factor) > 0x1p-20 && std::abs(factor) < 0x1p20)) return false;
  const auto alpha = static_cast<float>(factor);
  return graph.replace(0, graph.add({"lamina", "ScaledMatMul", 1, {a, b}, {{"alpha", alpha}}}));
}

struct ScaledOperands {
  static constexpr Id anchor{"", "MatMul"};
  static constexpr const char* name = "scale a product in place of its operands";
  static constexpr const char* examples[] = {
      "Mul(f32[2,7,9], f32[] = {0.3}), Div(f32[2,9,5], f32[1] = {-4})"};

  static bool apply(const Node& product, Editor& graph) {
    if (alpha_of(product) == 0) return false;
    Scaled operands[2];
    for (int i = 0; i < 2; ++i) {
      const Tensor given = product.input(i);
      if (!graph.is_shared(given)) operands[i] = scaling_by(graph.producer(given));
      if (!operands[i].tensor) operands[i] = {given};
    }
    const auto& [a, b] = operands;
    return (a.factor != 1 || b.factor != 1) &&
           replace_with_product(graph, a.tensor, b.tensor, a.factor * b.factor);
  }
};

template <bool divides>
struct ScaledResult {
  static constexpr Id anchor{"", divides ? "Div" : "Mul"};
  static constexpr const char* name =
      divides ? "divide within a product" : "scale within a product";
  static constexpr const char* examples[] = {"MatMul(f32[2,7,9], f32[2,9,5]), f32[] = {8}"};

  static bool apply(const Node& scaling, Editor& graph) {
    const Scaled result = scaling_by(scaling);
    if (!result.tensor || graph.is_shared(result.tensor)) return false;
    const Node product = graph.producer(result.tensor);
    const double alpha = alpha_of(product);
    return alpha != 0 &&
           replace_with_product(graph, product.input(0), product.input(1), alpha * result.factor);
  }
};

}  // namespace

LAMINA_REGISTER(ScaledOperands, ScaledResult<false>, ScaledResult<true>)

}  // namespace lamina::matmul
