// The first two stages of compile(), import and resolve, together with all else that it reads and
// checks before any long work begins.
#pragma once

#include "core/compiler/passes/passes.hpp"
#include "core/driver/options.hpp"
#include "core/driver/pass_runner.hpp"
#include "core/driver/task_layers.hpp"
#include "core/target/target.hpp"

namespace lamina::core {

struct CompileInputs {
  Graph graph;  // The model, imported and resolved.
  Target target;
  Samples samples;
  std::optional<QuantizeOptions> quantization;  // Empty if the model stays in f32.
  Task task;
};

// The imported model after the edits that the options ask for, resolved as far as it can be.
struct OpenedModel : Resolution {
  bool came_quantized = false;
  Graph imported;  // The graph before it was resolved. It is kept only for --dump-graphs.
  Task task;
};
// Throws only if the file cannot be imported. Any other fault is among the result's problems.
OpenedModel open_model(const CompileOptions& options, const Registry& registry);

// Throws Problems with all the faults of model, options, data and target. `passes` gets the graphs
// to dump.
CompileInputs prepare_inputs(const CompileOptions& options, const Registry& registry,
                             const Feedback& feedback, PassRunner* passes = nullptr);

}  // namespace lamina::core
