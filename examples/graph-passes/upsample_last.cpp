// A graph pass that runs after quantization, with the scales in hand.
//
// Decoders and feature pyramids often enlarge a tensor by repeating its pixels, and then mix its
// channels with a 1x1 convolution, which so computes every result four times. This pass swaps the
// two. The convolution keeps its rounded weights, its scales and its clamp, and the Resize takes on
// the scale of the convolution's result, so no bit of the model's outputs changes.
#include <vector>

#include "lamina/plugin.hpp"

namespace {

using namespace lamina;

constexpr int sizes_input = 3;

bool repeats_pixels(const Node& node) {
  if (!node.is("Resize") || node.has_attribute("axes")) return false;
  const Dims from = node.input(0).shape(), to = node.output().shape();
  return node.attribute("mode", "nearest") == "nearest" &&
         node.attribute("coordinate_transformation_mode", "") != "tf_crop_and_resize" &&
         node.attribute("keep_aspect_ratio_policy", "stretch") == "stretch" && from.size() > 2 &&
         from.slice(0, 2) == to.slice(0, 2) && from.product() < to.product();
}

bool mixes_only_channels(const Node& node) {
  if (!node.is("Conv") || node.input(1).shape().slice(2).product() != 1) return false;
  const auto is_all = [&](const char* name, int64_t value) {
    const auto list = node.attribute(name, std::vector<int64_t>());
    return list == std::vector<int64_t>(list.size(), value);
  };
  return is_all("strides", 1) && is_all("pads", 0);
}

std::vector<Tensor> inputs_with(const Tensor& first, const Node& node) {
  std::vector<Tensor> inputs{first};
  for (int i = 1; i < node.input_count(); ++i) inputs.push_back(node.optional_input(i));
  return inputs;
}

struct UpsampleLast {
  static constexpr const char* name = "upsample-last";
  static constexpr const char* summary = "Moves a 1x1 convolution before a nearest Resize";
  static constexpr GraphStage stage = GraphStage::after_quantization;
  static constexpr const char* examples[] = {
      "Conv(Resize(f32[1,4,3,5], none, f32[4] = {1,1,2,2}), const f32[6,4,1,1], const f32[6])",
      ("Clip(Conv(Resize(f32[1,4,3,5], none, none, i64[4] = {1,4,7,8}), const f32[6,4,1,1]), "
       "f32[] = {0.25}, f32[] = {0.5})"),
      // It must leave this one alone.
      "Conv(Resize(f32[1,4,3,5], none, f32[4] = {1,1,2,2}), const f32[6,4,1,1]; pads=[1,1,1,1])",
  };

  static void apply(GraphEditor& graph) {
    for (const Node conv : graph.nodes()) {
      if (!mixes_only_channels(conv)) continue;
      const Node resize = graph.producer(conv.input(0));
      if (!repeats_pixels(resize)) continue;

      const Tensor small = graph.repeat(conv, inputs_with(resize.input(0), conv));
      std::vector<Tensor> inputs = inputs_with(small, resize);
      if (resize.has_input(sizes_input))
        inputs[sizes_input] = graph.constant(conv.output().shape());
      graph.replace(conv.output(), graph.repeat(resize, inputs, {StoredAs(small)}));
    }
  }
};

}  // namespace

LAMINA_REGISTER(UpsampleLast)
