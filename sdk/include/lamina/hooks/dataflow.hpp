#pragma once

#include <vector>

#include "lamina/abi/dataflow.h"
#include "lamina/node.hpp"

namespace lamina {

// The hook `Range range(const RangeQuery& query) const` returns the indices that a tile touches on
// an axis that is mapped by callback().
using Range = lamina_range;
using RangeQuery = lamina_range_query;

// How each axis of an operand follows the iteration space. An empty list means all of the operand.
using AxisMap = lamina_axis_map;
using AxisMaps = std::vector<AxisMap>;

inline AxisMap whole() { return {LAMINA_MAP_WHOLE, 0, 0, 0, 0, 0, 0}; }
inline AxisMap same(int axis) { return {LAMINA_MAP_SAME, axis, 0, 0, 0, 0, 0}; }
inline AxisMap callback(int axis) { return {LAMINA_MAP_CALLBACK, axis, 0, 0, 0, 0, 0}; }

// Index i touches (i / repeat) * stride - pad + k * dilation, for 0 <= k < size.
struct Window {
  int64_t size = 1, stride = 1, dilation = 1, pad = 0, repeat = 1;
};
inline AxisMap window(int axis, const Window& w) {
  return {LAMINA_MAP_WINDOW, axis, w.size, w.stride, w.dilation, w.pad, w.repeat};
}

// Returns the maps of an operand that has the same axes as the iteration space.
inline AxisMaps same_axes(int rank) {
  AxisMaps maps(static_cast<size_t>(rank));
  for (int axis = 0; axis < rank; ++axis) maps[static_cast<size_t>(axis)] = same(axis);
  return maps;
}

// Returns the maps of an operand that is broadcast to the iteration space by NumPy's rules.
inline AxisMaps broadcast_axes(const Dims& operand, const Dims& space) {
  AxisMaps maps;
  for (int axis = 0; axis < operand.size(); ++axis) {
    const int along = axis + space.size() - operand.size();
    maps.push_back(operand[axis] == space[along] ? same(along) : whole());
  }
  return maps;
}

enum class Merge : int32_t {
  never = LAMINA_MERGE_NEVER,
  add = LAMINA_MERGE_ADD,
  max = LAMINA_MERGE_MAX,
  min = LAMINA_MERGE_MIN,
  // This needs the hook `void merge(int pass, void* into, const void* from, int64_t points) const`.
  custom = LAMINA_MERGE_CUSTOM,
};

// Describes one pass. Its axes are parallel unless they are declared otherwise. An access to an
// absent operand is ignored.
class Pass {
 public:
  Pass(int index, const Dims& extent) : index_(index) {
    accesses_.reserve(4);
    pass_.size = sizeof pass_;
    pass_.rank = extent.size();
    for (int axis = 0; axis < extent.size(); ++axis) pass_.extent[axis] = extent[axis];
  }

  Pass& reduction(int axis) { return set_kind(axis, LAMINA_AXIS_REDUCTION); }
  Pass& sequential(int axis) { return set_kind(axis, LAMINA_AXIS_SEQUENTIAL); }
  Pass& granule(int axis, int64_t multiple) {
    pass_.granule[axis] = multiple;
    return *this;
  }
  template <class T>
  Pass& accumulate(Merge merge, int64_t per_point = 1) {
    pass_.accumulator_dtype = static_cast<lamina_dtype>(dtype_of<T>());
    pass_.accumulator_count = per_point;
    pass_.merge = static_cast<lamina_merge>(merge);
    return *this;
  }

  Pass& reads(int input, const AxisMaps& maps = {}) {
    return add(LAMINA_OPERAND_INPUT, input, LAMINA_ACCESS_READ, maps);
  }
  Pass& fetches(int input) { return add(LAMINA_OPERAND_INPUT, input, LAMINA_ACCESS_FETCH, {}); }
  Pass& writes(int output, const AxisMaps& maps = {}) {
    return add(LAMINA_OPERAND_OUTPUT, output, LAMINA_ACCESS_WRITE, maps);
  }
  Pass& reads_kept(int buffer, const AxisMaps& maps = {}) {
    return add(LAMINA_OPERAND_KEPT, buffer, LAMINA_ACCESS_READ, maps);
  }
  Pass& writes_kept(int buffer, const AxisMaps& maps = {}) {
    return add(LAMINA_OPERAND_KEPT, buffer, LAMINA_ACCESS_WRITE, maps);
  }
  Pass& fetches_kept(int buffer) {
    return add(LAMINA_OPERAND_KEPT, buffer, LAMINA_ACCESS_FETCH, {});
  }
  // The maps give the region in which a tile may store.
  Pass& stores(int output, const AxisMaps& maps = {}) {
    return add(LAMINA_OPERAND_OUTPUT, output, LAMINA_ACCESS_STORE, maps);
  }
  Pass& stores_kept(int buffer, const AxisMaps& maps = {}) {
    return add(LAMINA_OPERAND_KEPT, buffer, LAMINA_ACCESS_STORE, maps);
  }

  void emit(const lamina_dataflow_sink& sink) const {
    sink.pass(sink.context, &pass_);
    for (const lamina_access& access : accesses_) sink.access(sink.context, &access);
  }

 private:
  Pass& set_kind(int axis, lamina_axis_kind kind) {
    pass_.kind[axis] = kind;
    return *this;
  }
  Pass& add(lamina_operand_kind operand, int index, lamina_access_mode mode, const AxisMaps& maps) {
    require(maps.size() <= max_rank, "an operand has at most 8 axes");
    lamina_access access{sizeof access, index_, operand, index, mode, 0, {}};
    for (const AxisMap& map : maps) access.axes[access.rank++] = map;
    accesses_.push_back(access);
    return *this;
  }

  int index_;
  lamina_pass pass_{};
  std::vector<lamina_access> accesses_;
};

// The argument of the hook `void dataflow(Dataflow& flow) const`. See abi/dataflow.h.
class Dataflow {
 public:
  // Adds a pass over an iteration space of that extent. The reference is valid until the next pass
  // is added.
  Pass& pass(const Dims& extent) {
    return passes_.emplace_back(static_cast<int>(passes_.size()), extent);
  }
  // Adds the single pass of a layer whose inputs all broadcast to output 0.
  Pass& elementwise(const Node& node) {
    const Dims space = node.output().shape();
    Pass& only = pass(space).writes(0, same_axes(space.size()));
    for (int i = 0; i < node.input_count(); ++i) {
      if (node.has_input(i)) only.reads(i, broadcast_axes(node.input(i).shape(), space));
    }
    return only;
  }

  void emit(const lamina_dataflow_sink& sink) const {
    for (const Pass& each : passes_) each.emit(sink);
  }

 private:
  std::vector<Pass> passes_;
};

}  // namespace lamina
