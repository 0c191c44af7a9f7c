#include "lamina/testing.hpp"

using lamina::testing::passes_check;

// Decide: inputs, and after "->" the output that you expect.
TEST(MyLayer, ZeroesWhatIsNotAboveTheThreshold) {
  EXPECT_TRUE(
      passes_check("MyLayer", "input f32[4] = {-1,0.5,1,2}; threshold=0.5 -> f32[4] = {0,0,1,2}"));
}
