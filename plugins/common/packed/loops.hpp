// What the product's driver asks of an instruction set.
#pragma once

#include "common/packed/product.hpp"

namespace lamina::packed {

// As many rows as stay in cache while every panel passes over them.
struct Batch {
  static constexpr int most_rows = 240;
  static constexpr int spare_rows = 6;  // They repeat the last, so that a block may read past it.

  const Weights* weights;
  const Finish* finish;
  const uint8_t* table;
  const int64_t* segments;
  int64_t first_column, columns;
  int rows;
  const std::byte* left[most_rows + spare_rows];
  std::byte* y[most_rows];
  const std::byte* residual[most_rows];
};

struct Loops {
  int64_t float_width, integer_width;
  void (*multiply_floats)(const Batch& batch);
  void (*multiply_integers)(const Batch& batch);
  void (*multiply_vector)(const void* left, int64_t depth, const Source& source, int64_t columns,
                          const Place& place, const Finish& finish, const uint8_t* table);

  static const Loops avx2, avx512, avx512vnni, neon;
};

}  // namespace lamina::packed
