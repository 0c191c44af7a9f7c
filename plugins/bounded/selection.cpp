// Rewrites the operators that choose among the entries of a bounded axis, or reduce it. The padding
// is first filled with a value that can never win.
#include <cmath>

#include "bounded/extents.hpp"

namespace lamina::bounded {
namespace {

// Has every source give its count, since a later node may need it.
Outputs non_zero(Extents& node) {
  const Tensor x = node.input(0);
  if (node.axis_of(x) >= 0) return node.again({node.filled(x, 0)}, 2);
  return node.output_count() == 1 ? node.again({x}, 2) : Outputs{};
}

Outputs suppression(Extents& node) {
  std::vector<Tensor> inputs = node.inputs();
  const Tensor boxes = node.input(0), scores = node.input(1);
  if (node.axis_of(boxes) < 0 && node.axis_of(scores) < 0) {
    return node.output_count() == 1 ? node.again(inputs, 2) : Outputs{};
  }
  require(scores.rank() == 3 && std::abs(node.axis_of(boxes)) == 1 &&
              (node.axis_of(scores) < 0 || node.axis_of(scores) == 2),
          "only the number of boxes may follow the data");
  inputs[0] = node.padded(boxes);
  inputs[1] = node.filled(scores, 2,
                          node.axis_of(scores) == 2 ? node.count(scores, 2) : node.count(boxes, 1),
                          -infinity);
  return node.again(inputs, 2);
}

// TFLite's suppression of one class. It gives the indices, their scores and their number, with
// zeros up to the limit.
Outputs padded_suppression(Extents& node) {
  const int64_t limit = constant_indices(node.input(2)).at(0);
  require(limit > 0, "the limit of boxes is ", limit);
  // LiteRT also drops a box whose overlap equals the threshold.
  Tensor overlap = node.input(3);
  if (overlap.is_constant())
    overlap = node.scalar(std::nextafter(overlap.floats().at(0), -infinity));
  const Tensor scores = node.input(1);
  const Tensor kept =
      node.add("NonMaxSuppression", {node.add("Unsqueeze", {node.input(0), node.ints({0})}),
                                     node.add("Unsqueeze", {scores, node.ints({0, 1})}),
                                     node.ints({limit}), overlap, node.input(4)});
  const Tensor indices = node.gather(kept, node.number(2), 1), count = node.count(kept, 0);
  const auto to_limit = [&](const Tensor& list) {
    return node.add("Pad", {node.filled(list, 0, count, 0), node.ints({0, limit - list.dim(0)})});
  };
  const Tensor found = node.cast(to_limit(indices), DType::i32),
               number = node.cast(count, DType::i32);
  if (node.output_count() == 2) return {found, number};
  return {found, to_limit(node.gather(scores, indices, 0)), number};
}

Outputs compress(Extents& node) {
  const bool is_flat = !node.has_attribute("axis");
  const Tensor x = is_flat ? node.add("Reshape", {node.input(0), node.ints({-1})}) : node.input(0);
  require(node.input(1).rank() == 1, "the condition must have one axis");
  const Tensor places = node.add("Squeeze", {node.add("NonZero", {node.input(1)}), node.ints({0})});
  return {node.gather(x, places, x.axis(node.attribute<int64_t>("axis", 0)))};
}

Outputs top_k(Extents& node) {
  std::vector<Tensor> inputs = node.inputs();
  const Tensor x = node.input(0), k = node.optional_input(1);
  const bool is_computed = node.follows_counts(k);
  if (node.axis_of(x) < 0 && !is_computed) return {};
  const int axis = x.axis(node.attribute<int64_t>("axis", -1));
  if (node.axis_of(x) != axis && !is_computed) return {};
  // Of equal values the first wins, so the padding also loses against infinities.
  if (node.axis_of(x) == axis)
    inputs[0] = node.filled(x, node.attribute("largest", true) ? -infinity : infinity);
  if (!is_computed) return node.again(inputs, 2);
  const Tensor count = node.as_count(k);
  const int64_t most = std::min(node.envelope(count).value().most[0], x.dim(axis));
  inputs[1] = node.ints({most});
  Outputs best = node.again(inputs, 2);
  const Tensor indices = node.leading({count}, most);
  for (Tensor& each : best) each = node.gather(each, indices, axis);
  return best;
}

Outputs gather_from_bounded(Extents& node) {
  const Tensor x = node.input(0), given = node.optional_input(1);
  const int axis = node.axis_of(x);
  if (axis < 0 || !given) return {};
  Tensor extents;
  if (node.is("GatherND")) {
    if (node.attribute("batch_dims", 0) != 0 || axis >= given.dim(-1)) return {};
    extents = node.slice(node.real_shape(x), 0, 0, given.dim(-1));
  } else {
    if (axis != x.axis(node.attribute<int64_t>("axis", 0))) return {};
    extents = node.count(x, axis);
  }
  // A negative index counts from the real end.
  const Tensor indices = node.cast(given, DType::i64);
  const Tensor is_negative = node.add("Less", {indices, node.number(0)});
  return node.again(
      {node.padded(x),
       node.add("Where", {is_negative, node.add("Add", {indices, extents}), indices})});
}

// Sources pad with zeros. Views and the choice of a column keep those as they are.
bool has_valid_padding(Extents& node, Tensor indices) {
  for (;;) {
    const Node writer = node.graph().producer(indices);
    const auto is = [&](const char* type) { return writer.is(type); };
    if (node.graph().bound_of(indices).source == indices || writer.is("FillPadding", "lamina"))
      return true;
    constexpr const char* keepers[] = {"Cast",  "Gather",  "Identity",  "Reshape",
                                       "Slice", "Squeeze", "Transpose", "Unsqueeze"};
    if (!std::ranges::any_of(keepers, is) || node.axis_of(writer.input(0)) < 0) return false;
    indices = writer.input(0);
  }
}

// The padding of computed indices comes from entries that were not selected, often because they lie
// out of range. It would fail the run, so it becomes zeros. The indices stay bounded.
template <OperatorName type>
struct ClearPaddedIndices {
  static constexpr Id anchor{"", type.text};
  static constexpr const char* name = "data-dependent sizes";

  static bool apply(const Node& gather, Editor& graph) {
    Extents node(gather, graph);
    const Tensor indices = node.optional_input(1);
    if (!node.has_input(0) || !indices || !node.has_count(indices) ||
        has_valid_padding(node, indices)) {
      return false;
    }
    const int axis = node.axis_of(indices);
    const Tensor cleared =
        graph.add({"lamina",
                   "FillPadding",
                   1,
                   {indices, node.count(indices, axis), node.scalar(0, indices.dtype())},
                   {{"axis", axis}}});
    return graph.replace(0, node.again({node.input(0), cleared})[0]);
  }
};

bool reduces(const Extents& node, int axis) {
  const int rank = node.input(0).rank();
  if (node.is("ArgMax") || node.is("ArgMin")) {
    return node.input(0).axis(node.attribute<int64_t>("axis", 0)) == axis;
  }
  const IndexList axes = find_list(node, "axes", 1).value_or(IndexList{});
  return axes.empty() ? !node.attribute("noop_with_empty_axes", false)
                      : contains(distinct_axes(axes, rank), axis);
}

Outputs reduce_bounded(Extents& node) {
  std::vector<Tensor> inputs = node.inputs();
  const Tensor x = node.input(0);
  const int axis = node.axis_of(x);
  if (axis < 0 || !reduces(node, axis)) return {};
  const float neutral = node.is("ReduceMax") || node.is("ArgMax")   ? -infinity
                        : node.is("ReduceMin") || node.is("ArgMin") ? infinity
                        : node.is("ReduceProd")                     ? 1.0F
                                                                    : 0.0F;
  inputs[0] = node.filled(x, x.dtype() == DType::boolean ? std::max(neutral, 0.0F) : neutral);
  const Tensor y = node.again(inputs)[0];
  if (!node.is("ReduceMean")) return {y};
  require(x.dtype() == DType::f32 || x.dtype() == DType::f64,
          "a mean over that axis must be of floats");
  const Tensor share =
      node.apply("Div", node.cast(node.count(x, axis), x.dtype()), static_cast<float>(x.dim(axis)));
  return {node.add("Div", {y, share})};
}

}  // namespace

LAMINA_REGISTER(Rewrite<"NonZero", non_zero>, Rewrite<"NonMaxSuppression", suppression>,
                Rewrite<"PaddedSuppression", padded_suppression, "lamina">,
                Rewrite<"Compress", compress>, Rewrite<"TopK", top_k>,
                Rewrite<"Gather", gather_from_bounded>,
                Rewrite<"GatherElements", gather_from_bounded>,
                Rewrite<"GatherND", gather_from_bounded>, ClearPaddedIndices<"Gather">,
                ClearPaddedIndices<"GatherElements">, ClearPaddedIndices<"GatherND">,
                Rewrite<"ArgMax", reduce_bounded>, Rewrite<"ArgMin", reduce_bounded>,
                Rewrite<"ReduceMax", reduce_bounded>, Rewrite<"ReduceMin", reduce_bounded>,
                Rewrite<"ReduceSum", reduce_bounded>, Rewrite<"ReduceProd", reduce_bounded>,
                Rewrite<"ReduceMean", reduce_bounded>)

}  // namespace lamina::bounded
