// A layer that needs no kernel: a rewrite turns it into a Slice, which costs no copy.
#include "lamina/plugin.hpp"

namespace {

// Trims crop_size from both ends of each axis.
struct CropCenter {
  static constexpr lamina::Id anchor{"caffe", "CropCenter"};
  static constexpr const char* name = "CropCenter";
  static constexpr const char* examples[] = {
      "input f32[1,4] = {1,2,3,4}; crop_size=[0,1] -> f32[1,2] = {2,3}"};

  static bool apply(const lamina::Node& node, lamina::Editor& graph) {
    const lamina::Tensor x = node.input(0);
    // crop_center_param { crop_size: 0 crop_size: 0 crop_size: 2 crop_size: 2 }
    const auto margins = node.attribute<lamina::Dims>("crop_size");
    lamina::require(margins.size() == x.rank(), "crop_size is ", margins, ", but the input is ",
                    x.shape());
    lamina::Dims ends;
    for (int axis = 0; axis < x.rank(); ++axis) {
      lamina::require(margins[axis] >= 0 && margins[axis] <= (x.dim(axis) - 1) / 2, "crop_size ",
                      margins, " leaves nothing of ", x.shape());
      ends.push_back(x.dim(axis) - margins[axis]);
    }
    return graph.replace(
        0, graph.add({"", "Slice", 13, {x, graph.constant(margins), graph.constant(ends)}}));
  }
};

}  // namespace

LAMINA_REGISTER(CropCenter)
