#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/graph_builder.hpp"

namespace lamina::testing {
namespace {

using ::testing::ElementsAre;

// The plane 1, 1, 5, 5 has the mean 3 and the deviation 2.
TEST(InstanceNormalization, NormalizesEachPlane) {
  GraphBuilder net;
  const TensorId y =
      net.add("InstanceNormalization",
              {net.input(Array::of<float>({1, 1, 4}, {1, 1, 5, 5})),
               net.constant(Array::of<float>({1}, {3})), net.constant(Array::of<float>({1}, {10}))},
              {floats("epsilon", {0})});
  EXPECT_THAT(net.run(y).to_vector<float>(), ElementsAre(7, 7, 13, 13));
}

// 720 * 720 / 2 * 255^2 is 1.7e10. Half of the plane lies one deviation above the mean.
TEST(InstanceNormalization, SumsSquaresBeyondInt32) {
  const Array x = Array::zeros(DType::u8, {1, 1, 720, 720});
  std::fill_n(x.values<uint8_t>().begin(), 720 * 360, 255);
  GraphBuilder net;
  const TensorId y = net.add("InstanceNormalization",
                             {net.input(x, Quantization::per_tensor(1, 0)),
                              net.constant(Array::of<int8_t>({1}, {100}), {{0.01F}}),
                              net.constant(Array::of<int32_t>({1}, {5}), {{0.02F}})},
                             {},
                             {.precision = Precision::int8,
                              .output_dtype = DType::u8,
                              .output_quantization = Quantization::per_tensor(0.02F, 128)});
  const std::vector<uint8_t> result = net.run(y).to_vector<uint8_t>();
  EXPECT_EQ(result.front(), 128 + 5 + 50);
  EXPECT_EQ(result.back(), 128 + 5 - 50);
}

// A sum of f32 squares would lose this deviation beside this mean.
TEST(LayerNormalization, SurvivesALargeMean) {
  GraphBuilder net;
  const TensorId y = net.add("LayerNormalization",
                             {net.input(Array::of<float>({1, 2}, {100000, 100001})),
                              net.constant(Array::of<float>({2}, {1, 2}))},
                             {floats("epsilon", {0})});
  EXPECT_THAT(net.run(y).to_vector<float>(), ElementsAre(-1, 2));
}

TEST(Softmax, IgnoresMaskedValuesAndHugeOffsets) {
  GraphBuilder net;
  const TensorId x = net.input(Array::of<float>({1, 3}, {1e30F, -INFINITY, 1e30F}));
  EXPECT_THAT(net.run(net.add("Softmax", {x})).to_vector<float>(), ElementsAre(0.5, 0, 0.5));
}

// One value lies 8 above 99,999 others, each of which is tiny, and which together outweigh it.
TEST(Softmax, SumsAHundredThousandSmallValues) {
  const Array x = Array::zeros(DType::i16, {1, 100'000});
  x.values<int16_t>()[5] = 8000;
  const double top = 1 / (1 + 99'999 * std::exp(-8.0));
  for (const bool is_logarithmic : {false, true}) {
    const float step = is_logarithmic ? 1e-3F : 1e-6F;
    GraphBuilder net;
    const TensorId y = net.add(is_logarithmic ? "LogSoftmax" : "Softmax",
                               {net.input(x, Quantization::per_tensor(0.001F, 0))}, {},
                               {.precision = Precision::int16,
                                .output_dtype = DType::i16,
                                .output_quantization = Quantization::per_tensor(step, 0)});
    EXPECT_NEAR(net.run(y).values<int16_t>()[5], (is_logarithmic ? std::log(top) : top) / step,
                0.6);
  }
}

}  // namespace
}  // namespace lamina::testing
