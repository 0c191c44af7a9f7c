// Where a detector's values lie, in its outputs and in the tensors that those are copied from.
#pragma once

#include <map>
#include <optional>

#include "core/graph/links.hpp"
#include "core/io/image_input.hpp"
#include "core/registry/registry.hpp"

namespace lamina::core::detector {

// Evenly spaced elements of a tensor, seen as [rows, columns, anchors, values]. The one at index i
// is element offset + dot(i, steps), in the tensor's row-major order.
struct Part {
  int output = 0;  // Which of the model's outputs holds it.
  int64_t offset = 0;
  Dims shape, steps;

  int64_t values() const { return shape[3]; }
  int64_t element(const Dims& index) const { return offset + dot(index, steps.begin()); }
  // Keeps `count` of each anchor's values, from `first` on.
  Part cut(int64_t first, int64_t count) const {
    return {output, offset + first * steps[3], {shape[0], shape[1], shape[2], count}, steps};
  }
};

// Follows elements back through the layers that only move them: views, concatenations and
// conversions. The graph must be resolved, and outlive the tracer unchanged.
class Tracer {
 public:
  Tracer(const Graph& graph, const Registry& registry);

  // The node that computes an element of an output, or null if it is an input's or a constant's.
  const Node* origin(int output, int64_t element);

  // Returns the earliest tensor that holds the part's real values exactly and evenly spaced, and
  // changes the part to describe them there.
  TensorId earliest_copy(Part& part);

 private:
  struct Element {
    TensorId tensor;
    int64_t index;
  };
  struct Mover {
    Traits traits;
    bool converts = false;
  };

  const Mover& mover_of(int node);
  std::optional<Element> source_of(Element element);
  bool keeps_values(TensorId from, TensorId to) const;

  const Graph& graph_;
  const Registry& registry_;
  Links links_;
  std::map<int, Mover> movers_;  // By node.
};

}  // namespace lamina::core::detector
