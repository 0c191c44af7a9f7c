// Lowers the operators that ONNX Runtime's optimisers fuse from standard ones, and that a model
// keeps when it is saved afterwards. Lamina fuses the parts again in its own way.
#include <algorithm>

#include "composite/lowering.hpp"

namespace lamina::composite {
namespace {

// Adds a standard operator with the attributes of the node that is being lowered.
Tensor add_like(NodeWriter& node, const char* type, std::vector<Tensor> inputs,
                int opset = NodeWriter::onnx_opset) {
  return node.graph().add(
      {.domain = "", .type = type, .opset = opset, .inputs = std::move(inputs), .inherits = node});
}

// Applies the operator that the attribute `activation` names. `values` are its parameters in order.
Tensor activated(NodeWriter& node, const Tensor& x, const std::vector<float>& values) {
  const std::string type = node.attribute("activation", "");
  if (type.empty()) return x;
  if (type == "Clip" || type == "ScaledTanh" || type == "ParametricSoftplus") {
    require(values.size() == 2, "its activation ", type, " needs two parameters");
    if (type == "Clip")
      return node.add("Clip", {x, node.scalar(values[0]), node.scalar(values[1])});
    const char* curve = type == "ScaledTanh" ? "Tanh" : "Softplus";
    return node.apply("Mul", node.add(curve, {node.apply("Mul", x, values[1])}), values[0]);
  }
  std::vector<Attribute> parameters;
  if (!values.empty()) parameters.emplace_back("alpha", values[0]);
  if (values.size() > 1) parameters.emplace_back(type == "Selu" ? "gamma" : "beta", values[1]);
  return node.add(type.c_str(), {x}, std::move(parameters));
}

// The activation of a product, whose parameters are attributes of their own.
Tensor activated(NodeWriter& node, const Tensor& x) {
  std::vector<float> values;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (node.has_attribute(name)) values.push_back(node.attribute<float>(name));
  }
  require(values.empty() || node.has_attribute("activation_alpha"), "activation_alpha is missing");
  return activated(node, x, values);
}

Tensor gelu(NodeWriter& node, const Tensor& x, const std::string& approximation) {
  return node.graph().add({"", "Gelu", 20, {x}, {{"approximate", approximation}}});
}

struct FusedConv : Lowering<FusedConv> {
  static constexpr Id anchor{onnxruntime_domain, "FusedConv"};
  static constexpr const char* examples[] = {
      "input f32[1,1,1,3] = {-2,1,4}, f32[1,1,1,1] = {2}, f32[1] = {1}; activation=\"Clip\" "
      "activation_params=[0.0,6.0] -> f32[1,1,1,3] = {0,3,6}"};

  static Tensor lower(NodeWriter& node) {
    const Tensor y = add_like(node, "Conv", {node.input(0), node.input(1), node.optional_input(2)});
    return activated(node, plus(node, y, node.optional_input(3)),
                     node.attribute("activation_params", std::vector<float>{}));
  }
};

struct FusedGemm : Lowering<FusedGemm> {
  static constexpr Id anchor{onnxruntime_domain, "FusedGemm"};
  static constexpr const char* examples[] = {
      "input f32[1,2] = {1,2}, f32[2,2] = {1,1,1,-1}; transB=1 activation=\"LeakyRelu\" "
      "activation_alpha=0.5 -> f32[1,2] = {3,-0.5}"};

  static Tensor lower(NodeWriter& node) {
    return activated(
        node, add_like(node, "Gemm", {node.input(0), node.input(1), node.optional_input(2)}));
  }
};

struct FusedMatMul : Lowering<FusedMatMul> {
  static constexpr Id anchor{onnxruntime_domain, "FusedMatMul"};
  static constexpr const char* examples[] = {
      "input f32[2,1] = {1,2}, input f32[2,1] = {3,4}; transA=1 alpha=0.5 -> f32[1,1] = {5.5}"};

  static Tensor lower(NodeWriter& node) {
    const auto operand = [&](int input, const char* swaps, const char* moves_first_axis) {
      const Tensor x = node.input(input);
      const int rank = x.rank();
      if (rank < 2) return x;
      Dims order = Dims::iota(rank);
      if (node.attribute(moves_first_axis, false)) {
        std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
      }
      if (node.attribute(swaps, false)) std::swap(order[rank - 2], order[rank - 1]);
      return node.transpose(x, order);
    };
    const Tensor y = node.add(
        "MatMul", {operand(0, "transA", "transBatchA"), operand(1, "transB", "transBatchB")});
    const float alpha = node.attribute("alpha", 1.0F);
    return activated(node, alpha == 1 ? y : node.apply("Mul", y, alpha));
  }
};
struct TransposeMatMul : FusedMatMul {
  static constexpr Id anchor{onnxruntime_domain, "TransposeMatMul"};
};
struct FusedMatMulActivation : FusedMatMul {
  static constexpr Id anchor{onnxruntime_domain, "FusedMatMulActivation"};
};

struct BiasGelu : Lowering<BiasGelu> {
  static constexpr Id anchor{onnxruntime_domain, "BiasGelu"};
  static constexpr const char* examples[] = {
      "input f32[2] = {0,-2}, f32[2] = {1,1} -> f32[2] = {0.8413447,-0.1586553}"};

  static Tensor lower(NodeWriter& node) {
    return gelu(node, plus(node, node.input(0), node.optional_input(1)), "none");
  }
};
struct PlainGelu : BiasGelu {
  static constexpr Id anchor{onnxruntime_domain, "Gelu"};
  static constexpr const char* examples[] = {"input f32[1] = {1} -> f32[1] = {0.8413447}"};
};

struct FastGelu : Lowering<FastGelu> {
  static constexpr Id anchor{onnxruntime_domain, "FastGelu"};
  static constexpr const char* examples[] = {"input f32[1] = {1} -> f32[1] = {0.841192}"};

  static Tensor lower(NodeWriter& node) {
    return gelu(node, plus(node, node.input(0), node.optional_input(1)), "tanh");
  }
};

struct QuickGelu : Lowering<QuickGelu> {
  static constexpr Id anchor{onnxruntime_domain, "QuickGelu"};
  static constexpr const char* examples[] = {"input f32[1] = {1} -> f32[1] = {0.8457958}"};

  static Tensor lower(NodeWriter& node) {
    return node.graph().add(
        {"", "Swish", 24, {node.input(0)}, {{"alpha", node.attribute("alpha", 1.702F)}}});
  }
};

// ONNX Runtime put this operator into ONNX's own domain, before that had RMSNormalization.
struct SimplifiedLayerNormalization : Lowering<SimplifiedLayerNormalization> {
  static constexpr Id anchor{"", "SimplifiedLayerNormalization"};
  static constexpr const char* examples[] = {
      "input f32[1,2] = {1,7}, f32[2] = {5,10} -> f32[1,2] = {1,14}"};

  static Tensor lower(NodeWriter& node) {
    return add_like(node, "RMSNormalization", {node.input(0), node.input(1)}, 23);
  }
};

// Normalizes the sum of the input, a skip connection and a bias. Output 3 is that sum.
bool normalize_sum(NodeWriter& node, bool centres) {
  require(!node.has_output(1) && !node.has_output(2), "its statistics serve only for training");
  const Tensor biased = plus(node, node.input(0), node.optional_input(centres ? 4 : 3));
  const Tensor sum = plus(node, biased, node.input(1));
  if (node.has_output(3)) node.graph().replace(3, sum);
  std::vector<Tensor> inputs{sum, node.input(2)};
  if (centres) inputs.push_back(node.optional_input(3));
  return node.graph().replace(0,
                              node.graph().add({"",
                                                centres ? "LayerNormalization" : "RMSNormalization",
                                                23,
                                                inputs,
                                                {{"epsilon", node.attribute("epsilon", 1e-12F)}}}));
}

template <bool centres>
struct SkipNormalization {
  static constexpr Id anchor{
      onnxruntime_domain, centres ? "SkipLayerNormalization" : "SkipSimplifiedLayerNormalization"};
  static constexpr const char* name = "lower";
  static constexpr const char* examples[] = {
      "input f32[1,1,2] = {-3,1}, input f32[1,1,2] = {1,1}, f32[2] = {2,3} -> f32[1,1,2] = {-2,3}"};

  static bool apply(const Node& anchor, Editor& graph) {
    NodeWriter node(anchor, graph);
    return normalize_sum(node, centres);
  }
};

// Sums the embeddings of words, positions and segments, and normalizes that. Output 1 is the number
// of tokens that the mask keeps in each sentence, for the Attention nodes.
struct EmbedLayerNormalization {
  static constexpr Id anchor{onnxruntime_domain, "EmbedLayerNormalization"};
  static constexpr const char* name = "lower";
  static constexpr const char* examples[] = {
      "input i32[1,1] = {1}, none, f32[2,2] = {0,0,5,1}, f32[1,2] = {0,2}, none, f32[2] = {1,1}, "
      "f32[2] = {0,3} -> f32[1,1,2] = {1,2}"};
  enum Input {
    words,
    segments,
    word_table,
    position_table,
    segment_table,
    gain,
    offset,
    mask,
    positions
  };

  static bool apply(const Node& anchor, Editor& graph) {
    NodeWriter node(anchor, graph);
    const Tensor tokens = node.input(words);
    const Tensor places =
        node.has_input(positions) ? node.input(positions) : node.positions(tokens.dim(1));
    Tensor sum = plus(node, node.add("Gather", {node.input(word_table), tokens}),
                      node.add("Gather", {node.input(position_table), places}));
    if (node.has_input(segments)) {
      sum = plus(node, sum, node.add("Gather", {node.input(segment_table), node.input(segments)}));
    }
    if (node.has_output(1)) {
      graph.replace(
          1, node.has_input(mask)
                 ? node.add("ReduceSum", {node.input(mask), node.ints({1})}, {{"keepdims", 0}})
                 : node.add("Expand", {node.scalar(0, DType::i32), node.ints({tokens.dim(0)})}));
    }
    if (node.has_output(2)) graph.replace(2, sum);
    return graph.replace(0,
                         node.add("LayerNormalization", {sum, node.input(gain), node.input(offset)},
                                  {{"epsilon", node.attribute("epsilon", 1e-12F)}}));
  }
};

// A product with weights of a few bits, in blocks along the summed axis that each have a scale.
struct MatMulNBits : Lowering<MatMulNBits> {
  static constexpr Id anchor{onnxruntime_domain, "MatMulNBits"};
  static constexpr const char* examples[] = {
      "input f32[1,2] = {1,10}, u8[1,1,8] = {169,0,0,0,0,0,0,0}, f32[1] = {0.5}; K=2 N=1 "
      "block_size=16 -> f32[1,1] = {10.5}"};

  // Each row of the bytes holds `columns` values, with the first in the lowest bits.
  static std::vector<float> unpacked(const Tensor& packed, int64_t rows, int64_t columns,
                                     int bits) {
    const std::span<const uint8_t> bytes = packed.values<uint8_t>();
    const int64_t pitch = ceil_div(columns * bits, 8);
    require(std::ssize(bytes) == rows * pitch, "\"", packed.name(), "\" ", packed.shape(),
            " does not hold ", rows, " rows of ", columns, " values");
    std::vector<float> values;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t bit = 0; bit < columns * bits; bit += bits) {
        values.push_back(
            static_cast<float>(bytes[row * pitch + bit / 8] >> bit % 8 & ((1 << bits) - 1)));
      }
    }
    return values;
  }

  static Tensor lower(NodeWriter& node) {
    const auto depth = node.attribute<int64_t>("K"), columns = node.attribute<int64_t>("N");
    const auto block = node.attribute<int64_t>("block_size"),
               width = node.attribute<int64_t>("bits", 4);
    require(width == 2 || width == 4 || width == 8, "bits is ", width, ", not 2, 4 or 8");
    for (const int64_t size : {depth, columns, block}) {
      require(size > 0 && size <= 1 << 24, "K, N and block_size must be from 1 to 2^24");
    }
    require(!node.has_input(4), "weights that g_idx reorders are not supported");
    const int bits = static_cast<int>(width);
    const int64_t blocks = ceil_div(depth, block);
    const Dims per_block{columns, blocks, 1};
    Tensor zero = node.optional_input(3);
    zero = !zero ? node.scalar(static_cast<float>(1 << (bits - 1)))
           : zero.dtype() == DType::u8
               ? node.constant(per_block, unpacked(zero, columns, blocks, bits))
               : node.reshape(zero, per_block);
    const Tensor steps = node.constant({columns, blocks, block},
                                       unpacked(node.input(1), columns, blocks * block, bits));
    Tensor weights =
        node.add("Mul", {node.add("Sub", {steps, zero}), node.reshape(node.input(2), per_block)});
    weights = node.slice(node.reshape(weights, {columns, blocks * block}), 1, 0, depth);
    return plus(node, node.add("MatMul", {node.input(0), node.transpose(weights, {1, 0})}),
                node.optional_input(5));
  }
};

// Exporters wrote this before ONNX had the operator.
struct EarlyGridSample : Lowering<EarlyGridSample> {
  static constexpr Id anchor{onnxruntime_domain, "GridSample"};
  static constexpr const char* examples[] = {
      "input f32[1,1,1,2] = {2,4}, input f32[1,1,1,2] = {0,0} -> f32[1,1,1,1] = {3}"};

  static Tensor lower(NodeWriter& node) {
    return add_like(node, "GridSample", {node.input(0), node.input(1)}, 16);
  }
};

}  // namespace

LAMINA_REGISTER(FusedConv, FusedGemm, FusedMatMul, TransposeMatMul, FusedMatMulActivation, BiasGelu,
                PlainGelu, FastGelu, QuickGelu, SimplifiedLayerNormalization,
                SkipNormalization<true>, SkipNormalization<false>, EmbedLayerNormalization,
                MatMulNBits, EarlyGridSample)

}  // namespace lamina::composite
