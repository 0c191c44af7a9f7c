#include "lamina/testing.hpp"

using lamina::testing::passes_check;

// Decide: inputs, and after "->" the output that you expect. The planes' means are 2 and 4.
TEST(MyLayer, AddsTheMixedMeans) {
  EXPECT_TRUE(passes_check("MyLayer",
                           "input f32[1,2,1,2] = {1,3,2,6}, f32[2,2] = {0,1,2,0}, f32[2] = {1,-1} "
                           "-> f32[1,2,1,2] = {6,8,5,9}"));
}
