#include <gmock/gmock.h>

#include "tests/support/tuned_sweep.hpp"

namespace lamina::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

NodeOptions int8_output(float scale, int32_t zero_point) {
  return {.precision = Precision::int8,
          .output_dtype = DType::u8,
          .output_quantization = Quantization::per_tensor(scale, zero_point)};
}

// [1 2; 3 4] x [5 6; 7 8] is [19 22; 43 50].
TEST(Gemm, TransposesScalesAndBroadcasts) {
  GraphBuilder net;
  const TensorId y = net.add(
      "Gemm",
      {net.input(Array::of<float>({2, 2}, {1, 3, 2, 4})),
       net.constant(Array::of<float>({2, 2}, {5, 7, 6, 8})),
       net.constant(Array::of<float>({2, 1}, {1, 2}))},
      {ints("transA", {1}), ints("transB", {1}), floats("alpha", {2}), floats("beta", {100})});
  EXPECT_THAT(net.run(y).to_vector<float>(), ElementsAre(138, 144, 286, 300));
}

// Without zero points: [2 4] x [1 3; 2 -1] is [10 2], and with the bias [16 -2].
TEST(Gemm, RequantizesEachColumn) {
  GraphBuilder net;
  const TensorId y =
      net.add("Gemm",
              {net.input(Array::of<uint8_t>({1, 2}, {12, 14}), Quantization::per_tensor(0.5F, 10)),
               net.constant(Array::of<int8_t>({2, 2}, {1, 8, 2, 4}), {{1, 4}, {0, 5}, 1}),
               net.constant(Array::of<int32_t>({2}, {6, -4}), {{0.5F, 2}})},
              {}, int8_output(2, 100));
  EXPECT_THAT(net.run(y).to_vector<uint8_t>(), ElementsAre(104, 98));
}

TEST(MatMul, BroadcastsAConstantOnTheLeft) {
  GraphBuilder net;
  const TensorId y = net.add("MatMul", {net.constant(Array::of<int64_t>({2, 2}, {1, 2, 3, -4})),
                                        net.input(Array::of<int64_t>({2, 2, 1}, {5, 6, 7, 8}))});
  EXPECT_EQ(net.run(y), Array::of<int64_t>({2, 2, 1}, {17, -9, 23, -11}));
}

TEST(MatMul, OfTwoVectorsIsAScalar) {
  GraphBuilder net;
  const TensorId x = net.input(Array::of<float>({3}, {1, 2, 3}));
  EXPECT_EQ(net.run(net.add("MatMul", {x, x})), Array::of<float>({}, {14}));
}

// 40000 * 255^2 is 2.601e9.
TEST(MatMul, SumsActivationsBeyondInt32) {
  GraphBuilder net;
  const TensorId x =
      net.input(random_array(DType::u8, {40000}, 255, 255, 0), Quantization::per_tensor(1, 0));
  EXPECT_THAT(net.run(net.add("MatMul", {x, x}, {}, int8_output(2.601e7F, 0))).to_vector<uint8_t>(),
              ElementsAre(100));
}

TEST(MatMul, RefusesDepthsThatDiffer) {
  GraphBuilder net;
  const TensorId x = net.input(Array::zeros(DType::f32, {2, 3}));
  EXPECT_THAT(
      [&] {
        net.add("MatMul", {x, x});
      },
      ThrowsMessage<std::exception>(HasSubstr("3 columns meet 2 rows")));
}

constexpr auto all_precisions = {Precision::f32, Precision::int8, Precision::int16};

TEST(Gemm, TunedEqualsPortable) {
  sweep(all_precisions, 150, [](RandomProduct& random) {
    const int64_t m = random.one_of({1, 1, random.pick(2, 14), 250}), n = random.pick(1, 70);
    const int64_t k = random.one_of({random.pick(1, 40), random.pick(1, 700)});
    const bool transpose_a = random.pick(0, 1) == 1, transpose_b = random.pick(0, 1) == 1;
    const float factor = random.pick(0, 2) == 0 ? -0.5F : 1;
    random.expect_tuned_equals_portable(
        "Gemm",
        {random.activation(transpose_a ? Dims{k, m} : Dims{m, k}),
         transpose_b ? random.weights({n, k}, 0) : random.weights({k, n}, 1), random.bias(n)},
        {ints("transA", {transpose_a}), ints("transB", {transpose_b}), floats("alpha", {factor}),
         floats("beta", {factor})},
        k);
  });
}

TEST(MatMul, TunedEqualsPortable) {
  sweep(all_precisions, 150, [](RandomProduct& random) {
    const auto batch = [&] {
      return Dims{random.one_of({1, 2}), random.one_of({1, 3})}.slice(
          static_cast<int>(random.pick(0, 2)));
    };
    const int64_t k = random.one_of({random.pick(1, 40), random.pick(1, 600)});
    Dims a = batch(), b = batch();
    if (random.pick(0, 5) > 0 || !a.empty()) a.push_back(random.pick(1, 20));
    a.push_back(k);
    b.push_back(k);
    b.push_back(random.pick(1, 40));
    const int64_t constant = random.pick(a.size() > 1 ? 0 : 1, 2);
    random.expect_tuned_equals_portable(
        "MatMul",
        {constant == 0 ? random.weights(a, a.size() - 2) : random.activation(a),
         constant == 1 ? random.weights(b, b.size() - 1) : random.activation(b)},
        {}, k);
  });
}

}  // namespace
}  // namespace lamina::testing
