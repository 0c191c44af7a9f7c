#include "lamina/testing.hpp"

using lamina::testing::passes_check;

// Decide: inputs, and after "->" the output that you expect.
TEST(MyLayer, SquaresTheDifference) {
  EXPECT_TRUE(
      passes_check("MyLayer", "input f32[3] = {1,2,5}, input f32[1] = {2} -> f32[3] = {1,0,9}"));
}
