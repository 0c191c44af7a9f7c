// Pointwise subgraphs become tables by being run, so any plugin's f32 kernel will do. A subgraph
// that rescales channels becomes a table for each channel.
#pragma once

#include "core/quantizer/precision/assignment.hpp"
#include "core/quantizer/quant_params.hpp"

namespace lamina::core::quantizer {

// The nodes from a table's root to the node `last`, in order.
std::vector<int> table_nodes(const FloatModel& model, const PrecisionAssignment& assignment,
                             int last);

// Runs those nodes on each of `arguments` at their root. Where they rescale channels, the results
// are those of one channel after another. Tensors on the way are rounded where the model pinned
// them.
std::vector<float> evaluate_table(const FloatModel& model, const PrecisionAssignment& assignment,
                                  int last, const std::vector<float>& arguments,
                                  const Registry& registry);

// Returns the table for the layer that offers LAMINA_SERVICE_LOOKUP. Returns nothing where
// interpolation would be coarser than 8 bits, as for a logarithm near zero, and exact f32 kernels
// can serve instead. Returns an empty array for a function that changes no value, such as the guard
// against NaN that PyTorch puts behind a softmax.
std::optional<Array> tabulate(const FloatModel& model, const PrecisionAssignment& assignment,
                              int last, const QuantParams& from, const QuantParams& to,
                              const QuantizeContext& context);

}  // namespace lamina::core::quantizer
