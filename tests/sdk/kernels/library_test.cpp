#include "kernels/library.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>

#include "trial.hpp"

namespace lamina::testing {
namespace {

struct Shape {
  int64_t groups, inputs, outputs;  // The channels are those of one group.
  Dims image, window;
  bool is_plain = false;  // Strides and dilations of 1.
};

Dims random_dims(int64_t rank, int64_t most, Dice& dice) {
  Dims dims;
  while (dims.size() < rank) dims.push_back(dice.between(1, most));
  return dims;
}

// Returns a trial with its geometry, and buffers of those types that are not yet filled.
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
  trial.y.zero_points = {zero_point()};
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

Trial int8_trial(const Shape& shape, Dice& dice) {
  const bool is_unsigned = dice.one_in(6);
  const auto y = dice.one_of<DType>(
      {DType::u8, DType::u8, DType::u8, DType::u8, DType::i16, DType::i16, DType::i32, DType::i64});
  Trial trial = laid_out(shape, DType::u8, is_unsigned ? DType::u8 : DType::i8, y, dice);
  // Bundles of four are safe up to 32, pairs up to 64, and NEON's pairs up to 127.
  const int64_t largest = dice.one_of({32, 64, 127, 128}), middle = is_unsigned ? 128 : 0;
  trial.x.fill(0, 255, dice);
  trial.x.zero_points = {static_cast<int32_t>(dice.between(0, 255))};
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

// Emulators run a share of the seeds, which LAMINA_TEST_PERCENT gives.
template <class Choose>
void sweep(int count, Choose choose) {
  const char* percent = std::getenv("LAMINA_TEST_PERCENT");
  const int64_t seeds = ceil_div(int64_t{count} * (percent ? std::stoi(percent) : 100), 100);
  for (unsigned seed = 0; seed < seeds && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(text("seed ", seed));
    Dice dice(seed);
    for (const auto make : {int8_trial, int8_trial, int16_trial, float_trial}) {
      expect_its_definition(make(choose(dice), dice), dice);
    }
  }
}

TEST(KernelLibrary, MultipliesMatrices) {
  sweep(150, [](Dice& dice) {
    return Shape{
        1, dice.one_of({dice.between(1, 70), dice.between(1, 600)}), dice.between(1, 70), {}, {}};
  });
}

TEST(KernelLibrary, ConvolvesWindowsOfOnePixel) {
  sweep(100, [](Dice& dice) {
    const int64_t rank = dice.between(1, 3);
    return Shape{dice.one_of({1, 1, 3}),
                 dice.between(1, 40),
                 dice.between(1, 40),
                 random_dims(rank, rank == 1 ? 300 : 20 / rank, dice),
                 Dims::filled(static_cast<int>(rank), 1),
                 dice.one_in(2)};
  });
}

TEST(KernelLibrary, ConvolvesAnyWindowsAndGroups) {
  sweep(200, [](Dice& dice) {
    const int64_t rank = dice.one_of({1, 2, 2, 2, 3});
    return Shape{dice.one_of({1, 1, 1, 2, 3, 8}), dice.one_of({1, 2, 3, 3, 4, 7, 8, 12, 16, 17}),
                 dice.one_of({1, 2, 4, 8, 9, 16, 24, 33}),
                 random_dims(rank, rank == 1 ? 90 : 20 / rank, dice),
                 random_dims(rank, 6 - rank, dice)};
  });
}

TEST(KernelLibrary, ConvolvesImagesOfSeveralBlocks) {
  sweep(20, [](Dice& dice) {
    return Shape{1,
                 dice.one_of({3, 8}),
                 dice.one_of({5, 17}),
                 {dice.between(9, 20), dice.between(60, 140)},
                 random_dims(2, 4, dice)};
  });
}

// A whole row fills a block here, but the narrower tiles get blocks of several rows.
TEST(KernelLibrary, StridesOverWideImages) {
  sweep(20, [](Dice& dice) {
    return Shape{1, 3, 5, {dice.between(9, 20), dice.between(600, 900)}, {1, 1}};
  });
}

TEST(KernelLibrary, ConvolvesDepthwise) {
  sweep(100, [](Dice& dice) {
    const int64_t rank = dice.one_of({1, 2, 2, 2});
    return Shape{dice.between(1, 50), 1, 1, random_dims(rank, 24, dice),
                 dice.one_in(2) ? Dims::filled(static_cast<int>(rank), dice.one_of({3, 5}))
                                : random_dims(rank, 7, dice)};
  });
}

// Square windows have micro-kernels of their own, which take a long row in several calls.
TEST(KernelLibrary, ConvolvesDepthwiseWithSquareWindows) {
  sweep(60, [](Dice& dice) {
    const bool is_long = dice.one_in(8);
    const int64_t size = dice.one_of({3, 3, 5, 7});
    return Shape{dice.between(1, is_long ? 20 : 70),
                 1,
                 1,
                 {dice.between(1, is_long ? 3 : 9), is_long ? 500 : dice.between(4, 40)},
                 {size, size},
                 dice.one_in(3)};
  });
}

TEST(KernelLibrary, ConvolvesByWinograd) {
  sweep(20, [](Dice& dice) {
    const bool suits_vnni = dice.one_in(4);
    const int64_t side = suits_vnni ? 26 : 15;
    return Shape{suits_vnni ? 1 : dice.one_of({1, 1, 2}),
                 dice.between(suits_vnni ? 32 : 12, 35),
                 dice.between(suits_vnni ? 32 : 8, 40),
                 {side + dice.between(0, 4), side + dice.between(0, 4)},
                 {3, 3},
                 true};
  });
}

// Inputs of 0 and 255, and filters that repeat a pattern along the input channels.
void expect_exact_sums(const Shape& shape, const std::vector<int>& pattern) {
  SCOPED_TRACE(::testing::PrintToString(pattern));
  Dice dice(0);
  Trial trial = laid_out(shape, DType::u8, DType::i8, DType::i32, dice);
  for_each_index(trial.x.shape, [&](const Dims& at) {
    trial.x.set(at, at[2] < 3 || (at[2] == 3 && dice.one_in(2)) ? 0 : 255);
  });
  for_each_index(trial.weights.shape, [&](const Dims& at) {
    trial.weights.set(at, pattern[at[1] % std::ssize(pattern)]);
  });
  expect_its_definition(trial, dice);
}

TEST(KernelLibrary, NeverSaturatesAtTheLimitsOfBundles) {
  for (const int sign : {1, -1}) {
    for (std::vector<int> pattern : std::vector<std::vector<int>>{{32},
                                                                  {64},
                                                                  {64, 65},
                                                                  {127},
                                                                  {32, 32, 0, 0, 32, 33, 0, 0},
                                                                  {0, 0, 127, 0, 0, 0, 0, 2},
                                                                  {127, -127, 1, 1, 2, 0, 1, 1}}) {
      for (int& weight : pattern) weight *= sign;
      expect_exact_sums({1, 24, 17, {9, 3}, {1, 1}, true}, pattern);
      expect_exact_sums({1, 12, 8, {9, 3}, {2, 2}, true}, pattern);
    }
  }
  expect_exact_sums({1, 24, 17, {9, 3}, {1, 1}, true}, {-128});
  for (const int weight : {-128, -127, 127})
    expect_exact_sums({20, 1, 1, {14, 9}, {7, 7}, true}, {weight});
}

// 9 * 114 * 128 is just below the largest sum of weights that Winograd takes, and 116 * 127 above.
TEST(KernelLibrary, KeepsWinogradWithinItsBits) {
  for (const int64_t channels : {114, 116}) {
    for (const int weight : {-128, 127})
      expect_exact_sums({1, channels, 8, {17, 17}, {3, 3}, true}, {weight});
  }
}

// Inputs that are parallel to a filter make the Cauchy-Schwarz inequality an equality. The sum of
// row r is 64 * 4096 * (8170 + r), which reaches 2^31 at r = 22.
TEST(KernelLibrary, LeavesInt32AsSoonAsASumDoes) {
  for (const int sign : {1, -1}) {
    Dice dice(0);
    Trial trial{.x = Buffer(DType::i16, {40, 64}, {0, 1}, dice),
                .weights = Buffer(DType::i16, {70, 64}, {0, 1}, dice),
                .y = Buffer(DType::i64, {40, 70}, {0, 1}, dice)};
    trial.x.scales = {1};
    trial.x.zero_points = {-900};
    trial.weights.fill(sign * 4096, sign * 4096, dice);
    for_each_index(trial.x.shape, [&](const Dims& at) {
      trial.x.set(at, static_cast<double>(8170 + at[0] - 900));
    });
    expect_its_definition(trial, dice);
  }
}

// In this order the terms are 2^24 + 1 + 1 - 2^24 = 0, since each 1 is rounded away. And 4097^2,
// which needs 25 bits, is rounded to 16785408 before that is subtracted.
TEST(KernelLibrary, RoundsEachExactProductAndSumInOrder) {
  Dice dice(0);
  Trial trial = laid_out({1, 6, 20, {}, {}}, DType::f32, DType::f32, DType::f32, dice);
  const double inputs[] = {4096, 1, 1, 4096, 1, 4097},
               weights[] = {4096, 1, 1, -4096, -16785408, 4097};
  for_each_index(trial.x.shape, [&](const Dims& at) { trial.x.set(at, inputs[at[1]]); });
  for_each_index(trial.weights.shape,
                 [&](const Dims& at) { trial.weights.set(at, weights[at[1]]); });
  trial.exact = true;
  trial.known_result = 0;
  expect_its_definition(trial, dice);
}

TEST(KernelLibrary, NamesOperandsThatDisagree) {
  const float values[32] = {};
  float result[32];
  const auto refusal = [&](const AnyView& weights, const AnyView& y) {
    const AnyView x(DType::f32, values, {2, 3}, {3, 1});
    const lamina_convolution call{
        .size = sizeof call, .x = &x, .weights = &weights, .y = &y, .alpha = 1};
    lamina_error error{};
    const lamina_status status =
        kernels::library().run(&call, nullptr, LAMINA_ISA_SCALAR, nullptr, 0, &error);
    return status == LAMINA_OK
               ? std::string()
               : std::string(error.text).substr(sizeof "the kernel library refuses its operands:");
  };
  const AnyView weights(DType::f32, values, {4, 3}, {3, 1}), y(DType::f32, result, {2, 4}, {4, 1});
  EXPECT_EQ(refusal(weights, y), "");
  EXPECT_EQ(refusal(weights.with_axes({1, 0}), y),
            "the weights must have a filter for each channel of y");
  EXPECT_EQ(refusal(AnyView(weights).narrow(1, 0, 2), y),
            "x and the weights must have the same input channels");
  EXPECT_EQ(refusal(weights, AnyView(y).narrow(0, 0)), "y must have the rank and batch of x");
  EXPECT_EQ(refusal(weights, y.stored_in(result, DType::u8)),
            "the type of y does not go with that of x");
}

}  // namespace
}  // namespace lamina::testing
