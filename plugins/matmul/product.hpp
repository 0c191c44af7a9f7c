#pragma once

#include "matmul/problem.hpp"

namespace lamina::matmul {

// Runs a GemmProblem on the kernel library. Every axis of the output along which the right matrix
// stays the same counts as rows of one call, so that a stack of inputs shares its packed weights.
class Product {
 public:
  // `problem` must outlive this.
  explicit Product(const GemmProblem& problem);

  void prepare(Host& host);
  void set_granules(Pass& pass) const;
  void scratch(Scratch& scratch) const;
  void run(const Tile& tile) const;

 private:
  // Returns the operands of the call at one index of the axes that are not rows or columns.
  Operands arranged(const Operands& stacks, const Dims& index) const;
  // Returns the extents of y in such a call, from those of the iteration space.
  Dims arranged(const Dims& extents) const;
  Operands stacks_of(const Tile& tile) const;
  void run_each(const Tile& tile, const Operands& stacks, const Dims& calls) const;
  void run_with_addend(const Tile& tile, const Operands& stacks) const;

  const GemmProblem& problem_;
  // The axes of the iteration space in the order in which the library takes x and y.
  Dims x_axes_, y_axes_;
  bool has_packed_weights_;
  // Set for an addend that the library cannot take as its bias. It is added to the raw sums here.
  bool has_other_addend_;
  bool has_planned_tiles_ = false;
  Convolution gemm_;
};

}  // namespace lamina::matmul
