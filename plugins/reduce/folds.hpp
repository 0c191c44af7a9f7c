// The arithmetic of the Reduce operators, on rows of elements. Each operator and type has a table
// of functions, so that the loop nests around them need not be templates.
#pragma once

#include "lamina/node.hpp"

namespace lamina::reduce {

enum class Fold { sum, mean, l1, l2, sum_square, product, max, min };

struct Folder {
  DType accumulator;
  // Sets adjacent accumulators to the identity.
  void (*start)(void* accumulators, int64_t count);
  // Adds a row to the accumulators. If their stride is 0, the whole row goes into one of them. Only
  // the norms use the zero point.
  void (*add)(const void* x, int64_t x_stride, int32_t zero_point, void* accumulators,
              int64_t stride, int64_t count);
  // Writes a row of results from adjacent accumulators, each of `terms` values.
  void (*finish)(const Node& node, int64_t terms, const void* accumulators, void* y,
                 int64_t y_stride, int64_t count);
};

Folder folder_for(Fold fold, const Node& node);

}  // namespace lamina::reduce
