#include "lamina/testing.hpp"

using lamina::testing::passes_check;

// Decide: inputs, and after "->" the output that you expect. A gate of 0 keeps half of the past.
TEST(MyLayer, HalvesThePastAtEachStep) {
  EXPECT_TRUE(passes_check(
      "MyLayer", "input f32[1,1,3] = {8,4,2}, input f32[1,1,3] = {0,0,0} -> f32[1,1,3] = {4,4,3}"));
}
