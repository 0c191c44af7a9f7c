// Rewrites the operators that measure a bounded tensor, and those that take a shape which the model
// computes from such a measure.
#include "bounded/extents.hpp"

namespace lamina::bounded {
namespace {

Outputs shape_of(Extents& node) {
  const Tensor x = node.input(0);
  if (node.axis_of(x) < 0) return {};
  const Tensor shape = node.real_shape(x);
  if (node.is("Size")) return {node.add("ReduceProd", {shape}, {{"keepdims", 0}})};
  return {node.slice(shape, 0, node.attribute<int64_t>("start", 0),
                     node.attribute<int64_t>("end", x.rank()))};
}

// A part of a shape that holds only the other axes' extents is a constant.
Outputs fixed_part_of_shape(Extents& node) {
  const Tensor list = node.input(0);
  if (!is_index_type(list.dtype()) || list.rank() != 1 || !node.follows_counts(list)) return {};
  std::vector<Tensor> inputs = node.inputs();
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (inputs[i] && !inputs[i].is_constant()) return {};
  }
  const std::optional<Envelope> values = node.envelope(list);
  if (!values) return {};
  inputs[0] = node.positions(list.count());
  const Tensor places = node.again(inputs)[0];
  IndexList part = places.ints();
  for (int64_t& value : part) {
    if (contains(values->varying, value)) return {};
    value = values->at_bounds[value];
  }
  return {node.cast(node.graph().constant(places.shape(), part), list.dtype())};
}

// Returns the axis of `y` that takes the place of the bounded one of `x`, bounded. `y` is the
// padded `x` in another shape.
Tensor with_bound_of(Extents& node, const Tensor& x, const Tensor& y, int axis) {
  const int from = node.axis_of(x);
  require(x.shape().slice(0, from).product() == y.shape().slice(0, axis).product() && y.count() > 0,
          "it would mix the real entries with those beyond them");
  const Tensor elements =
      node.add("Mul", {node.count(x, from), node.number(x.shape().slice(from + 1).product())});
  return node.first(y, axis,
                    node.add("Div", {elements, node.number(y.shape().slice(axis + 1).product())}));
}

Outputs reshape_bounded(Extents& node) {
  const Tensor x = node.input(0), shape = node.optional_input(1);
  const int from = node.axis_of(x);
  const std::optional<Envelope> values = from >= 0 && shape ? node.envelope(shape) : std::nullopt;
  if (!values) return {};
  const Dims given = Dims::of(values->at_bounds);
  const Tensor y = node.again({node.padded(x), node.ints(given)})[0];
  // The axis that grows with the data is the computed one, the inferred one, or the copied one.
  int axis = static_cast<int>(std::find(given.begin(), given.end(), -1) - given.begin());
  if (axis == given.size() && from < given.size() && given[from] == 0) axis = from;
  if (values->varying.size() > 0) axis = static_cast<int>(values->varying[0]);
  require(values->varying.size() <= 1 && axis < given.size(),
          "exactly one extent of the new shape must follow the data");
  if (!shape.is_constant() && y.dim(axis) == x.dim(from) && x.dim(from) > 1) {
    return {node.reshape(x, y.shape())};
  }
  return {with_bound_of(node, x, y, axis)};
}

Outputs flatten_bounded(Extents& node) {
  const Tensor x = node.input(0);
  if (node.axis_of(x) < 0) return {};
  const auto split = node.attribute<int64_t>("axis", 1);
  const bool is_in_rows = node.axis_of(x) < (split < 0 ? split + x.rank() : split);
  return {with_bound_of(node, x, node.again({node.padded(x)})[0], is_in_rows ? 0 : 1)};
}

// Expand and ConstantOfShape, as in full_like(scores, label). The shape is their last input.
Outputs fill_shape(Extents& node) {
  std::vector<Tensor> inputs = node.inputs();
  const Tensor shape = inputs.back();
  const std::optional<Envelope> values =
      node.follows_counts(shape) ? node.envelope(shape) : std::nullopt;
  if (!values) return {};
  require(values->varying.size() <= 1, "only one extent of the shape may follow the data");
  inputs.back() = node.ints(Dims::of(values->most));
  const Tensor y = node.again(inputs)[0];
  if (values->varying.size() == 0) return {y};
  const int64_t place = values->varying[0];
  const int axis = y.rank() - static_cast<int>(shape.count() - place);
  if (node.axis_of(y) == axis) return {y};
  return {node.first(y, axis, node.as_count(node.gather(shape, node.number(place), 0)))};
}

Outputs range_to_count(Extents& node) {
  const Tensor start = node.input(0), limit = node.optional_input(1), step = node.optional_input(2);
  if (!node.follows_counts(limit) || !start.is_constant() || !step.is_constant()) return {};
  require(step.floats() == std::vector{1.0F} && is_index_type(start.dtype()),
          "up to a limit that the data decide, it must count integers by 1");
  const Tensor offset = node.as_count(start);
  const Tensor count =
      node.add("Max", {node.add("Sub", {node.as_count(limit), offset}), node.number(0)});
  const Tensor indices = node.leading({count}, node.envelope(count).value().most[0]);
  return {node.cast(node.add("Add", {indices, offset}), start.dtype())};
}

Tensor slice_one_axis(Extents& node, const Tensor& x, int axis, const Tensor& start,
                      const Tensor& end) {
  const Tensor length = node.count(x, axis), zero = node.number(0);
  const auto place = [&](const Tensor& given) {
    const Tensor index = node.add("Min", {node.as_count(given), length});
    const Tensor counted = node.add(
        "Where", {node.add("Less", {index, zero}), node.add("Add", {index, length}), index});
    return node.add("Max", {counted, zero});
  };
  const Tensor first = place(start);
  const Tensor count = node.add("Max", {node.add("Sub", {place(end), first}), zero});
  const Tensor indices = node.add("Add", {node.leading({count}, x.dim(axis)), first});
  return node.gather(node.axis_of(x) == axis ? node.padded(x) : x,
                     node.add("Min", {indices, node.number(x.dim(axis) - 1)}), axis);
}

Outputs slice_bounded(Extents& node) {
  if (Outputs fixed = fixed_part_of_shape(node); !fixed.empty()) return fixed;
  Tensor y = node.input(0);
  const Tensor starts = node.optional_input(1), ends = node.optional_input(2);
  const bool has_computed_limits = node.follows_counts(starts) || node.follows_counts(ends);
  if (!starts || !ends || (node.axis_of(y) < 0 && !has_computed_limits)) return {};
  const Dims all = Dims::iota(static_cast<int>(std::min<int64_t>(starts.count(), max_rank)));
  const Dims axes = distinct_axes(
      find_list(node, "axes", 3).value_or(IndexList(all.begin(), all.end())), y.rank());
  const IndexList steps = find_list(node, "steps", 4).value_or(IndexList(axes.size(), 1));
  require(starts.count() == axes.size() && ends.count() == axes.size() &&
              std::ssize(steps) == axes.size(),
          "its starts, ends, axes and steps must be as many");
  for (int i = 0; i < axes.size(); ++i) {
    const Tensor start = node.slice(starts, 0, i, i + 1), end = node.slice(ends, 0, i, i + 1);
    const int axis = static_cast<int>(axes[i]);
    // Of several axes, each becomes a Slice of its own, which comes here only if it must.
    if (axes.size() > 1) {
      y = node.add("Slice", {y, start, end, node.ints({axis}), node.ints({steps[i]})});
      continue;
    }
    if (node.axis_of(y) != axis && !has_computed_limits) return {};
    require(steps[i] == 1, "a slice of that axis must have the step 1");
    y = slice_one_axis(node, y, axis, start, end);
  }
  return {y};
}

}  // namespace

LAMINA_REGISTER(Rewrite<"Shape", shape_of>, Rewrite<"Size", shape_of>,
                Rewrite<"Gather", fixed_part_of_shape>, Rewrite<"Slice", slice_bounded>,
                Rewrite<"Reshape", reshape_bounded>, Rewrite<"Flatten", flatten_bounded>,
                Rewrite<"Expand", fill_shape>, Rewrite<"ConstantOfShape", fill_shape>,
                Rewrite<"Range", range_to_count>)

}  // namespace lamina::bounded
