// Attention and RotaryEmbedding. Both work on [batch, heads, positions, width].
#include <cmath>

#include "composite/lowering.hpp"

namespace lamina::composite {
namespace {

// Brings an operand to four axes. One of three axes has its heads side by side in the last.
Tensor split_heads(NodeWriter& node, const Tensor& x, const char* attribute) {
  if (x.rank() == 4) return x;
  require(x.rank() == 3, "\"", x.name(), "\" must have 3 or 4 axes, but it is ", x.shape());
  const auto heads = node.attribute<int64_t>(attribute);
  require(heads > 0 && x.dim(2) % heads == 0, attribute, " is ", heads,
          ", which does not divide the last axis of ", x.shape());
  return node.transpose(node.reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads}),
                        {0, 2, 1, 3});
}

Tensor like_input(NodeWriter& node, const Tensor& y) {
  if (node.input(0).rank() == 4) return y;
  return node.reshape(node.transpose(y, {0, 2, 1, 3}), {y.dim(0), y.dim(2), y.dim(1) * y.dim(3)});
}

class AttentionWriter {
 public:
  explicit AttentionWriter(NodeWriter& node)
      : node_(node),
        queries_(split_heads(node, node.input(0), "q_num_heads")),
        keys_(with_past(1, past_keys)),
        values_(with_past(2, past_values)) {
    require(keys_.dim(1) > 0 && queries_.dim(1) % keys_.dim(1) == 0, queries_.dim(1),
            " heads of queries cannot share ", keys_.dim(1), " of keys");
  }

  bool write() {
    const float scale = node_.attribute("scale", 1 / std::sqrt(static_cast<float>(keys_.dim(3))));
    const Tensor scores =
        node_.apply("Mul", times_shared(queries_, node_.transpose(keys_, {0, 1, 3, 2})), scale);
    Tensor capped = scores;
    if (const float cap = node_.attribute("softcap", 0.0F); cap > 0) {
      capped = node_.apply("Mul", node_.add("Tanh", {node_.apply("Div", scores, cap)}), cap);
    }
    const Tensor mask = whole_mask();
    const Tensor weights = mask ? node_.graph().add({"lamina", "MaskedSoftmax", 1, {capped, mask}})
                                : node_.add("Softmax", {capped});
    give(0, like_input(node_, times_shared(weights, values_)));
    give(1, keys_);
    give(2, values_);
    switch (node_.attribute("qk_matmul_output_mode", 0)) {
      case 0: return give(3, scores);
      case 1: return give(3, capped);
      case 2: return give(3, sum(capped, mask));
      case 3: return give(3, weights);
      default: refuse("qk_matmul_output_mode must be from 0 to 3");
    }
  }

 private:
  enum Input { given_mask = 3, past_keys, past_values, key_counts };

  bool give(int output, const Tensor& result) {
    return !node_.has_output(output) || node_.graph().replace(output, result);
  }

  Tensor with_past(int input, int past) {
    const Tensor present = split_heads(node_, node_.input(input), "kv_num_heads");
    if (!node_.has_input(past)) return present;
    return node_.add("Concat", {node_.input(past), present}, {{"axis", 2}});
  }

  // Multiplies each head of `a` by its head of keys or values in `b`. Heads that share one
  // (grouped-query attention) become more rows of the same product.
  Tensor times_shared(const Tensor& a, const Tensor& b) {
    require(b.dim(1) == keys_.dim(1), "keys and values must have as many heads");
    const int64_t rows = a.dim(1) / b.dim(1) * a.dim(2);
    const Tensor product =
        node_.add("MatMul", {node_.reshape(a, {a.dim(0), b.dim(1), rows, a.dim(3)}), b});
    return node_.reshape(product, {a.dim(0), a.dim(1), a.dim(2), b.dim(3)});
  }

  Tensor sum(const Tensor& a, const Tensor& b) { return plus(node_, a, b); }
  Tensor allowing(const Tensor& condition) {
    return node_.add("Where", {condition, node_.scalar(0), node_.scalar(-infinity)});
  }
  Tensor at_most(const Tensor& positions, const Tensor& limits) {
    return allowing(node_.add("LessOrEqual", {positions, limits}));
  }

  // Returns the sum of all masks, which is added to the scores, or an empty Tensor if there is
  // none.
  Tensor whole_mask() {
    Tensor mask = node_.optional_input(given_mask);
    if (mask) mask = mask.dtype() == DType::boolean ? allowing(mask) : node_.cast(mask, DType::f32);
    if (mask && mask.rank() > 0 && mask.dim(-1) < keys_.dim(2)) {
      mask = node_.add("Pad", {mask, node_.ints({0, keys_.dim(2) - mask.dim(-1)}),
                               node_.scalar(-infinity), node_.ints({-1})});
    }
    const Tensor key = node_.positions(keys_.dim(2), 3, 4);
    const auto shifted = [&](const Tensor& x, int64_t by) {
      return node_.add("Add", {x, node_.ints({by})});
    };
    // If there is a cache, the queries have the positions of the last valid keys.
    Tensor query = node_.positions(queries_.dim(2), 2, 4);
    if (node_.has_input(past_keys)) query = shifted(query, node_.input(past_keys).dim(2));
    if (node_.has_input(key_counts)) {
      const Tensor counts = node_.reshape(node_.input(key_counts), {queries_.dim(0), 1, 1, 1});
      query = node_.add("Add", {shifted(query, -queries_.dim(2)), counts});
      mask = sum(mask, at_most(shifted(key, 1), counts));
    }
    const auto behind = node_.attribute<int64_t>("left_window_size", -1);
    const int64_t ahead =
        node_.attribute("is_causal", false) ? 0 : node_.attribute<int64_t>("right_window_size", -1);
    if (behind >= 0) mask = sum(mask, at_most(shifted(query, -behind), key));
    if (ahead >= 0) mask = sum(mask, at_most(shifted(key, -ahead), query));
    return mask;
  }

  NodeWriter& node_;
  Tensor queries_, keys_, values_;
};

struct Attention {
  static constexpr Id anchor{"", "Attention"};
  static constexpr const char* name = "lower";
  static constexpr const char* examples[] = {
      "f32[1,4,5,8], f32[1,2,6,8], f32[1,2,6,3]; is_causal=1",
      "f32[2,5,8], f32[2,6,8], f32[2,6,8]; q_num_heads=2 kv_num_heads=2"};

  static bool apply(const Node& anchor, Editor& graph) {
    NodeWriter node(anchor, graph);
    return AttentionWriter(node).write();
  }
};

// x * cosines + partner(x) * sines, where the first of each pair takes a negative sine.
struct RotaryEmbedding : Lowering<RotaryEmbedding> {
  static constexpr Id anchor{"", "RotaryEmbedding"};
  static constexpr const char* examples[] = {"f32[1,2,5,8], const f32[1,5,4], const f32[1,5,4]"};

  static Tensor lower(NodeWriter& node) {
    const Tensor all = split_heads(node, node.input(0), "num_heads");
    const auto asked = node.attribute<int64_t>("rotary_embedding_dim", 0);
    const int64_t width = asked == 0 ? all.dim(3) : asked;
    require(width > 0 && width % 2 == 0 && width <= all.dim(3), "heads of width ", all.dim(3),
            " do not have ", width, " values to rotate in pairs");
    const int pair_axis = node.attribute("interleaved", false) ? 4 : 3;
    const auto paired = [&](Dims shape, int64_t members) {
      shape[pair_axis] = members;
      shape[7 - pair_axis] = width / 2;
      return shape;
    };
    const auto cache = [&](int input) {
      Tensor angles = node.input(input);
      if (node.has_input(3)) angles = node.add("Gather", {angles, node.input(3)});
      return node.reshape(angles, paired({angles.dim(0), 1, all.dim(2), 0, 0}, 1));
    };
    const Tensor turned = node.slice(all, 3, 0, width);
    const Tensor x = node.reshape(turned, paired({all.dim(0), all.dim(1), all.dim(2), 0, 0}, 2));
    const Tensor sines = cache(2);
    const Tensor signed_sines =
        node.add("Concat", {node.add("Neg", {sines}), sines}, {{"axis", pair_axis}});
    const Tensor partners = node.slice(x, pair_axis, 1, -3, -1);
    Tensor y = node.add(
        "Add", {node.add("Mul", {x, cache(1)}), node.add("Mul", {partners, signed_sines})});
    y = node.reshape(y, turned.shape());
    if (width < all.dim(3)) {
      y = node.add("Concat", {y, node.slice(all, 3, width, all.dim(3))}, {{"axis", 3}});
    }
    return like_input(node, y);
  }
};

}  // namespace

LAMINA_REGISTER(Attention, RotaryEmbedding)

}  // namespace lamina::composite
