#include "core/importer/detector/evidence.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/interpreter/interpreter.hpp"
#include "core/io/tensors.hpp"

namespace lamina::core::detector {
namespace {

Column::Origin origin_of(const Node* node) {
  const std::string op = node != nullptr ? node->op() : "";
  if (op == "Sigmoid" || op == "Softmax") return Column::Origin::squashed;
  if (op == "Conv" || op == "Gemm" || op == "MatMul") return Column::Origin::linear;
  return Column::Origin::unknown;
}

// The mean distance of values from their mean, and from the value before.
struct Movement {
  double spread = 0, jitter = 0;

  explicit Movement(const std::vector<double>& values) {
    const auto count = static_cast<double>(values.size());
    double mean = 0;
    for (const double value : values) mean += value / count;
    for (size_t i = 0; i < values.size(); ++i) {
      spread += std::abs(values[i] - mean) / count;
      if (i > 0) jitter += std::abs(values[i] - values[i - 1]) / count;
    }
  }
};

}  // namespace

Evidence::Evidence(const Graph& graph, const Registry& registry) : tracer_(graph, registry) {
  std::vector<Array> noise;
  for (const Input& input : graph.inputs) {
    const Tensor& tensor = graph[input.tensor];
    noise.push_back(random_values(tensor.dtype, tensor.shape, noise.size()));
  }
  const Interpreter interpreter(graph, registry, Interpreter::Kernels::tuned);
  for (const Array& output : interpreter.run(noise)) {
    const Tensor& tensor = graph[graph.outputs[outputs_.size()].tensor];
    outputs_.push_back(dequantized(output, tensor.quantization).to_vector<float>());
  }
}

std::vector<Column> Evidence::columns(const std::vector<Part>& parts) {
  std::vector<Column> found;
  for (int64_t c = 0; c < parts[0].values(); ++c) {
    const Node* origin = tracer_.origin(parts[0].output, parts[0].element({0, 0, 0, c}));
    found.push_back({origin_of(origin), INFINITY, -INFINITY});
  }
  double anchors = 0;
  for (const Part& part : parts) {
    anchors += static_cast<double>(part.shape.slice(0, 3).product());
    for_each_index(part.shape.slice(0, 3), [&](const Dims& anchor) {
      const float* value = &outputs_[part.output][part.element(anchor)];
      for (int64_t c = 0; c < part.values(); ++c) {
        const float x = value[c * part.steps[3]];
        if (!std::isfinite(x)) continue;
        found[c].low = std::min(found[c].low, x);
        found[c].high = std::max(found[c].high, x);
        found[c].mean += x;
        found[c].is_whole &= x == std::floor(x);
      }
    });
  }
  for (Column& column : found) column.mean /= anchors;
  return found;
}

BoxTraits Evidence::box_traits(const std::vector<Part>& parts, float extent) const {
  std::vector<std::array<float, 4>> boxes;
  for (const Part& part : parts) {
    for_each_index(part.shape.slice(0, 3), [&](const Dims& anchor) {
      std::array<float, 4> box{};
      for (int c = 0; c < 4; ++c)
        box[c] = outputs_[part.output][part.element(anchor) + c * part.steps[3]] / extent;
      if (box != std::array<float, 4>{} && std::isfinite(box[0] + box[1] + box[2] + box[3]))
        boxes.push_back(box);
    });
  }
  const int64_t ordered = std::count_if(boxes.begin(), boxes.end(), [](const auto& box) {
    return box[2] > box[0] && box[3] > box[1];
  });
  BoxTraits traits{.are_ordered = ordered > 0 && ordered * 10 >= std::ssize(boxes) * 9};

  const auto movement = [&](int axis) {
    std::vector<double> centers;
    for (const auto& box : boxes)
      centers.push_back(traits.are_ordered ? (box[axis] + box[axis + 2]) / 2 : box[axis]);
    return Movement(centers);
  };
  // Points that cover 0..1 evenly have a spread of 1/4. Unrelated values have a jitter of 4/3 of
  // their spread.
  const Movement first = movement(0), second = movement(1);
  const auto covers = [](const Movement& m) { return m.spread > 0.1 && m.spread < 0.35; };
  const double steadiness[] = {first.jitter / first.spread, second.jitter / second.spread};
  traits.follow_grid =
      covers(first) && covers(second) && std::min(steadiness[0], steadiness[1]) < 0.4;
  traits.is_y_first = traits.follow_grid && steadiness[0] < steadiness[1];
  return traits;
}

}  // namespace lamina::core::detector
