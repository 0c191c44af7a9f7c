#pragma once

#include "common/planes.hpp"

namespace lamina::elementwise {

// The second operand of the last two is f32 at every precision.
enum class Operation { add, multiply, max, min, divide, prelu };

// Takes an operand to steps of the output. In f32 it changes nothing but, for Sub, the sign.
struct Term {
  float zero_point = 0, multiplier = 1;
};

struct Formula {
  Operation operation;
  Term a, b;  // A product has only the multiplier of `a`.
  Limits limits;
};

struct Kernels {
  void (*combine)(const Formula& formula, Area area, Plane y, Plane a, Plane b);

  static const Kernels portable, avx2, avx512;
};

}  // namespace lamina::elementwise
