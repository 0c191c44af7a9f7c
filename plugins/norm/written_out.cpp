// Recognises LayerNorm and RMSNorm where an exporter wrote them out. As single layers they keep
// their squares and variances out of 8 bits.
#include <algorithm>
#include <optional>

#include "common/batches.hpp"
#include "lamina/plugin.hpp"
#include "norm/patterns.hpp"

namespace lamina::norm {
namespace {

// Exporters put casts around the parts that must not run in f16. Here those change nothing.
Tensor before_cast(const Tensor& tensor, const Editor& graph) {
  const Node cast = tensor ? graph.producer(tensor) : Node();
  return cast.is("Cast") && cast.input(0).dtype() == tensor.dtype() ? cast.input(0) : tensor;
}

// The axes that a mean keeps as 1, if they are neighbours. One over planes has become a pool.
std::optional<ReducedAxes> axes_of(const Node& mean) {
  if (mean.is("GlobalAveragePool")) return ReducedAxes{2, mean.input(0).rank()};
  if (!mean.is("ReduceMean") || !mean.attribute("keepdims", true)) return std::nullopt;
  std::vector<int64_t> axes =
      mean.has_input(1) ? mean.input(1).ints() : mean.attribute("axes", std::vector<int64_t>{});
  for (int64_t& axis : axes) axis = mean.input(0).axis(axis);
  std::sort(axes.begin(), axes.end());
  if (axes.empty() || axes.back() - axes[0] + 1 != std::ssize(axes)) return std::nullopt;
  return ReducedAxes{static_cast<int>(axes[0]), static_cast<int>(axes.back()) + 1};
}

// x, if the tensor is x - mean(x) over those axes.
Tensor uncentred(const Tensor& tensor, ReducedAxes axes, const Editor& graph) {
  const Node difference = graph.producer(before_cast(tensor, graph));
  if (!difference.is("Sub")) return {};
  const Node mean = graph.producer(difference.input(1));
  const std::optional<ReducedAxes> own = axes_of(mean);
  const bool matches = own && own->first == axes.first && own->last == axes.last &&
                       mean.input(0) == difference.input(0);
  return matches ? difference.input(0) : Tensor();
}

// x, if the tensor is x^2.
Tensor base_of_square(const Tensor& tensor, const Editor& graph) {
  const Node power = made_by("Pow", tensor, graph), product = made_by("Mul", tensor, graph);
  if (power && scalar_of(power.input(1)) == 2.0F) return power.input(0);
  return product && product.input(0) == product.input(1) ? product.input(0) : Tensor();
}

// x, if the tensor is 1 / x.
Tensor divisor_of(const Tensor& tensor, const Editor& graph) {
  if (const Node reciprocal = made_by("Reciprocal", tensor, graph)) return reciprocal.input(0);
  const Node quotient = made_by("Div", tensor, graph);
  return quotient && scalar_of(quotient.input(0)) == 1.0F ? quotient.input(1) : Tensor();
}

// Replaces `anchor`, if it is value / sqrt(mean(value^2) + epsilon).
bool normalize(const Node& anchor, const Tensor& value, const Tensor& divisor, Editor& graph) {
  const Node root = made_by("Sqrt", divisor, graph);
  const Node sum = root ? made_by("Add", root.input(0), graph) : Node();
  if (!sum || value.dtype() != DType::f32 || anchor.output().shape() != value.shape()) return false;
  const int side = sum.input(0).is_constant() ? 0 : 1;
  const std::optional<float> epsilon = scalar_of(sum.input(side));
  const Tensor variance = sum.input(1 - side);
  const Node mean = graph.is_shared(variance) ? Node() : graph.producer(variance);
  const std::optional<ReducedAxes> axes = axes_of(mean);
  const Tensor squared = axes ? base_of_square(mean.input(0), graph) : Tensor();
  if (!epsilon || !squared || mean.input(0).shape() != value.shape()) return false;

  // Some exporters subtract the mean twice, once for each use.
  const Tensor source = uncentred(value, *axes, graph);
  if (before_cast(squared, graph) != before_cast(value, graph) &&
      (!source || uncentred(squared, *axes, graph) != source)) {
    return false;
  }
  NewNode layer{"",
                source ? "LayerNormalization" : "RMSNormalization",
                23,
                {source ? source : value},
                {{"axis", axes->first}, {"epsilon", *epsilon}}};
  if (axes->last != value.rank()) {
    if (axes->last != axes->first + 1) return false;
    layer.domain = "lamina";
    layer.type = "AxisNormalization";
    layer.opset = 1;
    layer.attributes.emplace_back("subtracts_mean", static_cast<bool>(source));
  }
  layer.inputs.push_back(graph.constant<float>({1}, {1}));
  return graph.replace(0, graph.add(layer));
}

// Replaces `anchor`, if it applies a weight or a bias to a normalization that has none yet.
bool absorb(const Node& anchor, int slot, Editor& graph) {
  const int side = anchor.input(0).is_constant() ? 0 : 1;
  const Tensor constant = anchor.input(side), operand = anchor.input(1 - side);
  const Tensor normalized = before_cast(operand, graph);
  const Node layer = graph.producer(normalized);
  const bool takes_bias = layer.is("LayerNormalization") || layer.is("AxisNormalization", "lamina");
  if (!(takes_bias || (slot == 1 && layer.is("RMSNormalization"))) || !constant.is_constant() ||
      graph.is_shared(operand) || graph.is_shared(normalized) || layer.output_count() != 1 ||
      layer.has_input(2) || anchor.output().shape() != normalized.shape()) {
    return false;
  }
  if (slot == 1 && layer.has_input(1) && scalar_of(layer.input(1)) != 1.0F) return false;
  NewNode weighted{layer.abi()->domain,
                   layer.abi()->type,
                   layer.opset(),
                   {layer.input(0), layer.optional_input(1)}};
  weighted.inputs.resize(slot);
  weighted.inputs.push_back(constant);
  weighted.inherits = layer;
  return graph.replace(0, graph.add(weighted));
}

struct Quotient {
  static constexpr Id anchor{"", "Div"};
  static constexpr const char* name = "recognise a normalization";

  static bool apply(const Node& node, Editor& graph) {
    return normalize(node, node.input(0), node.input(1), graph);
  }
};

struct Product {
  static constexpr Id anchor{"", "Mul"};
  static constexpr const char* name = "recognise a normalization or its weight";

  static bool apply(const Node& node, Editor& graph) {
    return normalize(node, node.input(0), divisor_of(node.input(1), graph), graph) ||
           normalize(node, node.input(1), divisor_of(node.input(0), graph), graph) ||
           absorb(node, 1, graph);
  }
};

struct Bias {
  static constexpr Id anchor{"", "Add"};
  static constexpr const char* name = "recognise a normalization's bias";

  static bool apply(const Node& node, Editor& graph) { return absorb(node, 2, graph); }
};

}  // namespace

LAMINA_REGISTER(Quotient, Product, Bias)

}  // namespace lamina::norm
