// The checks of one node. Each throws a Fault at the first broken promise. `whole` is the node's
// result when it runs whole, without stresses.
#pragma once

#include <set>

#include "core/tools/examples/specimen.hpp"

namespace lamina::core::validator {

using Precisions = std::set<Precision>;

// How many random trials a check runs, and the seed that they are drawn from.
struct TrialBudget {
  uint64_t seed = 0;
  int trials = 0;

  TrialBudget reduced() const { return {seed + 1, (trials + 1) / 2}; }
};

// Checks that no tiling, layout, thread or instruction set changes the result.
void check_tilings(const Specimen& specimen, const Result& whole, const TrialBudget& budget);
// Checks that the result is what the layer's traits, and its claim to be linear, say that it is.
void check_traits(const Specimen& specimen, const Result& whole, const TrialBudget& budget);
// Checks that the epilogues which the layer accepts change the result as separate layers would.
void check_epilogues(const Specimen& specimen, const Result& whole, const TrialBudget& budget);
// Checks that a layer whose kernel is exact calls no inexact function of libm, when it is created,
// prepared or run.
void check_exactness(const Specimen& specimen);
// Checks that the kernel takes constants from its tile, where transfers have brought them.
void check_constants(const Specimen& specimen, const Result& whole);
// Runs the node whole, makes the checks above, and returns its result. A new check of one node is a
// file with a function like those, and a line in check_node.cpp.
Result check_node(const Specimen& specimen, const TrialBudget& budget);

// Checks that each weight of an f32 node multiplies the tensor, and has the bias, that it names.
void check_weights(const Specimen& specimen);

// Quantizes an f32 node, and applies check_node() to each quantized version. Also checks that those
// compute what the f32 node does. Returns the precisions that the node could be quantized to.
Precisions check_quantized(const Specimen& specimen, const Result& whole,
                           const TrialBudget& budget);
// Checks a service, which is a layer that Lamina inserts itself, with the types that it may be
// given.
void check_service(const Specimen& specimen, lamina_service service, const TrialBudget& budget);

struct Rewritten {
  std::vector<Array> outputs;
  bool was_compared = false;  // False if the pattern cannot run as it is written.
};
// Checks that the library's rewrite of that index applies to the specimen and keeps its result.
Rewritten check_rewrite(const Specimen& anchor, int index);

}  // namespace lamina::core::validator
