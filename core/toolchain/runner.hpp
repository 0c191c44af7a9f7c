#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/runtime/model.hpp"
#include "core/toolchain/data/samples.hpp"

namespace lamina::core {

class Interpreter;
class Simulator;

enum class ExecutorKind { host, reference, sim };
ExecutorKind executor_named(const std::string& name);

// An artifact on one of the three executors.
class Runner {
 public:
  // Threads are the host executor's alone.
  Runner(Artifact artifact, const Registry& registry, ExecutorKind kind, int threads);
  ~Runner();

  const Model& model() const { return *model_; }
  const Graph& graph() const { return model_->artifact().graph; }

  // As Context::run(). A trace gets, by tensor id, the inputs and every layer's outputs as stored.
  std::vector<Array> run(std::span<const Array> inputs, bool raw = false,
                         std::vector<Array>* trace = nullptr);

 private:
  const Interpreter& interpreter();
  std::vector<Array> run_reference(std::span<const Array> inputs, bool raw,
                                   std::vector<Array>* trace);
  void complete(std::span<const Array> inputs, std::vector<Array>& trace);

  std::shared_ptr<const Model> model_;
  std::unique_ptr<Context> host_;
  std::shared_ptr<Simulator> simulator_;  // Shared, as a board's build has no such type to delete.
  std::unique_ptr<Interpreter> interpreter_;
};

// Arrays of all samples, joined on the first axis.
struct Results {
  std::vector<Array> outputs;
  std::vector<Array> trace;  // By tensor id, if asked for.
};
Results run_samples(Runner& runner, const SampleSet& samples, bool raw, bool with_trace,
                    const Feedback& feedback = {});

}  // namespace lamina::core
