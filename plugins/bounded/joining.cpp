// Rewrites the operators that bring together tensors of different sources.
#include "bounded/extents.hpp"

namespace lamina::bounded {
namespace {

// Operands that are combined entry by entry must have one real extent, which the run checks. Each
// is gathered by the same indices, and so gets the same source.
Outputs with_one_source(Extents& node) {
  std::vector<Tensor> inputs = node.inputs(), sources, counts;
  int64_t most = INT64_MAX;
  for (const Tensor& x : inputs) {
    const Editor::Bound bound = node.graph().bound_of(x);
    if (bound.axis < 0) continue;
    sources.push_back(bound.source);
    most = std::min(most, x.dim(bound.axis));
  }
  if (std::all_of(sources.begin(), sources.end(),
                  [&](const Tensor& each) { return each == sources[0]; })) {
    return {};
  }
  std::optional<int> from_the_end;
  for (const Tensor& x : inputs) {
    const int axis = node.axis_of(x);
    if (axis < 0) continue;
    require(from_the_end.value_or(x.rank() - axis) == x.rank() - axis,
            "the data would decide two of its extents");
    from_the_end = x.rank() - axis;
    counts.push_back(node.count(x, axis));
  }
  const Tensor indices = node.leading(counts, most);
  for (Tensor& x : inputs) {
    if (const int axis = node.axis_of(x); axis >= 0) x = node.gather(node.padded(x), indices, axis);
  }
  return node.again(inputs);
}

// Joins the padded parts, and gathers their real entries to the front.
Outputs concatenate(Extents& node) {
  std::vector<Tensor> parts = node.inputs(), are_real;
  if (std::none_of(parts.begin(), parts.end(),
                   [&](const Tensor& x) { return node.axis_of(x) >= 0; }))
    return {};
  const int axis = node.input(0).axis(node.attribute<int64_t>("axis"));
  for (const Tensor& x : parts) {
    if (!x) return {};
    if (node.axis_of(x) >= 0 && node.axis_of(x) != axis) return with_one_source(node);
  }
  for (Tensor& x : parts) {
    are_real.push_back(node.add("Less", {node.positions(x.dim(axis)), node.count(x, axis)}));
    x = node.padded(x);
  }
  const Tensor places = node.add("NonZero", {node.add("Concat", are_real, {{"axis", 0}})});
  return {node.gather(node.again(parts)[0], node.add("Squeeze", {places, node.ints({0})}), axis)};
}

Tensor chosen(Extents& node, const Tensor& condition, const Tensor& a, const Tensor& b) {
  require(a.rank() == b.rank(), "its branches give ", a.shape(), " and ", b.shape());
  Dims open;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.dim(axis) != b.dim(axis) || node.axis_of(a) == axis || node.axis_of(b) == axis)
      open.push_back(axis);
  }
  if (open.size() == 0) return node.add("Where", {condition, a, b});
  require(open.size() == 1, "its branches give ", a.shape(), " and ", b.shape());
  const int axis = static_cast<int>(open[0]);
  const Tensor count = node.add("Where", {condition, node.count(a, axis), node.count(b, axis)});
  const Tensor first = node.add(
      "Where", {condition, node.number(0), node.number(b.dim(axis) == 0 ? 0 : a.dim(axis))});
  const Tensor indices =
      node.add("Add", {node.leading({count}, std::max(a.dim(axis), b.dim(axis))), first});
  return node.gather(node.add("Concat", {node.padded(a), node.padded(b)}, {{"axis", axis}}),
                     indices, axis);
}

// Exporters guard a tail with a test such as `boxes.numel() == 0`. Padded tensors are never empty,
// so both branches can run. The inputs are the condition, and then the results of each branch.
Outputs choose_by_extents(Extents& node) {
  const int count = node.output_count();
  if (node.input_count() != 1 + 2 * count || !node.follows_counts(node.input(0))) return {};
  const Tensor condition = node.reshape(node.input(0), {});
  Outputs outputs;
  for (int i = 1; i <= count; ++i)
    outputs.push_back(chosen(node, condition, node.input(i), node.input(count + i)));
  return outputs;
}

template <OperatorName type>
using ByEntry = Rewrite<type, with_one_source>;

}  // namespace

LAMINA_REGISTER(Rewrite<"Concat", concatenate>, Rewrite<"If", choose_by_extents>, ByEntry<"Add">,
                ByEntry<"Sub">, ByEntry<"Mul">, ByEntry<"Div">, ByEntry<"Pow">, ByEntry<"Min">,
                ByEntry<"Max">, ByEntry<"Where">, ByEntry<"And">, ByEntry<"Or">, ByEntry<"Equal">,
                ByEntry<"Less">, ByEntry<"LessOrEqual">, ByEntry<"Greater">,
                ByEntry<"GreaterOrEqual">)

}  // namespace lamina::bounded
