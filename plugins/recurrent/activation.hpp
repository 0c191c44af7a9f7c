#pragma once

#include <vector>

#include "lamina/node.hpp"
#include "recurrent/vector_loops.hpp"

namespace lamina::recurrent {

// One of the functions that ONNX's recurrent operators can name. None uses libm, so that the
// quantized kernels are exact.
struct Activation {
  // Works in place, on the values clamped to -clip and clip.
  void apply(const VectorLoops& loops, float* values, int64_t count, float clip) const;

  float (*function)(float x, float alpha, float beta) = nullptr;
  float alpha = 0, beta = 0;
  // The usual two have a vector loop in place of `function`.
  decltype(&VectorLoops::tanh) loop = nullptr;
};

// Returns the activations of one direction. Each direction has as many as there are `defaults`.
std::vector<Activation> activations_of(const Node& node, const std::vector<std::string>& defaults,
                                       int direction);

}  // namespace lamina::recurrent
