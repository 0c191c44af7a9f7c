// The quantizer turns an f32 graph into a graph of integer layers (post-training quantization). It
// knows no operator. It goes by the roles and traits that layers declare, and learns anything else
// by running them, so it treats a user's layer like a built-in one. docs/quantization.md describes
// the method for users.
//
// Terms:
// - An *activation* is an operand that is rounded with one scale and zero point, its QuantParams.
// - A tensor is *pinned* if the model came quantized and gives it a QDQ encoding.
// - A *product* is a convolution or a matrix product. A layer may hold several, each with its own
//   weight, and each weight multiplies an activation or one of the layer's inner tensors.
// - A *table* is a pointwise function of one tensor, its *root*, that runs as a lookup. The
//   function itself is a *curve*.
// - A *weight bundle* is a few neighbouring weights whose sum is limited, so that a faster 8-bit
//   instruction cannot saturate.
// - A *recipe* (recipe.hpp) holds all the choices from which a quantized graph follows. *Lowering*
//   builds that graph, which is called a *variant* while it is on trial.
// - *Damage* is an output's squared error, as a multiple of what outputs of its kind tolerate.
//
// quantize() runs this pipeline. Effort::fast leaves out 4, 5, 6 and 8.
// 1. Leave out samples that hold wild values (calibration/wild_samples.hpp). For a model with
// state,
//    record the state that each sample meets (calibration/sequences.hpp).
// 2. Complete the encodings of a model that came quantized (encodings/encodings.hpp).
// 3. Calibrate: run the f32 model, and collect histograms (calibration/calibration.hpp).
// 4. Try cross-layer equalization, and scales per channel (calibration/scale_choice.hpp).
// 5. Try GPTQ-style rounding of the weights (weights/gptq.hpp).
// 6. Choose the rule that turns a histogram into a range (calibration/scale_choice.hpp).
// 7. Search for precisions and bundles, if the options allow any choice (precision/search.hpp).
// 8. Try correcting biases for the error that layers inherit (weights/bias_correction.hpp).
// 9. Lower the recipe (lowering/lowering.hpp), and give the verdict (evaluation/verdict.hpp).
// To try something is to change a copy of the recipe, lower it, and measure its damage on the
// samples. The measured damage decides whether the copy replaces the recipe.
//
// Invariants:
// - The result does not depend on the number of threads.
// - Pinned activations keep their scales, and the model's inputs and outputs keep their types.
// - The tensors of the f32 graph keep their ids until the result is pruned, so that any variant can
//   be compared with the f32 model.
// - No input can make the sum of a layer's weighted inputs and bias overflow its accumulator.
//
// Subfolders:
// - calibration/ collects histograms, and derives ranges from them.
// - encodings/ serves models that came quantized.
// - equalization/ rescales channels, so that small ones get more of a tensor's integers.
// - evaluation/ measures damage, and gives the verdict.
// - lowering/ builds the quantized graph, with its scales, tables and conversions.
// - precision/ decides which layers run in int8, int16 and f32.
// - weights/ rounds weights and biases.
//
// To add a calibration method, write it in calibration/ranges.cpp and give it a value of RangeRule
// in recipe.hpp. Call it for that value from calibrated_range() in lowering/scales.cpp, and try it
// in choose_range_rule() in calibration/scale_choice.cpp. Users do not pick a method: that function
// does, by measuring, and only at Effort::best. A method applies to 8-bit tensors that a layer
// writes. It must not clip the model's outputs, and with_room_for_tails() widens its result.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/accuracy.hpp"
#include "core/registry/registry.hpp"

namespace lamina::core {

// Calibration data. Samples are read on demand, several times over, and never all held at once.
struct Samples {
  int64_t count = 0;
  // Returns one array for each of the model's inputs. It is called from several threads at once.
  std::function<std::vector<Array>(int64_t index)> read;
  // Returns the file that a sample comes from, for messages. The function may be empty.
  std::function<std::string(int64_t index)> name;
  // For a model with state. Neighbours with the same number are one sequence, which begins with
  // zeros as the state. If the function is empty, all samples are.
  std::function<int64_t(int64_t index)> sequence;

  bool begins_sequence(int64_t index) const {
    return index == 0 || (sequence && sequence(index) != sequence(index - 1));
  }
};

struct Range {
  float low = 0, high = 0;
};

// What the user asks of some layers. If two overrides match a layer, the later one wins.
struct LayerOverride {
  std::string pattern;  // A layer's name, or a glob: * is any text, / included; ? is one byte.
  std::optional<Precision> precision;
  std::optional<Range> range;  // The range of the layer's outputs.
};

enum class Effort {
  fast,  // Ranges run from minimum to maximum, and weights are rounded to nearest.
  best   // Every technique that may gain accuracy is tried.
};

// Whether layers get the weight bundles that their plugins ask for. Bundles make a layer faster and
// its weights coarser: see lamina_input_role.
enum class Bundles { where_harmless, always, never };

// Which layers may get more bits than QuantizeOptions::precision, by their measured error.
enum class Widening {
  none,
  between_products,  // All but convolutions and matrix products, where the outputs need it.
  as_needed,         // Any, up to f32, as far as the outputs need it.
  as_allowed         // Any, up to int16, as far as the latency allows.
};

struct QuantizeOptions {
  Precision precision = Precision::int8;  // For the layers that no override names.
  Widening widening = Widening::none;
  std::optional<double> max_slowdown;  // What widening may cost, as a ratio of latencies.
  // The predicted latency of each node of a fused graph, in any unit. Widening and
  // Bundles::where_harmless need it. It is called hundreds of times, on the caller's thread.
  std::function<std::vector<double>(const Graph&)> latency;
  bool require_exact = false;  // No layer is widened to a kernel that is not exact.
  bool gives_verdict = false;
  Effort effort = Effort::best;
  // The target takes no zero points: integers are signed, or unsigned where no value is negative.
  bool symmetric_activations = false;
  Bundles bundles = Bundles::never;
  std::vector<LayerOverride> overrides;
  int threads = 1;  // The result does not depend on it.

  // Both may be empty. Calls never overlap, but may come from any thread.
  std::function<void(const std::string& stage, int64_t done, int64_t total)> progress;
  std::function<void(const std::string& warning)> warn;
};

struct Quantized {
  Graph graph;
  // Present if the options ask for a verdict, there are samples, and the model leaves some rounding
  // for the quantizer to choose.
  std::optional<Accuracy> accuracy;
};

// Quantizes a resolved graph. Pinned tensors keep their scales. A model that pins any needs no
// samples, and without them a tensor stays f32 unless complete_encodings() finds a range for it. A
// tensor keeps its name when it becomes integers. Its conversions get a suffix, as in "x:float32".
Quantized quantize(Graph graph, const Registry& registry, const Samples& samples,
                   const QuantizeOptions& options);

// Whether the model came quantized: it pins the scale of a tensor that is no constant.
bool is_pinned(const Graph& graph);

// Lists the faults in the overrides that quantize() would refuse, so that a caller can report them
// together with other problems.
std::vector<std::string> override_problems(const Graph& graph,
                                           const std::vector<LayerOverride>& overrides);

}  // namespace lamina::core
