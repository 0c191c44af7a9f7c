#include "core/runtime/linux/tuned_layers.hpp"

#include <gtest/gtest.h>

#include <cstring>

#include "core/compiler/schedule/schedule.hpp"
#include "core/simulator/device.hpp"
#include "tests/core/compiler/schedule/networks.hpp"

namespace lamina::testing {
namespace {

using namespace core;

// The simulated device stops a kernel that writes outside its tile and its planned scratch, and
// poisons every byte that a kernel has no right to read.
void expect_tuned_kernels_keep_to_the_plan(const GraphBuilder& net, const Target& target) {
  const Artifact artifact = compiled(net, target);
  SimulatedDevice device(target);
  Context context(std::make_shared<const Model>(artifact, builtin_registry()), device.port(),
                  tune_for_stored_plan);
  device.reset();
  const std::vector<Array> outputs = context.run(net.inputs);
  const std::vector<Array> expected = run_reference(artifact.graph, net.inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    ASSERT_EQ(outputs[i].data.size(), expected[i].data.size());
    EXPECT_EQ(std::memcmp(outputs[i].data.data(), expected[i].data.data(),
                          static_cast<size_t>(outputs[i].data.size())),
              0);
  }
}

TEST(TunedLayers, GiveTheReferenceBitsWithinTheStoredPlan) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    expect_tuned_kernels_keep_to_the_plan(random_network(seed),
                                          scratchpad_target(seed % 2 == 0 ? 4 << 10 : 16 << 10));
  }
}

// One filter and its window take 9 KiB, so the reduction must be split.
TEST(TunedLayers, TakeTheSlicesOfAReduction) {
  GraphBuilder net;
  net.output(add_conv(net, net.input(random_array(DType::f32, {1, 512, 4, 4}, -1, 1, 1)), 11, 3));
  expect_tuned_kernels_keep_to_the_plan(net, scratchpad_target(4 << 10));
}

}  // namespace
}  // namespace lamina::testing
