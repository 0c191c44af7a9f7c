// A layer can reach a constant in two ways: through its tile, and through its node. Only the first
// is planned. The second reads memory that a device's cores may not see, and that no target's
// capacity or traffic accounts for. To tell them apart, the layer is made from a node with other
// values, while its tiles get the true ones. That also finds a copy in the layer's members.
#include <algorithm>
#include <numeric>

#include "core/tools/validator/checks.hpp"
#include "core/tools/validator/isolation.hpp"
#include "core/tools/validator/trial.hpp"

namespace lamina::core::validator {
namespace {

// A short list, such as a Clip's bound or a Pad's amounts, is a setting like an attribute.
bool is_setting(const Tensor& constant) {
  const bool is_real = constant.dtype == DType::f32 || constant.quantization;
  return constant.shape.product() <= (is_real ? 4 : 2 * max_rank);
}

// The same values in another order, so that they stay in any range that the layer requires.
Array rotated(const Array& values) {
  std::vector<int64_t> order(values.count());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + 1, order.end());
  return gather(values, order, values.shape);
}

// Returns nothing if the values are not just data to the layer, but decide its shapes or regions.
std::optional<Layer> layer_with_other_values(const Specimen& specimen, TensorId constant) {
  Specimen decoy = specimen;
  decoy.set(constant, rotated(specimen.values[constant]));
  try {
    Layer layer = decoy.layer();
    for (const lamina_output_shape& answer : layer.shapes()) {
      if (Dims(answer.shape) != specimen.output(answer.output).shape) return std::nullopt;
    }
    const Dataflow flow = layer.dataflow();
    for (const Pass& pass : flow.passes) {
      for (const Access& access : pass.accesses) {
        const auto is_callback = [](const auto& map) { return map.kind == LAMINA_MAP_CALLBACK; };
        const bool is_index =
            !specimen.graph[constant].quantization && specimen.graph[constant].dtype != DType::f32;
        if (is_index && std::any_of(access.axes.begin(), access.axes.end(), is_callback)) {
          return std::nullopt;
        }
      }
    }
    return layer;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

void check_constants(const Specimen& specimen, const Result& whole) {
  enter_hook("create");
  // Without the dataflow hook, the plan holds every operand whole.
  if (specimen.layer().type().dataflow.describe == nullptr) return;
  for (int input = 0; input < std::ssize(specimen.node.inputs); ++input) {
    const TensorId id = specimen.node.inputs[input];
    if (id == no_tensor || !specimen.graph[id].is_constant() || is_setting(specimen.graph[id])) {
      continue;
    }
    enter_hook("create");
    const std::optional<Layer> layer = layer_with_other_values(specimen, id);
    if (!layer) continue;
    if (!difference(specimen, whole, run_trial(specimen, *layer), layer->binding().exact)) continue;
    throw Fault{"dataflow",
                fmt::format("the kernel takes the values of input {} from the node, or from a copy "
                            "in the layer, and no transfer brings those",
                            input),
                fmt::format("declare reads({0}, ...) or fetches({0}), and use tile.input({0}); "
                            "derive other tables in the `constants` hook, or in `prepare`",
                            input)};
  }
}

}  // namespace lamina::core::validator
