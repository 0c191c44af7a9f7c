#include <gmock/gmock.h>

#include "tests/support/graph_builder.hpp"

namespace lamina::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Array ramp(const Dims& shape) {
  const Array values = Array::zeros(DType::f32, shape);
  float next = 0;
  for (float& value : values.values<float>()) value = next++;
  return values;
}

Array ones(const Dims& shape) { return random_array(DType::f32, shape, 1, 1, 0); }

std::vector<float> convolve(const Array& x, const Array& w, std::vector<Attribute> attributes) {
  GraphBuilder net;
  return net.run(net.add("Conv", {net.input(x), net.constant(w)}, std::move(attributes)))
      .to_vector<float>();
}

// The example in ONNX's specification of Conv.
TEST(Conv, StridesOverAsymmetricPadding) {
  EXPECT_THAT(convolve(ramp({1, 1, 7, 5}), ones({1, 1, 3, 3}),
                       {ints("strides", {2, 2}), ints("pads", {1, 0, 1, 0})}),
              ElementsAre(21, 33, 99, 117, 189, 207, 171, 183));
}

// The channels are 0 1 2 and 3 4 5; the filters 0 1, 2 3, 4 5 and 6 7 meet their ends.
TEST(Conv, KeepsGroupsApartAndDilates) {
  EXPECT_THAT(
      convolve(ramp({1, 2, 3}), ramp({4, 1, 2}), {ints("group", {2}), ints("dilations", {2})}),
      ElementsAre(2, 6, 37, 53));
}

TEST(Conv, SumsVolumesOfEachImage) {
  EXPECT_THAT(convolve(ramp({2, 1, 2, 2, 2}), ones({1, 1, 2, 2, 2}), {}), ElementsAre(28, 92));
}

// Without zero points the input is 0 (padding), 2, -3 and the filter 4, -1: the sums are -2 and 11.
// With the bias they are 5 and 18, which the multiplier halves; 2.5 rounds to even.
TEST(Conv, PadsWithTheZeroPointAndRoundsToEven) {
  for (const bool wide : {false, true}) {
    GraphBuilder net;
    const Array x =
        wide ? Array::of<int16_t>({1, 1, 2}, {12, 7}) : Array::of<uint8_t>({1, 1, 2}, {12, 7});
    const Array w =
        wide ? Array::of<int16_t>({1, 1, 2}, {7, 2}) : Array::of<int8_t>({1, 1, 2}, {7, 2});
    const Array bias = wide ? Array::of<int64_t>({1}, {7}) : Array::of<int32_t>({1}, {7});
    const Array y = net.run(net.add("Conv",
                                    {net.input(x, Quantization::per_tensor(1, 10)),
                                     net.constant(w, Quantization::per_tensor(1, 3)),
                                     net.constant(bias, Quantization::per_tensor(1, 0))},
                                    {ints("pads", {1, 0})},
                                    {.precision = wide ? Precision::int16 : Precision::int8,
                                     .output_dtype = x.dtype,
                                     .output_quantization = Quantization::per_tensor(2, 100)}));
    EXPECT_THAT(y.to_vector<int>(), ElementsAre(102, 109));
  }
}

TEST(Conv, RefusesOperandsThatDisagree) {
  const auto refuses = [](const char* reason, const Dims& w, std::vector<Attribute> attributes) {
    EXPECT_THAT(
        [&] {
          convolve(ones({1, 4, 5, 5}), ones(w), attributes);
        },
        ThrowsMessage<std::exception>(HasSubstr(reason)));
  };
  refuses("take 3 channels per group", {2, 3, 3, 3}, {});
  refuses("group is 0", {2, 4, 3, 3}, {ints("group", {0})});
  refuses("group is 4", {2, 1, 3, 3}, {ints("group", {4})});
  refuses("as many axes", {2, 4, 3}, {});
  refuses("kernel_shape is [2, 2]", {2, 4, 3, 3}, {ints("kernel_shape", {2, 2})});
  refuses("the kernel spans 7", {2, 4, 7, 7}, {});
}

}  // namespace
}  // namespace lamina::testing
