#pragma once

#include <vector>

#include "core/interpreter/interpreter.hpp"
#include "core/quantize/job.hpp"
#include "core/quantize/model.hpp"

namespace lamina::core::quantizer {

// Compares variants of a model with its f32 results on a few samples.
class Judge {
 public:
  Judge(const Model& model, const Job& job, int64_t most_samples);

  // Noise over signal, in power, averaged over the outputs: so the worst of them counts most. The
  // graph must have kept the model's tensor ids.
  double error_of(const Graph& graph) const;

 private:
  std::vector<Array> results_of(const Graph& graph, const Interpreter& interpreter,
                                size_t sample) const;

  const Job& job_;
  std::vector<int> place_;  // By tensor: its place among those that are judged, or -1.
  int judged_ = 0;
  std::vector<std::vector<Array>> inputs_, expected_;
};

}  // namespace lamina::core::quantizer
