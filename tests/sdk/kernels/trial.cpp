#include "trial.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "lamina/arithmetic.hpp"

namespace lamina::testing {
namespace {

// Returns a tensor's values less their zero points, dense and with axis 1 innermost.
std::vector<int64_t> centred(const Buffer& buffer) {
  std::vector<int64_t> values(static_cast<size_t>(buffer.shape.product()));
  const Dims strides = dense_strides(buffer.shape, channels_last(buffer.shape.size()));
  const View<const std::byte> view(buffer.view());
  for_each_index(buffer.shape, [&](const Dims& index) {
    values[dot(index, strides.begin())] =
        static_cast<int64_t>(buffer.get(index)) - view.zero_point(index[0]);
  });
  return values;
}

template <class Y>
double requantized(const Trial& trial, const Dims& index, int64_t sum) {
  const lamina_epilogue& fused = trial.epilogue;
  const float weight_scale = View<const std::byte>(trial.weights.view()).scale(index[1]);
  const float multiplier = trial.x.scales[0] * weight_scale / trial.y.scales[0] * trial.alpha;
  int32_t q = Grid<Y>(trial.y.scales[0], trial.y.zero_points[0])
                  .clamped(fused.low, fused.high)
                  .requantize(sum, multiplier);
  if (fused.has_table) {
    q = static_cast<int32_t>(
        trial.table.get(trial.table.shape.size() == 1 ? Dims{q} : Dims{index[1], q}));
  }
  if (!fused.has_residual) return q;
  return lamina_add(
      q - fused.addend_zero_point, fused.addend_scale / fused.sum_scale,
      static_cast<int32_t>(trial.residual.get(index)) - fused.residual_zero_point,
      fused.residual_scale / fused.sum_scale,
      Grid<Y>(fused.sum_scale, fused.sum_zero_point).clamped(fused.sum_low, fused.sum_high));
}

double finished(const Trial& trial, const Dims& index, int64_t sum) {
  const lamina_epilogue& fused = trial.epilogue;
  if (trial.y.dtype == DType::u8) return requantized<uint8_t>(trial, index, sum);
  if (trial.y.dtype == DType::i16) return requantized<int16_t>(trial, index, sum);
  if (trial.y.dtype != DType::f32) return static_cast<double>(sum);
  const double result =
      std::clamp<double>(static_cast<double>(sum) * trial.alpha, fused.low, fused.high);
  if (!fused.has_residual) return result;
  return std::clamp<double>(result + trial.residual.get(index), fused.sum_low, fused.sum_high);
}

}  // namespace

Buffer::Buffer(DType type, const Dims& extents, const Dims& order, Dice& dice)
    : dtype(type), shape(extents) {
  Dims outer = shape;
  if (dice.one_in(3)) outer.back() += dice.between(1, 3);
  if (shape.size() > 1 && dice.one_in(3)) outer[1] += dice.between(1, 9);
  strides = dense_strides(outer, order);
  int64_t last = 0;
  for (int axis = 0; axis < shape.size(); ++axis) last += (shape[axis] - 1) * strides[axis];
  // As a float this filler is NaN, which would spoil any sum that it got into.
  bytes.assign(static_cast<size_t>((last + 1) * size_of(dtype) + LAMINA_OVERREAD_BYTES),
               std::byte{0xFF});
}

void Buffer::fill(int64_t low, int64_t high, Dice& dice) {
  for_each_index(
      shape, [&](const Dims& index) { set(index, static_cast<double>(dice.between(low, high))); });
}

double Buffer::get(const Dims& index) const {
  return visit_dtype(dtype, [&]<class T>(T value) {
    std::memcpy(&value, &bytes[dot(index, strides.begin()) * sizeof value], sizeof value);
    return static_cast<double>(value);
  });
}

void Buffer::set(const Dims& index, double value) {
  visit_dtype(dtype, [&]<class T>(T) {
    const auto stored = static_cast<T>(value);
    std::memcpy(&bytes[dot(index, strides.begin()) * sizeof stored], &stored, sizeof stored);
  });
}

AnyView Buffer::view() const {
  if (dtype == DType::unknown) return {};
  AnyView view(dtype, bytes.data(), shape, strides);
  view.quantization = {std::ssize(scales), 0, scales.data(),
                       zero_points.empty() ? nullptr : zero_points.data()};
  return view;
}

Buffer by_definition(const Trial& trial) {
  const std::vector<int64_t> x = centred(trial.x), w = centred(trial.weights);
  const Dims &input = trial.x.shape, window = trial.weights.shape.slice(2);
  const int64_t inputs = trial.weights.shape[1], outputs = trial.y.shape[1],
                taps = window.product();
  Buffer y = trial.y;
  Dims pixels = y.shape;
  pixels[1] = 1;
  for_each_index(pixels, [&](Dims index) {
    std::vector<int64_t> sums(static_cast<size_t>(outputs));
    int64_t number = 0;
    for_each_index(window, [&](const Dims& tap) {
      int64_t pixel = index[0];
      bool is_inside = true;
      for (int axis = 0; axis < window.size(); ++axis) {
        const int64_t at = index[axis + 2] * trial.stride[axis] + tap[axis] * trial.dilation[axis] -
                           trial.pad[axis];
        is_inside = is_inside && at >= 0 && at < input[axis + 2];
        pixel = pixel * input[axis + 2] + at;
      }
      for (int64_t m = 0; m < outputs && is_inside; ++m) {
        const int64_t* seen = x.data() + pixel * input[1] + m / (outputs / trial.groups) * inputs;
        const int64_t* filter = w.data() + (m * taps + number) * inputs;
        sums[m] = std::inner_product(seen, seen + inputs, filter, sums[m]);
      }
      ++number;
    });
    for (index[1] = 0; index[1] < outputs; ++index[1]) {
      const double bias = trial.bias.dtype == DType::unknown ? 0 : trial.bias.get({index[1]});
      y.set(index, trial.known_result.value_or(
                       finished(trial, index, sums[index[1]] + static_cast<int64_t>(bias))));
    }
  });
  return y;
}

}  // namespace lamina::testing
