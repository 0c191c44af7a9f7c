// The SQNR evaluator compares quantized variants of a model with its f32 results on some of the
// samples. Every choice that the quantizer makes by measuring goes through it. damage.hpp defines
// the measure, and verdict.hpp applies it to the finished graph.
//
// The least noise can change an index, and with it all that is gathered by that index, as where the
// best boxes are picked. A variant therefore runs with the *decisions* of the f32 model: each
// tensor of integers that a layer derives from real values is replaced by the f32 model's. In
// return, the real values that decisions are made from, or pick from, are *judged* as if they were
// outputs.
//
// A model with state is run in a closed loop, over *excerpts* of its sequences. An excerpt begins
// with the f32 model's state, and from there on the variant gets its own. States are not judged:
// they matter only through what they do to later outputs.
#pragma once

#include "core/graph/accuracy.hpp"
#include "core/quantizer/evaluation/damage.hpp"
#include "core/quantizer/lowering/lowering.hpp"
#include "core/quantizer/stepper.hpp"

namespace lamina::core::quantizer {

class Evaluator {
 public:
  // The evaluator also serves edited copies of the model, such as an equalized one, as long as they
  // keep its tensors' ids.
  Evaluator(const FloatModel& model, const QuantizeContext& context);

  const std::vector<std::vector<Array>>& inputs() const { return inputs_; }

  Damage measure(const Lowered& variant) const;
  // Measures a variant that equals the f32 graph up to the node that `head` has reached, and runs
  // only the rest. `head` must hold the first few samples of inputs(). `f32_layers` are the
  // prepared layers of the f32 graph, which run the nodes that the variant leaves unchanged. With
  // state, every layer feeds every other, so `head` must still be at the first node.
  Damage measure(const Lowered& variant, const Stepper& head, const Interpreter& f32_layers) const;
  // The figures for each of the model's outputs.
  std::vector<Accuracy::Output> assess(const Lowered& variant) const;

 private:
  struct Judged {
    TensorId tensor;
    DamageMetric metric;
    int first_term;
  };
  struct Errors {
    Damage damage;
    std::vector<double> noise;  // By judged tensor: the mean squared error of a sample.
  };

  Errors run(const Lowered& variant, const Stepper& head, const Interpreter* f32_layers) const;

  const QuantizeContext& context_;
  // Where each excerpt begins in `inputs_`, and where the last ends. Without state, each is one
  // sample.
  std::vector<int64_t> excerpts_{0};
  std::vector<std::vector<Array>> inputs_;
  std::vector<std::unordered_map<TensorId, Value>> decisions_;  // By sample.
  std::vector<Judged> judged_;
  int term_count_ = 0;
  // By output of the model: its name, and the judged tensors that it depends on most directly.
  std::vector<std::pair<std::string, std::vector<int>>> outputs_;
};

}  // namespace lamina::core::quantizer
