#include <gmock/gmock.h>

#include <numeric>

#include "core/registry/registry.hpp"
#include "tests/support/graph_builder.hpp"

namespace lamina::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Views : public ::testing::Test {
 protected:
  // An input whose elements are their own row-major positions.
  TensorId counting(const Dims& shape) {
    std::vector<int32_t> values(shape.product());
    std::iota(values.begin(), values.end(), 0);
    return net.input(Array::of(shape, values));
  }
  TensorId list(const std::vector<int64_t>& values) {
    return net.constant(Array::of({std::ssize(values)}, values));
  }
  std::vector<int32_t> run(TensorId tensor) { return net.run(tensor).to_vector<int32_t>(); }
  bool last_is_view() {
    return builtin_registry().create(net.graph, net.graph.nodes.back()).traits().is_view;
  }

  GraphBuilder net;
};

TEST_F(Views, ReshapeFollowsTheLogicalOrderOfATransposedInput) {
  const TensorId y = net.add("Reshape", {net.add("Transpose", {counting({2, 3})}), list({2, -1})});
  EXPECT_EQ(net.graph[y].shape, (Dims{2, 3}));
  EXPECT_THAT(run(y), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_TRUE(last_is_view());
}

TEST_F(Views, SliceTakesTheExtremesOfInt64) {
  const TensorId x = counting({5});
  const auto slice = [&](int64_t start, int64_t end, int64_t step) {
    return run(net.add("Slice", {x, list({start}), list({end}), no_tensor, list({step})}));
  };
  EXPECT_THAT(slice(INT64_MAX, INT64_MIN, -2), ElementsAre(4, 2, 0));
  EXPECT_THAT(slice(-2, INT64_MIN, INT64_MIN), ElementsAre(3));
  EXPECT_THAT(slice(INT64_MIN, INT64_MAX, INT64_MAX), ElementsAre(0));
  EXPECT_THAT(slice(3, 1, 1), ElementsAre());
}

TEST_F(Views, ConcatJoinsWhatSplitParted) {
  const TensorId a = net.add("Split", {counting({2, 3})}, {ints("axis", {1})}, {.output_count = 2});
  EXPECT_THAT(run(net.add("Concat", {a + 1, a}, {ints("axis", {1})})),
              ElementsAre(2, 0, 1, 5, 3, 4));
}

TEST_F(Views, GatherIsAViewOnlyForAProgression) {
  const TensorId x = counting({2, 4});
  EXPECT_THAT(run(net.add("Gather", {x, list({-1, 1})}, {ints("axis", {1})})),
              ElementsAre(3, 1, 7, 5));
  EXPECT_TRUE(last_is_view());
  EXPECT_THAT(run(net.add("Gather", {x, list({0, 1, 3})}, {ints("axis", {1})})),
              ElementsAre(0, 1, 3, 4, 5, 7));
  EXPECT_FALSE(last_is_view());
}

TEST_F(Views, ShapeFeedsIndexArithmetic) {
  const TensorId shape = net.add("Shape", {counting({2, 3, 4})}, {ints("start", {-2})});
  EXPECT_THAT(run(shape), ElementsAre(3, 4));
}

TEST_F(Views, AnIndexOutOfRangeIsAnErrorAtRunTime) {
  const TensorId y = net.add("Gather", {counting({3}), net.input(Array::of<int64_t>({1}, {3}))});
  EXPECT_THAT([&] { run(y); }, ThrowsMessage<std::exception>(HasSubstr("index 3 is outside")));
}

TEST_F(Views, AnOverflowingShapeIsRefused) {
  const TensorId x = counting({1}), huge = list({0, INT64_MAX / 2, INT64_MAX / 2});
  EXPECT_THAT(
      [&] {
        net.add("Expand", {x, huge});
      },
      ThrowsMessage<std::exception>(HasSubstr("too large")));
}

}  // namespace
}  // namespace lamina::testing
