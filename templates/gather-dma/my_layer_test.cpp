#include "lamina/testing.hpp"

using lamina::testing::passes_check;

// Decide: inputs, and after "->" the output that you expect.
TEST(MyLayer, SumsTheNamedRows) {
  EXPECT_TRUE(passes_check("MyLayer",
                           "f32[3,2] = {1,2,10,20,100,200}, input i64[2,2] = {0,2,1,1} "
                           "-> f32[2,2] = {101,202,20,40}"));
}
