#include "tests/compatibility/stored.hpp"

#include <gmock/gmock.h>

#include "core/compiler/schedule/schedule.hpp"
#include "core/tools/measure/runner.hpp"
#include "tests/support/graph_builder.hpp"

namespace lamina::testing {
namespace {

using namespace core;

void expect_stored_outputs(const Stored& stored, const Artifact& artifact, ExecutorKind executor) {
  const Graph& graph = artifact.graph;
  const bool is_exact = std::all_of(graph.nodes.begin(), graph.nodes.end(),
                                    [](const Node& node) { return node.binding.exact; });
  Runner runner(artifact, builtin_registry(), executor, 2);
  std::vector<Array> outputs;
  for (int run = 0; run < (graph.states.empty() ? 1 : 3); ++run)
    outputs = runner.run(stored.inputs);
  outputs.insert(outputs.end(), runner.state().begin(), runner.state().end());
  ASSERT_EQ(outputs.size(), stored.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    SCOPED_TRACE(i < graph.outputs.size() ? graph.outputs[i].name : "a state");
    if (is_exact) {
      EXPECT_TRUE(outputs[i] == stored.outputs[i]);
    } else {
      EXPECT_THAT(outputs[i].to_vector<double>(),
                  ::testing::Pointwise(::testing::NanSensitiveDoubleNear(1e-4),
                                       stored.outputs[i].to_vector<double>()));
    }
  }
}

class StoredArtifact : public ::testing::TestWithParam<std::string> {
 protected:
  const Stored stored = load_stored(GetParam());
};

TEST_P(StoredArtifact, GivesItsOutputsOnEveryExecutor) {
  for (const auto executor : {ExecutorKind::host, ExecutorKind::reference, ExecutorKind::sim}) {
    expect_stored_outputs(stored, stored.artifact, executor);
  }
}

TEST_P(StoredArtifact, CanBeScheduledAgainForItsTarget) {
  const Target target = parse_target(stored.artifact.target_text, GetParam());
  expect_stored_outputs(stored, schedule(stored.artifact.graph, builtin_registry(), target),
                        ExecutorKind::sim);
}

INSTANTIATE_TEST_SUITE_P(Each, StoredArtifact, ::testing::ValuesIn(stored_names()));

TEST(StoredArtifacts, CoverEveryBuiltInKernelRevision) {
  EXPECT_THAT(kernels_not_stored(), ::testing::IsEmpty())
      << "build the target store_new_kernels, run it with a new name, and commit what it writes";
}

}  // namespace
}  // namespace lamina::testing
