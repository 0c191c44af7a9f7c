// One call of the library in plain numbers. A filter is the weights of one output channel, and a
// tap is one position in its window.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>

#include "lamina/abi/arithmetic.h"
#include "lamina/abi/kernel_library.h"
#include "lamina/dtype.hpp"

namespace lamina::kernels {

// Every image has these axes besides its channels. An axis that a view lacks has extent 1.
enum Axis { batch, depth, height, width, axis_count };
using PerAxis = std::array<int64_t, axis_count>;

inline int64_t product(const PerAxis& values) {
  return values[batch] * values[depth] * values[height] * values[width];
}
inline int64_t dot(const PerAxis& a, const PerAxis& b) {
  return a[batch] * b[batch] + a[depth] * b[depth] + a[height] * b[height] + a[width] * b[width];
}
// Steps to the next index in row-major order. After the last one it returns false, back at zero.
inline bool advance(PerAxis& index, const PerAxis& extent, const PerAxis& step = {1, 1, 1, 1}) {
  for (int axis = width; axis >= batch; --axis) {
    if ((index[axis] += step[axis]) < extent[axis]) return true;
    index[axis] = 0;
  }
  return false;
}
// Returns the values that a view has for the axes other than its channels.
PerAxis per_axis(const int64_t* values, int rank, int64_t absent);

// A view of pixels with channels. Its strides count bytes.
struct Image {
  explicit operator bool() const { return dtype != DType::unknown; }
  uint8_t* at(const PerAxis& pixel) const { return data + dot(pixel, stride); }
  bool has_adjacent_channels() const { return channels <= 1 || channel_stride == size_of(dtype); }

  uint8_t* data = nullptr;
  DType dtype = DType::unknown;
  int64_t channels = 0, channel_stride = 0;
  PerAxis extent{}, stride{};
};

// The weights. Their strides count elements.
struct Filters {
  int64_t taps() const { return product(size); }
  float scale(int64_t channel) const {
    return quantization.scales[quantization.count == 1 ? 0 : channel];
  }
  int32_t zero_point(int64_t channel) const {
    if (quantization.zero_points == nullptr) return 0;
    return quantization.zero_points[quantization.count == 1 ? 0 : channel];
  }

  const void* data = nullptr;
  DType dtype = DType::unknown;
  int64_t inputs = 0;  // The input channels of one filter.
  int64_t output_stride = 0, input_stride = 0;
  PerAxis size{}, tap_stride{};
  lamina_quantization quantization{};
  int64_t first_input = 0;  // Where a slice begins among the whole filter's input channels.
};

// What follows the multiplication of a sum, in the terms of y's type. See lamina_epilogue.
struct Epilogue {
  // In f32, NaN stays NaN.
  float clamp(float x) const { return std::min(std::max(x, low), high); }
  float add(float x, float residual) const {
    return std::min(std::max(x + residual, sum_low), sum_high);
  }
  template <std::integral T>
  T add(T q, T residual) const {
    return static_cast<T>(lamina_add(q - addend_zero_point, addend_multiplier,
                                     residual - residual_zero_point, residual_multiplier,
                                     sum_grid));
  }

  // In f32 these bound the result before and after the residual is added.
  float low, high, sum_low, sum_high;
  // For integers these do.
  lamina_grid grid, sum_grid;
  int32_t addend_zero_point, residual_zero_point;
  float addend_multiplier, residual_multiplier;
  const uint8_t* table;
  int64_t table_pitch;  // The bytes from one channel's table to the next, or 0 if they share one.
};

// Channels count from the first of their view, unless a name says otherwise.
struct Problem {
  // Returns null, or the reason why the operands do not make a convolution.
  static const char* check(const lamina_convolution& call);
  explicit Problem(const lamina_convolution& checked);

  bool is_quantized() const { return x.dtype != DType::f32; }
  bool stores_sums() const { return y.dtype == DType::i32 || y.dtype == DType::i64; }
  bool has_constant_weights() const { return w.data != nullptr && (!bias || bias->data); }
  int64_t reach(int axis) const { return (w.size[axis] - 1) * dilation[axis] + 1; }
  // Returns how many inputs along an axis that many outputs read.
  int64_t span(int axis, int64_t outputs) const {
    return (outputs - 1) * stride[axis] + reach(axis);
  }
  // Tells whether no window reaches into the padding.
  bool is_unpadded() const;
  // Tells whether the pixels have no axis besides batch, height and width.
  bool is_planar() const {
    return w.size[depth] == 1 && x.extent[depth] == 1 && y.extent[depth] == 1 && pad[depth] == 0;
  }
  // Tells whether each output channel is a planar convolution of its own input channel.
  bool is_depthwise() const {
    const bool has_one_channel = group_outputs == 0 && y.channels == 1;
    return w.inputs == 1 && (group_outputs == 1 || has_one_channel) && is_planar();
  }
  int64_t filters_per_group() const { return group_outputs == 0 ? y.channels : group_outputs; }
  // Returns the first input channel that an output channel reads.
  int64_t input_of(int64_t channel) const {
    if (group_outputs == 0) return 0;
    return (first_output + channel) / group_outputs * w.inputs - first_input;
  }
  // Returns how many output channels from this one on lie in its group.
  int64_t rest_of_group(int64_t channel) const;

  float multiplier(int64_t channel) const {
    return lamina_multiplier(x_scale, w.scale(channel), y_scale) * alpha;
  }
  float float_bias(int64_t channel) const;
  int64_t integer_bias(int64_t channel) const;

  Image x, y, carried, residual;
  Filters w;
  const lamina_view* bias;
  PerAxis stride, dilation;
  PerAxis pad;                        // How far the first window begins ahead of x.
  int64_t group_outputs;              // 0 if there is only one group.
  int64_t first_input, first_output;  // Where x and y begin in the whole operands.
  int32_t x_zero_point = 0;
  float x_scale = 1, y_scale = 1, alpha;
  bool is_exact;
  Epilogue epilogue{};
};

// Computes any problem, with the widest vectors that `isa` allows.
void run_portable(const Problem& problem, Isa isa);

}  // namespace lamina::kernels
