// The tools that run an artifact and measure it: `run`, `bench`, `eval` and `inspect`.
//
// A Runner hides which of the three *executors* runs the artifact: the host, with tuned kernels and
// threads; the reference, which runs portable kernels on one whole layer at a time; or the
// simulator of the artifact's target. A *sample* is one value for each input of the model, and may
// hold a batch of images. A *trace* holds the output of every layer.
//
// The tools return their results as data and print nothing, so that the command and Python give the
// same answers. A board's build has this folder, so it may use neither the importers nor the
// compiler.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/io/samples.hpp"
#include "core/runtime/model.hpp"

namespace lamina::core {

class Interpreter;
class Simulator;

enum class ExecutorKind { host, reference, sim };
ExecutorKind executor_named(const std::string& name);

// An artifact on one of the three executors.
class Runner {
 public:
  // Only the host executor uses more than one thread.
  Runner(Artifact artifact, const Registry& registry, ExecutorKind kind, int threads);
  ~Runner();

  const Model& model() const { return *model_; }
  const Graph& graph() const { return model_->artifact().graph; }

  // Runs one sample, as Context::run() does. If `trace` is given, it receives the inputs and every
  // layer's outputs as they are stored, indexed by tensor id.
  std::vector<Array> run(std::span<const Array> inputs, bool raw = false,
                         std::vector<Array>* trace = nullptr);
  // Runs a sample of a set. A model with state is reset first if the sample begins a sequence, so
  // its samples must be run in order.
  std::vector<Array> run(const SampleSet& samples, int64_t sample, bool raw = false,
                         std::vector<Array>* trace = nullptr);
  // What the next run begins with. It may be changed between runs.
  const StateArrays& state() const { return state_; }

 private:
  const Interpreter& interpreter();
  std::vector<Array> run_reference(std::span<const Array> inputs, bool raw,
                                   std::vector<Array>* trace);
  void complete(std::span<const Array> inputs, std::vector<Array>& trace);

  std::shared_ptr<const Model> model_;
  std::unique_ptr<Context> host_;
  std::unique_ptr<Simulator> simulator_;
  std::unique_ptr<Interpreter> interpreter_;
  StateArrays state_;
};

// The results of one sample, without those of the images that only filled up the last batch.
struct SampleResult {
  std::vector<Array> outputs;
  std::vector<Array> trace;  // Indexed by tensor id. Empty unless asked for.
};
// Runs the samples in order, and passes each result to `take`. It keeps none, so memory does not
// grow with their number.
void run_samples(Runner& runner, const SampleSet& samples, bool raw, bool with_trace,
                 const std::function<void(const SampleResult&)>& take,
                 const Feedback& feedback = {});

// The shape of a tensor's samples when they are joined on the first axis. Scalars become a list.
// Where the data decide an extent, each sample has the room of the largest.
class JoinedShape {
 public:
  explicit JoinedShape(const Tensor& tensor)
      : pads_rows_(tensor.bound && tensor.bound->axis == 0) {}

  void add(const Dims& sample);
  Dims joined() const;
  Dims room_for(const Dims& sample) const;

 private:
  bool pads_rows_;
  Dims largest_;
  int64_t samples_ = 0, rows_ = 0;
};

}  // namespace lamina::core
