#include "lamina/testing.hpp"

using lamina::testing::passes_check;

// Decide: inputs, and after "->" the output that you expect.
TEST(MyLayer, AveragesTheProductsOfEachPixel) {
  EXPECT_TRUE(passes_check("MyLayer",
                           "input f32[1,2,1,2] = {1,2,3,4}, input f32[1,2,1,2] = {5,6,7,-8} "
                           "-> f32[1,1,1,2] = {13,-10}"));
}
