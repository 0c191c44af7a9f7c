#pragma once

#include "lamina/index_lists.hpp"
#include "lamina/plugin.hpp"

namespace lamina::reduce {

// Which axes of an input a layer reduces. The iteration space is the input.
struct ReducedAxes {
  ReducedAxes(const Node& node, const Dims& reduced)
      : input(node.input(0).shape()), axes(reduced), keeps(node.attribute("keepdims", true)) {}

  // The extents of a box of the input, with 1 on the reduced axes.
  Dims points(Dims extents) const {
    for (const int64_t axis : axes) extents[axis] = 1;
    return extents;
  }
  int64_t count() const {
    int64_t product = 1;
    for (const int64_t axis : axes) product *= input[axis];
    return product;
  }
  // Whether tiles of these extents may be both first and last, and so get no accumulators.
  bool is_whole(const Dims& extents) const {
    for (const int64_t axis : axes) {
      if (extents[axis] < input[axis]) return false;
    }
    return true;
  }

  Dims output() const {
    Dims shape;
    for (int axis = 0; axis < input.size(); ++axis) {
      if (keeps || !contains(axes, axis)) shape.push_back(points(input)[axis]);
    }
    return shape;
  }
  AxisMaps output_maps() const {
    AxisMaps maps;
    for (int axis = 0; axis < input.size(); ++axis) {
      if (!contains(axes, axis)) {
        maps.push_back(same(axis));
      } else if (keeps) {
        maps.push_back(whole());
      }
    }
    return maps;
  }
  // The output's strides, by the input's axes.
  Dims output_strides(const lamina_view& y) const {
    Dims strides;
    for (int axis = 0, own = 0; axis < input.size(); ++axis) {
      strides.push_back(keeps || !contains(axes, axis) ? y.stride[own++] : 0);
    }
    return strides;
  }

  // Adds the layer's pass. An empty reduced axis gets extent 1 in the iteration space, so that
  // there is still a tile to write the identity.
  Pass& add_pass(Dataflow& flow) const {
    Dims space = input;
    for (const int64_t axis : axes) space[axis] = std::max<int64_t>(space[axis], 1);
    Pass& pass = flow.pass(space).writes(0, output_maps());
    if (count() > 0) pass.reads(0, same_axes(input.size()));
    for (const int64_t axis : axes) pass.reduction(static_cast<int>(axis));
    return pass;
  }

  Dims input, axes;
  bool keeps;
};

}  // namespace lamina::reduce
