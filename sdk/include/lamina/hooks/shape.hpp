#pragma once

#include "lamina/abi/plugin.h"
#include "lamina/node.hpp"

namespace lamina {

// The argument of the hook `void shape(Shapes& outputs) const`.
class Shapes {
 public:
  explicit Shapes(const lamina_shape_sink& sink) : sink_(sink) {}

  // Setting an output that the node does not have is allowed, and has no effect.
  void set(int output, DType dtype, const Dims& shape) { emit(described(output, dtype, shape)); }
  void set(int output, const Tensor& like) { set(output, like.dtype(), like.shape()); }
  // Describes an output whose extent on `axis` depends on the data, and is at most that of `bound`.
  void set_bounded(int output, DType dtype, const Dims& bound, int axis) {
    lamina_output_shape answer = described(output, dtype, bound);
    answer.bounded = true;
    answer.bounded_axis = axis;
    emit(answer);
  }
  // Describes an output that is f32 in every precision.
  void set_precise(int output, const Dims& shape) {
    lamina_output_shape answer = described(output, DType::f32, shape);
    answer.precise = true;
    emit(answer);
  }
  // Describes an output that the next run gets as that input, unless the model feeds the input
  // itself. Both may still be absent when the hook is first called.
  void set_state(int output, int input, DType dtype, const Dims& shape, bool precise = false) {
    lamina_output_shape answer = described(output, dtype, shape);
    answer.precise = precise;
    answer.is_state = true;
    answer.state_input = input;
    emit(answer);
  }

 private:
  static lamina_output_shape described(int output, DType dtype, const Dims& shape) {
    lamina_output_shape answer{};
    answer.size = sizeof answer;
    answer.output = output;
    answer.dtype = static_cast<lamina_dtype>(dtype);
    answer.shape = shape.abi();
    return answer;
  }
  void emit(const lamina_output_shape& answer) { sink_.output(sink_.context, &answer); }

  const lamina_shape_sink& sink_;
};

}  // namespace lamina
