// The arithmetic of the Reduce operators, on rows of elements. One table of functions per type
// keeps the loop nests out of the templates.
#pragma once

#include "lamina/node.hpp"

namespace lamina {

enum class Fold { sum, mean, l1, l2, sum_square, product, max, min };

struct Folder {
  DType accumulator;
  // Sets adjacent accumulators to the identity.
  void (*start)(void* accumulators, int64_t count);
  // With an accumulator stride of 0, the whole row goes into one. Only norms need the zero point.
  void (*add)(const void* x, int64_t x_stride, int32_t zero_point, void* accumulators,
              int64_t stride, int64_t count);
  // Writes a row of results from adjacent accumulators, each of `terms` values.
  void (*finish)(const Node& node, int64_t terms, const void* accumulators, void* y,
                 int64_t y_stride, int64_t count);
};

Folder folder_for(Fold fold, const Node& node);

}  // namespace lamina
