#include "random_trials.hpp"

#include <algorithm>
#include <cmath>

namespace lamina::testing {
namespace {

// `spread` is about the size of the results, as real values.
void add_epilogue(Trial& trial, float spread, Dice& dice) {
  const DType dtype = trial.y.dtype;
  lamina_epilogue& fused = trial.epilogue;
  fused.sum_low = fused.low = dice.one_in(3) ? std::round(-spread / 4) : -Trial::infinity;
  fused.sum_high = fused.high = dice.one_in(3) ? std::round(spread / 2) : Trial::infinity;
  if (dice.one_in(5)) trial.alpha = -0.5F;
  fused.has_residual = dice.one_in(3);
  trial.residual.fill(dtype == DType::u8 ? 0 : INT16_MIN, dtype == DType::u8 ? 255 : INT16_MAX,
                      dice);
  if (dtype == DType::f32) return;
  const auto zero_point = [&] { return static_cast<int32_t>(dice.between(90, 160)); };
  trial.y.scales = {spread / (dtype == DType::u8 ? 100.0F : 25000.0F)};
  trial.y.zero_points = {dice.one_in(3) ? 0 : zero_point()};  // A ReLU's output has 0.
  fused.addend_scale = trial.y.scales[0];
  fused.residual_scale = 0.75F * fused.addend_scale;
  fused.sum_scale = 1.5F * fused.addend_scale;
  fused.addend_zero_point = dice.one_in(3) ? zero_point() : trial.y.zero_points[0];
  fused.residual_zero_point = zero_point();
  fused.sum_zero_point = zero_point();
  fused.has_table = dtype == DType::u8 && dice.one_in(3);
  if (!fused.has_table) return;
  const Dims entries = dice.one_in(3) ? Dims{trial.y.shape[1], 256} : Dims{256};
  trial.table = Buffer(DType::u8, entries, Dims::iota(entries.size()), dice);
  trial.table.fill(0, 255, dice);
}

void add_bias(Trial& trial, DType dtype, int64_t largest, Dice& dice) {
  trial.bias = Buffer(dtype, {trial.y.shape[1]}, {0}, dice);
  trial.bias.fill(-largest, largest, dice);
}

// Gives the weights one scale or one for each channel, and zero points within `largest` of
// `middle`.
void add_scales(Trial& trial, int64_t middle, int64_t largest, Dice& dice) {
  trial.x.scales = {1};
  for (int64_t count = dice.one_in(3) ? 1 : trial.y.shape[1]; count > 0; --count) {
    trial.weights.scales.push_back(static_cast<float>(dice.between(500, 1000)) / 1000);
    trial.weights.zero_points.push_back(
        static_cast<int32_t>(middle + dice.between(-largest, largest)));
  }
}

float root_of_length(const Trial& trial) {
  return std::sqrt(static_cast<float>(trial.weights.shape.slice(1).product()));
}

}  // namespace

Dims random_dims(int64_t rank, int64_t most, Dice& dice) {
  Dims dims;
  while (dims.size() < rank) dims.push_back(dice.between(1, most));
  return dims;
}

Trial laid_out(const Shape& shape, DType x_dtype, DType weight_dtype, DType y_dtype, Dice& dice) {
  Trial trial{.groups = shape.groups};
  Dims x{shape.image.empty() ? dice.between(1, 40) : dice.one_of({1, 1, 1, 2}),
         shape.groups * shape.inputs};
  Dims y{x[0], shape.groups * shape.outputs}, weights{y[1], shape.inputs};
  for (int axis = 0; axis < shape.image.size(); ++axis) {
    trial.stride.push_back(shape.is_plain ? 1 : dice.one_of({1, 1, 2, 2, 3}));
    trial.dilation.push_back(shape.is_plain ? 1 : dice.one_of({1, 1, 1, 2, 3, 9}));
    const int64_t reach = (shape.window[axis] - 1) * trial.dilation.back() + 1;
    trial.pad.push_back(
        dice.one_of({0, reach / 2, reach / 2, reach / 2, std::min<int64_t>(reach + 1, 4)}));
    const int64_t padded =
        shape.image[axis] + trial.pad.back() + dice.one_of({0, reach / 2, reach / 2});
    x.push_back(shape.image[axis]);
    weights.push_back(shape.window[axis]);
    y.push_back(std::max<int64_t>(padded - reach, 0) / trial.stride.back() + 1);
  }
  // Only the GEMM takes an input whose channels are scattered.
  const bool may_scatter = !shape.is_plain && shape.inputs > 1 && shape.inputs < 12;
  const auto any_order = [&] {
    return dice.one_in(4) ? Dims::iota(x.size()) : channels_last(x.size());
  };
  Dims weight_order = any_order();
  if (dice.one_in(3)) std::swap(weight_order[0], weight_order.back());
  trial.x = Buffer(x_dtype, x, may_scatter ? any_order() : channels_last(x.size()), dice);
  trial.weights = Buffer(weight_dtype, weights, weight_order, dice);
  trial.y = Buffer(y_dtype, y, channels_last(x.size()), dice);
  trial.residual = Buffer(y_dtype, y, any_order(), dice);
  return trial;
}

Trial int8_trial(const Shape& shape, Dice& dice) {
  const bool is_unsigned = dice.one_in(6);
  const auto y = dice.one_of<DType>(
      {DType::u8, DType::u8, DType::u8, DType::u8, DType::i16, DType::i16, DType::i32, DType::i64});
  Trial trial = laid_out(shape, DType::u8, is_unsigned ? DType::u8 : DType::i8, y, dice);
  // Bundles of four are safe up to 32, pairs up to 64, and NEON's pairs up to 127.
  const int64_t largest = dice.one_of({32, 64, 127, 128}), middle = is_unsigned ? 128 : 0;
  trial.x.fill(0, 255, dice);
  trial.x.zero_points = {static_cast<int32_t>(dice.one_in(3) ? 0 : dice.between(0, 255))};
  trial.weights.fill(middle - largest, middle + largest - 1, dice);
  add_scales(trial, middle, dice.one_of({0, 0, 0, 0, 5, 127}), dice);
  const float spread = 100 * static_cast<float>(largest) * root_of_length(trial);
  if (!dice.one_in(4)) add_bias(trial, DType::i32, static_cast<int64_t>(spread / 3), dice);
  if (size_of(y) <= 2) add_epilogue(trial, dice.one_in(20) ? 0x1p-12F : spread, dice);
  trial.has_constant_weights = !dice.one_in(is_unsigned ? 2 : 8);
  return trial;
}

Trial int16_trial(const Shape& shape, Dice& dice) {
  const auto y = dice.one_of<DType>({DType::i16, DType::i16, DType::i16, DType::u8, DType::i64});
  Trial trial = laid_out(shape, DType::i16, DType::i16, y, dice);
  const int64_t largest = dice.one_of({100, 4096, 4096, 8192, 32768});
  // At the ends of the range, a sum that is left in int32 for one step too many overflows.
  const bool is_extreme = dice.one_in(4);
  trial.x.fill(INT16_MIN, is_extreme ? INT16_MIN + 9 : INT16_MAX, dice);
  trial.x.zero_points = {static_cast<int32_t>(dice.one_of({INT16_MIN, -900, 0, INT16_MAX}))};
  // Real inputs stay near their zero point but for a few, which lets most pixels' sums stay in
  // int32.
  const int64_t calm = is_extreme || dice.one_in(2) ? 0 : dice.one_of({4, 16, 64});
  for_each_index(trial.x.shape, [&](const Dims& at) {
    if (calm == 0 || (at[0] + at.back() * (at.size() > 2)) % 13 == 0) return;
    const double zero_point = trial.x.zero_points[0];
    trial.x.set(
        at, zero_point + std::trunc((trial.x.get(at) - zero_point) / static_cast<double>(calm)));
  });
  trial.weights.fill(-largest, is_extreme ? -largest / 2 : largest - 1, dice);
  add_scales(trial, 0, dice.one_of({0, 0, 0, 32767}), dice);
  float spread = 30000 * static_cast<float>(largest) * root_of_length(trial);
  if (is_extreme) spread *= 2 * root_of_length(trial);
  if (!dice.one_in(4))
    add_bias(trial, DType::i64, std::min(static_cast<int64_t>(spread), int64_t{1} << 43), dice);
  if (y != DType::i64) add_epilogue(trial, spread, dice);
  trial.has_constant_weights = !dice.one_in(6);
  return trial;
}

Trial float_trial(const Shape& shape, Dice& dice) {
  Trial trial =
      laid_out(shape, DType::f32, dice.one_in(8) ? DType::i8 : DType::f32, DType::f32, dice);
  trial.x.fill(-9, 9, dice);
  trial.weights.fill(-9, 9, dice);
  if (!dice.one_in(4)) add_bias(trial, DType::f32, 99, dice);
  add_epilogue(trial, 30 * root_of_length(trial), dice);
  trial.has_constant_weights = !dice.one_in(6);
  // Winograd's transforms round. Any product that is lost or misplaced is at least 1.
  if (shape.window == Dims{3, 3} || shape.window == Dims{1, 3, 3}) trial.tolerance = 0.2;
  return trial;
}

}  // namespace lamina::testing
