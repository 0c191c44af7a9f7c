#pragma once

#include <vector>

#include "elements.hpp"
#include "lamina/index_lists.hpp"

namespace lamina::shape {

// The base of the layers that are views, which only rearrange their input. Each constructor gives
// the shape and the strided index map of every output. The scheduler turns those maps into aliases
// or tiled copies, so the kernel here runs only on whole inputs: in constant folding, in
// calibration and in the reference executor.
class Rearrangement : public Mover<Rearrangement> {
 public:
  void shape(Shapes& outputs) const;
  void quantization(Roles& roles) const;
  void dataflow(Dataflow& flow) const;
  void traits(Traits& traits) const;
  void move(const Tile& tile) const;

 protected:
  explicit Rearrangement(const Node& node) : x(node.input(0)) {}

  void add_output(const Dims& shape, const IndexMap& map);
  // Adds an output that has the same elements in the same order.
  void add_reshaped(const Dims& shape);
  // Adds an output that is the input reshaped to `factors`, transposed by `order`, and reshaped to
  // `shape`.
  void add_permuted(const Dims& factors, const Dims& order, const Dims& shape);
  // Adds an output whose index i on each axis is the input's index first + i * step.
  void add_sliced(const Dims& shape, const Dims& first, const Dims& step);

  Tensor x;

 private:
  struct Output {
    Dims shape;
    IndexMap map;
  };
  std::vector<Output> outputs_;
};

}  // namespace lamina::shape
