#include "core/importer/best_class.hpp"

#include "core/importer/builder.hpp"

namespace lamina::core {

void add_best_class(Graph& graph, int output, int axis) {
  constexpr int64_t onnx_uint8 = 2, onnx_int32 = 6;
  const auto [name, scores] = graph.outputs[output];
  const bool fits_byte = graph[scores].shape[axis] <= 256;
  Builder builder(graph);
  const TensorId best = builder.emit(name + "/best", "ArgMax", {scores},
                                     {int_attribute("axis", axis), int_attribute("keepdims", 0)});
  graph.outputs[output].tensor = builder.emit(
      name + "/class", "Cast", {best}, {int_attribute("to", fits_byte ? onnx_uint8 : onnx_int32)});
}

}  // namespace lamina::core
