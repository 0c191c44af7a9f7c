// Pointwise subgraphs become tables by being run, so any plugin's f32 kernel will do.
#pragma once

#include <vector>

#include "core/quantize/form.hpp"
#include "core/quantize/plan.hpp"

namespace lamina::core::quantizer {

// The nodes from a table's root to the node `last`, in order.
std::vector<int> table_nodes(const Model& model, const Plan& plan, int last);

// What those nodes give for each of `arguments` at their root. Tensors on the way are rounded where
// the model pinned them.
std::vector<float> evaluate_table(const Model& model, const Plan& plan, int last,
                                  const std::vector<float>& arguments, const Registry& registry);

// The entries of the layer that offers LAMINA_SERVICE_LOOKUP.
Array tabulate(const Model& model, const Plan& plan, int last, const Form& from, const Form& to,
               const Registry& registry);

}  // namespace lamina::core::quantizer
