#include "kernels/library.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>

#include "core/registry/isa.hpp"
#include "kernels/in_place/library.hpp"
#include "random_trials.hpp"
#include "runner.hpp"

namespace lamina::testing {
namespace {

// Checks every instruction set of this CPU, and the plain micro-kernels of the firmware's library.
void expect_its_definition(const Trial& trial, Dice& dice) {
  const Buffer expected = by_definition(trial);
  for (const Isa isa : core::supported_isas()) {
    EXPECT_EQ(fault_in(trial, expected, kernels::library(), isa, dice), "") << name_of(isa);
  }
  const lamina_kernel_library& in_place = kernels::in_place_library<true, true, true>();
  EXPECT_EQ(fault_in(trial, expected, in_place, Isa::scalar, dice), "") << "in place";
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

TEST(KernelLibrary, MultipliesTheMatricesOfAttention) {
  for (unsigned seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(text("seed ", seed));
    Dice dice(seed);
    Trial trial = int16_trial({1, dice.between(1, 100), dice.between(1, 70), {}, {}}, dice);
    const auto fill_near_zero_point = [&](Buffer& operand) {
      const int64_t reach = dice.one_of({500, 4000, 16000}), zero = dice.between(-9000, 9000);
      operand.scales.resize(1);
      operand.zero_points = {static_cast<int32_t>(zero)};
      operand.fill(zero - reach, zero + reach, dice);
    };
    fill_near_zero_point(trial.x);
    fill_near_zero_point(trial.weights);
    if (dice.one_in(2)) trial.bias = {};
    trial.has_constant_weights = false;
    expect_its_definition(trial, dice);
  }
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

// Weights that each call packs get a single plane only if that is right for all rows of the call.
// The sums are 64 * 4096 * value, and the last pair is further apart than int16 can say.
TEST(KernelLibrary, MultipliesTwoActivationsInInt32OnlyWhereThatIsRight) {
  struct Case {
    int64_t value, weight, zero_point;
  };
  for (const Case given : {Case{8100, 4196, 100}, Case{8192, 4196, 100}, Case{-8193, 4196, 100},
                           Case{1, 32000, -32000}, Case{1, -32000, 32000}}) {
    for (const Dims& order : {Dims{0, 1}, Dims{1, 0}}) {
      Dice dice(0);
      Trial trial{.x = Buffer(DType::i16, {300, 64}, {0, 1}, dice),
                  .weights = Buffer(DType::i16, {40, 64}, order, dice),
                  .y = Buffer(DType::i64, {300, 40}, {0, 1}, dice),
                  .has_constant_weights = false};
      trial.x.scales = trial.weights.scales = {1};
      trial.x.zero_points = {-900};
      trial.weights.zero_points = {static_cast<int32_t>(given.zero_point)};
      trial.x.fill(-910, -890, dice);
      trial.weights.fill(given.zero_point - 9, given.zero_point + 9, dice);
      for (int64_t k = 0; k < 64; ++k) {
        trial.x.set({299, k}, static_cast<double>(given.value - 900));
        trial.weights.set({39, k}, static_cast<double>(given.weight));
      }
      expect_its_definition(trial, dice);
    }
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

// If a tile packed its own weights, it would see that they have become zero.
TEST(KernelLibrary, PacksOnceForThePlannedTilesAndSlices) {
  const Isa isa = core::supported_isas().back();
  if (isa == Isa::scalar) GTEST_SKIP() << "this CPU has no tuned kernels";
  Dice dice(0);
  for (const Shape& shape : {Shape{1, 20, 23, {9, 9}, {3, 3}}, Shape{23, 1, 1, {9, 9}, {3, 3}}}) {
    Trial trial = laid_out(shape, DType::u8, DType::i8, DType::i32, dice);
    trial.x.fill(0, 255, dice);
    trial.weights.fill(-127, 127, dice);
    const Buffer expected = by_definition(trial);
    Cuts cuts{trial.y.shape, std::min<int64_t>(shape.inputs, 7)};
    cuts.tile[1] = 5;
    const Runner runner(trial, kernels::library(), isa, 1 << 19, &cuts);
    trial.weights.fill(0, 0, dice);
    EXPECT_EQ(runner.fault_with(cuts, expected), "");
  }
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
