#pragma once

#include <unordered_map>
#include <vector>

#include "core/interpreter/interpreter.hpp"
#include "core/quantizer/context.hpp"

namespace lamina::core::quantizer {

// Runs a graph on several samples side by side, one node at a time, so that a node can be changed
// in the light of its inputs just before it runs. It holds only values that are yet to be read.
class Stepper {
 public:
  Stepper(const Graph& graph, std::span<const std::vector<Array>> inputs,
          const QuantizeContext& context);

  // Runs the nodes before `node` that have not run yet.
  void run_up_to(int node);
  // Runs the next node on each sample, only to see the products that it shows. Calls for different
  // samples may overlap.
  void observe_next(
      const std::function<void(int64_t sample, int weight, const lamina_convolution&)>& see) const;
  int next_node() const { return next_; }
  int64_t sample_count() const { return std::ssize(values_); }
  // Returns the values computed so far that the remaining nodes still read.
  const std::unordered_map<TensorId, Value>& live_values(int64_t sample) const {
    return values_[sample];
  }
  // Returns a tensor's value for each sample. The tensor must be an input of the next node, or an
  // output of the node that ran last.
  std::vector<Value> values_of(TensorId id) const;

  // Returns the most bytes that a Stepper of this graph holds for one sample.
  static int64_t peak_bytes(const Graph& graph);

 private:
  WholeLayer next_layer() const;

  const Graph& graph_;
  const QuantizeContext& context_;
  int next_ = 0;
  std::vector<std::vector<TensorId>> expiring_;  // By node: what nothing needs once it has run.
  std::vector<std::unordered_map<TensorId, Value>> values_;
};

}  // namespace lamina::core::quantizer
