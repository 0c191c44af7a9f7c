// Lowers the operators that are a short formula of other operators.
#include "composite/lowering.hpp"
#include "lamina/index_lists.hpp"

namespace lamina::composite {
namespace {

// Adds a reduction of that type over the axes that the node names.
Tensor reduce(NodeWriter& node, const char* type, const Tensor& x, bool keeps_axes) {
  const Dims axes = Dims::of(find_list(node, "axes", 1).value_or(IndexList{}));
  return node.add(type, {x, node.ints(axes)},
                  {{"keepdims", keeps_axes},
                   {"noop_with_empty_axes", node.attribute("noop_with_empty_axes", 0)}});
}

struct ReduceLogSum : Lowering<ReduceLogSum> {
  static constexpr Id anchor{"", "ReduceLogSum"};
  static constexpr const char* examples[] = {"f32[3,7] in 0.5..2, i64[1] = {1}"};

  static Tensor lower(NodeWriter& node) {
    return node.add("Log",
                    {reduce(node, "ReduceSum", node.input(0), node.attribute("keepdims", true))});
  }
};

struct ReduceLogSumExp : Lowering<ReduceLogSumExp> {
  static constexpr Id anchor{"", "ReduceLogSumExp"};
  static constexpr const char* examples[] = {"f32[3,7], i64[1] = {1}; keepdims=0"};

  // The maximum is subtracted first, so that e^x cannot overflow. It is clipped to a finite value,
  // since infinity minus infinity would be NaN.
  static Tensor lower(NodeWriter& node) {
    const Tensor x = node.input(0);
    constexpr float largest = std::numeric_limits<float>::max();
    const Tensor most =
        node.add("Clip", {reduce(node, "ReduceMax", x, true), node.scalar(-largest, x.dtype()),
                          node.scalar(largest, x.dtype())});
    const Tensor sum = reduce(node, "ReduceSum", node.add("Exp", {node.add("Sub", {x, most})}),
                              node.attribute("keepdims", true));
    return node.add("Add", {node.add("Log", {sum}), node.reshape(most, sum.shape())});
  }
};

struct MeanVarianceNormalization : Lowering<MeanVarianceNormalization> {
  static constexpr Id anchor{"", "MeanVarianceNormalization"};
  static constexpr const char* examples[] = {"f32[2,3,4,5]"};

  static Tensor lower(NodeWriter& node) {
    const Tensor x = node.input(0), axes = node.ints(node.attribute("axes", Dims{0, 2, 3}));
    const Tensor centred = node.add("Sub", {x, node.add("ReduceMean", {x, axes})});
    const Tensor variance = node.add("ReduceMean", {node.add("Mul", {centred, centred}), axes});
    const float epsilon = node.attribute("epsilon", 1e-9F);
    return node.add("Div", {centred, node.apply("Add", node.add("Sqrt", {variance}), epsilon)});
  }
};

struct GlobalLpPool : Lowering<GlobalLpPool> {
  static constexpr Id anchor{"", "GlobalLpPool"};
  static constexpr const char* examples[] = {"f32[2,3,4,5]; p=3"};

  static Tensor lower(NodeWriter& node) {
    return lp_norm(node, [&](const Tensor& x) {
      require(x.rank() > 2, "the input must have at least 3 axes, but it is ", x.shape());
      return node.add("ReduceSum", {x, node.ints(Dims::iota(x.rank()).slice(2))});
    });
  }
};

struct IsInf : Lowering<IsInf> {
  static constexpr Id anchor{"", "IsInf"};
  static constexpr const char* examples[] = {"f32[3,7]"};

  // A sign that is not to be detected is compared with NaN, which equals nothing.
  static Tensor lower(NodeWriter& node) {
    const auto is = [&](const char* attribute, float value) {
      return node.apply(
          "Equal", node.input(0),
          node.attribute(attribute, true) ? value : std::numeric_limits<float>::quiet_NaN());
    };
    return node.add("Or", {is("detect_negative", -infinity), is("detect_positive", infinity)});
  }
};

struct Shrink : Lowering<Shrink> {
  static constexpr Id anchor{"", "Shrink"};
  static constexpr const char* examples[] = {"f32[3,7]; bias=0.25"};

  static Tensor lower(NodeWriter& node) {
    // The limit and the bias may be fractions also where the input holds integers.
    const DType dtype = node.input(0).dtype();
    const Tensor x = node.cast(node.input(0), dtype == DType::f32 ? dtype : DType::f64);
    const float limit = node.attribute("lambd", 0.5F), bias = node.attribute("bias", 0.0F);
    const Tensor rest = node.add("Where", {node.apply("Greater", x, limit),
                                           node.apply("Sub", x, bias), node.scalar(0, x.dtype())});
    const Tensor y =
        node.add("Where", {node.apply("Less", x, -limit), node.apply("Add", x, bias), rest});
    return node.cast(y, dtype);
  }
};

// The mean of an element and the updates that fall on it.
template <bool by_elements>
struct ScatterMean {
  static constexpr Id anchor{"", by_elements ? "ScatterElements" : "ScatterND"};
  static constexpr const char* name = "lower a mean";

  static bool apply(const Node& anchor, Editor& graph) {
    if (anchor.attribute("reduction", "none") != "mean") return false;
    NodeWriter node(anchor, graph);
    const auto sum = [&](const Tensor& x, const Tensor& updates) {
      return node.add(ScatterMean::anchor.type, {x, node.input(1), updates},
                      {{"reduction", std::string("add")}, {"axis", node.attribute("axis", 0)}});
    };
    const auto ones_like = [&](const Tensor& x) {
      return node.add("Expand", {node.scalar(1, x.dtype()), node.ints(x.shape())});
    };
    const DType dtype = node.input(0).dtype();
    require(dtype != DType::boolean, "there is no mean of booleans");
    // Sums of narrow integers would wrap.
    const bool is_real = dtype == DType::f32 || dtype == DType::f64;
    const DType wide = is_real || dtype == DType::u64 ? dtype : DType::i64;
    const Tensor x = node.cast(node.input(0), wide), updates = node.cast(node.input(2), wide);
    Tensor total = sum(x, updates);
    const Tensor count = sum(ones_like(x), ones_like(updates));
    // The mean of integers is rounded down, but Div truncates.
    if (!is_real) total = node.add("Sub", {total, node.add("Mod", {total, count})});
    return graph.replace(0, node.cast(node.add("Div", {total, count}), dtype));
  }
};

// PyTorch exports weight standardisation, as in NFNet and BiT, as a BatchNormalization in training
// mode. On a constant, this rewrite computes the statistics. On anything else that mode is a
// mistake of the export, which the layer refuses.
struct StandardisedWeights {
  static constexpr Id anchor{"", "BatchNormalization"};
  static constexpr const char* name = "standardise weights";

  static bool apply(const Node& anchor, Editor& graph) {
    if (!anchor.has_input(0) || !anchor.input(0).is_constant() ||
        !(anchor.attribute("training_mode", false) || anchor.output_count() > 1)) {
      return false;
    }
    NodeWriter node(anchor, graph);
    const Tensor x = node.input(0);
    const Dims channels{x.dim(1)};
    const Tensor others = node.ints(channels_last(x.rank()).slice(0, x.rank() - 1));
    const Tensor mean = node.add("ReduceMean", {x, others}), centred = node.add("Sub", {x, mean});
    const Tensor variance = node.add("ReduceMean", {node.add("Mul", {centred, centred}), others});
    const Tensor statistics[] = {node.reshape(mean, channels), node.reshape(variance, channels)};
    const float momentum = node.attribute("momentum", 0.9F);
    for (const int i : {0, 1}) {
      if (node.has_output(3 + i)) graph.replace(3 + i, statistics[i]);
      if (!node.has_output(1 + i)) continue;
      graph.replace(1 + i, node.add("Add", {node.apply("Mul", node.input(3 + i), momentum),
                                            node.apply("Mul", statistics[i], 1 - momentum)}));
    }
    return graph.replace(0,
                         node.add("BatchNormalization",
                                  {x, node.input(1), node.input(2), statistics[0], statistics[1]},
                                  {{"epsilon", node.attribute("epsilon", 1e-5F)}}));
  }
};

}  // namespace

LAMINA_REGISTER(ReduceLogSum, ReduceLogSumExp, MeanVarianceNormalization, GlobalLpPool, IsInf,
                Shrink, ScatterMean<true>, ScatterMean<false>, StandardisedWeights)

}  // namespace lamina::composite
