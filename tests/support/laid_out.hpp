#pragma once

#include <vector>

#include "core/registry/registry.hpp"
#include "tests/support/graph_builder.hpp"

namespace lamina::testing {

// Strides with the axes in `order`, and `gap` unused elements after each innermost run.
Dims strides_in(const Dims& shape, const Dims& order, int64_t gap = 0);

// A graph's one node, of one pass and one output, with the test's choice of strides.
class LaidOut {
 public:
  // `strides` has those of each of the graph's inputs, then those of the output.
  LaidOut(const GraphBuilder& net, Isa isa, std::vector<Dims> strides);

  void run() const;
  // Runs, and fails if the kernel wrote between or behind the output's elements.
  Array result() const;

 private:
  core::Layer layer_;
  core::Dataflow flow_;
  std::vector<Dims> strides_;
  std::vector<core::Blob> memories_;
};

}  // namespace lamina::testing
