#include "lamina/testing.hpp"

using lamina::testing::passes_check;

// Decide: a graph that the pass changes, and after "->" the outputs that you expect.
TEST(MyLayer, KeepsTheLargestValue) {
  EXPECT_TRUE(
      passes_check("my_layer",
                   "MaxPool(Sigmoid(input f32[1,1,1,3] = {-3,0,-1}); kernel_shape=[1,2]) -> "
                   "f32[1,1,1,2] = {0.5,0.5}"));
}
