#pragma once

#include "lamina/abi/plugin.h"
#include "lamina/node.hpp"

namespace lamina {

// void shape(Shapes& outputs) const
class Shapes {
 public:
  explicit Shapes(const lamina_shape_sink& sink) : sink_(sink) {}

  // What is said of an absent output is ignored.
  void set(int output, DType dtype, const Dims& shape) { emit(output, dtype, shape, false, 0); }
  void set(int output, const Tensor& like) { set(output, like.dtype(), like.shape()); }
  // The data decide the extent of `axis`, up to the one in `bound`.
  void set_bounded(int output, DType dtype, const Dims& bound, int axis) {
    emit(output, dtype, bound, true, axis);
  }

 private:
  void emit(int output, DType dtype, const Dims& shape, bool bounded, int axis) {
    const lamina_output_shape answer{sizeof answer, output,  static_cast<lamina_dtype>(dtype),
                                     shape.abi(),   bounded, axis};
    sink_.output(sink_.context, &answer);
  }

  const lamina_shape_sink& sink_;
};

}  // namespace lamina
