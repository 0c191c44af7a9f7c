#pragma once

#include "lamina/epilogue.hpp"

namespace lamina::packed {

// All that happens to a sum on its way to memory, in the form that vector loops want.
struct Finish {
  Finish() = default;  // Stores floats as they are.
  explicit Finish(const Node& node);

  DType dtype = DType::f32;
  // Real values in f32, and otherwise steps from the zero point.
  float low = -infinity, high = infinity, sum_low = -infinity, sum_high = infinity;
  int32_t zero_point = 0, addend_zero_point = 0, residual_zero_point = 0, sum_zero_point = 0;
  float addend_multiplier = 0, residual_multiplier = 0;
};

// Where one row of results goes. Its columns lie side by side, also in the residual.
struct Place {
  std::byte* y = nullptr;
  const std::byte* residual = nullptr;
};

// Output 0 of a tile, with the operands of its epilogue.
class Destination {
 public:
  Destination(const Tile& tile, int column_axis);

  const uint8_t* table() const { return table_; }
  Place at(const Dims& index) const;
  // In bytes.
  int64_t stride(int axis) const { return y_.stride[axis] * element_bytes_; }
  int64_t residual_stride(int axis) const {
    return residual_ ? residual_->stride[axis] * element_bytes_ : 0;
  }
  // Call it last. It adds a residual that at() left out because its columns lie apart.
  void complete(const Node& node) const;

 private:
  const lamina_view& y_;
  const lamina_view *residual_ = nullptr, *scattered_residual_ = nullptr;
  const uint8_t* table_ = nullptr;
  int64_t element_bytes_;
};

}  // namespace lamina::packed
