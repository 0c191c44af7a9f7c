#pragma once

#include "core/driver/options.hpp"

namespace lamina::core {

// Runs the graph passes of one compilation. It leaves out those that the user has disabled, and
// writes the graph after each of the others if the user asked for that.
class PassRunner {
 public:
  // The arguments must outlive the runner.
  PassRunner(const CompileOptions& options, const Registry& registry, const Feedback& feedback)
      : options_(options), registry_(registry), feedback_(feedback), folder_(options.dump_graphs) {}
  // A runner for a rehearsal, which writes and says nothing.
  PassRunner(const CompileOptions& options, const Registry& registry)
      : options_(options), registry_(registry) {}

  Graph run(const char* name, Graph (*pass)(Graph, const Registry&), Graph graph);
  // Runs the plugins' passes of a stage. With samples, it warns of one that changes the outputs by
  // more than it says. If they change at all, `accuracy` no longer describes them, and is dropped.
  Graph run_plugins(lamina_graph_stage stage, Graph graph, const Samples& samples = {},
                    std::optional<Accuracy>* accuracy = nullptr);
  // Dumps the result of a pass that the caller has run itself.
  void dump(const std::string& name, const Graph& graph);

 private:
  const CompileOptions& options_;
  const Registry& registry_;
  Feedback feedback_;
  std::string folder_;
  int dumps_ = 0;
};

}  // namespace lamina::core
