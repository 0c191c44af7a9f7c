// Lowers ONNX Runtime's forms of attention to ONNX's, which attention.cpp lowers in turn.
#include "composite/lowering.hpp"

namespace lamina::composite {
namespace {

struct AttentionOperands {
  Tensor queries, keys, values;  // Each is [batch, positions, heads * width].
  Tensor mask, bias;
  Tensor past_keys, past_values;
};

// Returns what a mask of integers adds to the scores. A list holds each sentence's end, and then
// perhaps each one's start. With more axes, it has a 1 for each key that is kept.
Tensor mask_addend(NodeWriter& node, const Tensor& mask, int64_t batch, int64_t keys) {
  Tensor keeps;
  if (mask.rank() == 1) {
    require(mask.count() == batch || mask.count() == 2 * batch, "the mask ", mask.shape(),
            " must hold one or two values for each of ", batch, " sentences");
    const Tensor key = node.cast(node.positions(keys, 3, 4), mask.dtype());
    const auto is_before = [&](int64_t first) {
      return node.add(
          "Less", {key, node.reshape(node.slice(mask, 0, first, first + batch), {batch, 1, 1, 1})});
    };
    keeps = is_before(0);
    if (mask.count() > batch) keeps = node.add("And", {keeps, node.add("Not", {is_before(batch)})});
  } else {
    require(mask.rank() == 2 || mask.rank() == 3, "the mask must have 1 to 3 axes, but it is ",
            mask.shape());
    const Dims shape{mask.dim(0), 1, mask.rank() == 3 ? mask.dim(1) : 1, mask.dim(-1)};
    keeps = node.add("Expand",
                     {node.apply("Greater", node.reshape(mask, shape), 0), node.ints({keys})});
  }
  return node.add("Where",
                  {keeps, node.scalar(0), node.scalar(node.attribute("mask_filter_value", -1e4F))});
}

// Returns the result, and the keys and the values together with their past.
std::vector<Tensor> attend(NodeWriter& node, const AttentionOperands& x) {
  require(!node.attribute("unidirectional", false) || x.keys.dim(-2) == x.queries.dim(1),
          "with unidirectional, there must be a new key for each query");
  const int64_t keys = x.keys.dim(-2) + (x.past_keys ? x.past_keys.dim(2) : 0);
  const Tensor mask = x.mask ? mask_addend(node, x.mask, x.queries.dim(0), keys) : Tensor();
  const auto heads = node.attribute<int64_t>("num_heads");
  std::vector<Attribute> attributes{{"q_num_heads", heads},
                                    {"kv_num_heads", heads},
                                    {"is_causal", node.attribute("unidirectional", false)}};
  if (const float scale = node.attribute("scale", 0.0F); scale != 0) {
    attributes.emplace_back("scale", scale);
  }
  return node.graph().add_with_outputs(
      {"",
       "Attention",
       23,
       {x.queries, x.keys, x.values, plus(node, mask, x.bias), x.past_keys, x.past_values},
       attributes,
       3});
}

// Self-attention, with the weights of the queries, the keys and the values side by side.
struct ProjectingAttention {
  static constexpr Id anchor{onnxruntime_domain, "Attention"};
  static constexpr const char* name = "lower";
  static constexpr const char* examples[] = {
      "input f32[1,3,1] = {1,3,8}, f32[1,3] = {0,1,2}, f32[3] = {0,0,1}, input i32[1] = {2}; "
      "num_heads=1 -> f32[1,3,1] = {5,5,5}"};

  static bool apply(const Node& anchor, Editor& graph) {
    NodeWriter node(anchor, graph);
    require(
        !node.attribute("do_rotary", false) && !node.attribute("past_present_share_buffer", false),
        "do_rotary and past_present_share_buffer are not supported");
    const Tensor weights = node.input(1);
    const int64_t total = weights.dim(1);
    const Dims widths = node.attribute("qkv_hidden_sizes", Dims::filled(3, total / 3));
    require(widths.size() == 3, "qkv_hidden_sizes must have 3 values");
    Tensor parts[3];
    int64_t begin = 0;
    for (int i = 0; i < 3; ++i) {
      require(widths[i] > 0 && widths[i] <= total - begin, "the weights ", weights.shape(),
              " do not hold projections of the widths ", widths);
      const int64_t end = begin + widths[i];
      parts[i] = plus(node, node.add("MatMul", {node.input(0), node.slice(weights, 1, begin, end)}),
                      node.has_input(2) ? node.slice(node.input(2), 0, begin, end) : Tensor());
      begin = end;
    }
    const auto past = [&](int64_t index) {
      return node.has_input(4)
                 ? node.add("Gather", {node.input(4), graph.constant<int64_t>({}, {index})})
                 : Tensor();
    };
    const std::vector<Tensor> results =
        attend(node, {parts[0], parts[1], parts[2], node.optional_input(3), node.optional_input(5),
                      past(0), past(1)});
    if (node.has_output(1)) {
      const auto row = [&](const Tensor& x) { return node.add("Unsqueeze", {x, node.ints({0})}); };
      graph.replace(1, node.add("Concat", {row(results[1]), row(results[2])}, {{"axis", 0}}));
    }
    return graph.replace(0, results[0]);
  }
};

struct MultiHeadAttention {
  static constexpr Id anchor{onnxruntime_domain, "MultiHeadAttention"};
  static constexpr const char* name = "lower";
  static constexpr const char* examples[] = {
      "input f32[1,1,1] = {0}, input f32[1,2,1] = {1,2}, input f32[1,2,1] = {4,8}; num_heads=1 "
      "-> f32[1,1,1] = {6}"};

  static bool apply(const Node& anchor, Editor& graph) {
    NodeWriter node(anchor, graph);
    require(
        node.input(0).rank() == 3 && node.has_input(2) && !node.has_input(8) && !node.has_output(3),
        "packed operands, a shared cache and the scores as an output are not supported");
    Tensor parts[] = {node.input(0), node.input(1), node.input(2)};
    int64_t begin = 0;
    for (Tensor& part : parts) {
      // Keys and values that come divided into heads are a cache, which has its bias already.
      if (!node.has_input(3) || part.rank() == 4) break;
      const int64_t end = begin + part.dim(-1);
      part = plus(node, part, node.slice(node.input(3), 0, begin, end));
      begin = end;
    }
    const std::vector<Tensor> results =
        attend(node, {parts[0], parts[1], parts[2], node.optional_input(4), node.optional_input(5),
                      node.optional_input(6), node.optional_input(7)});
    for (const int i : {1, 2}) {
      if (node.has_output(i)) graph.replace(i, results[i]);
    }
    return graph.replace(0, results[0]);
  }
};

// It has the inputs of ONNX's in another order, and one position may stand for the first of all.
struct EarlyRotaryEmbedding : Lowering<EarlyRotaryEmbedding> {
  static constexpr Id anchor{onnxruntime_domain, "RotaryEmbedding"};
  static constexpr const char* examples[] = {
      "input f32[1,1,2] = {1,2}, input i64[1] = {1}, f32[2,1] = {1,0}, f32[2,1] = {0,1} "
      "-> f32[1,1,2] = {-2,1}"};

  static Tensor lower(NodeWriter& node) {
    const Tensor x = node.input(0), cosines = node.input(2);
    require(!node.attribute("is_packed_batching", false) && cosines.dim(1) > 0,
            "packed batches and an empty cache are not supported");
    Tensor places = node.input(1);
    if (places.rank() < 2) places = plus(node, places, node.positions(x.dim(-2), 1, 2));
    const auto heads = node.attribute<int64_t>("num_heads", 0);
    return node.graph().add(
        {.domain = "",
         .type = "RotaryEmbedding",
         .opset = 23,
         .inputs = {x, cosines, node.input(3), places},
         .attributes = {{"num_heads", heads != 0 ? heads : x.dim(-1) / (2 * cosines.dim(1))}},
         .inherits = node});
  }
};

}  // namespace

LAMINA_REGISTER(ProjectingAttention, MultiHeadAttention, EarlyRotaryEmbedding)

}  // namespace lamina::composite
