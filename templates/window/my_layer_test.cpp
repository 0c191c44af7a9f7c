#include "lamina/testing.hpp"

using lamina::testing::passes_check;

// Decide: inputs, and after "->" the output that you expect.
TEST(MyLayer, AveragesWithZerosAtTheBorder) {
  EXPECT_TRUE(
      passes_check("MyLayer", "input f32[1,1,1,3] = {9,18,36}; size=3 -> f32[1,1,1,3] = {3,7,6}"));
}
