#include "lamina/plugin.hpp"
using namespace lamina;

struct MyLayer {  // The mean of each pixel's square neighbourhood.
  static constexpr Id id{"com.example", "MyLayer"};  // Decide: as the model names it.
  static constexpr const char* examples[] = {"f32[1,3,9,11]", "f32[2,2,8,5]; size=7"};
  Tensor x;
  int64_t size;

  explicit MyLayer(const Node& node) : x(node.input(0)), size(node.attribute("size", 3)) {
    require(x.rank() == 4 && size > 0 && size < 4096, "it takes 4 axes and a size from 1 to 4095");
  }
  void shape(Shapes& outputs) const { outputs.set(0, x); }
  void dataflow(Dataflow& flow) const {  // Decide: what one output reads. Tiles follow from it.
    const AxisMap h = window(2, {.size = size, .pad = size / 2});
    const AxisMap w = window(3, {.size = size, .pad = size / 2});
    flow.pass(x.shape()).reads(0, {same(0), same(1), h, w}).writes(0, same_axes(4));
  }
  void run(const Tile& tile) const {
    for_each_index(tile.extents(), [&, in = tile.input(), out = tile.output()](const Dims& at) {
      float sum = 0;
      for (int64_t i = 0; i < size * size; ++i) {  // Decide: the border's value, here 0.
        sum += in.padded({at[0], at[1], at[2] + i / size, at[3] + i % size}, 0.0F);
      }
      out(at) = sum / static_cast<float>(size * size);
    });
  }
};
LAMINA_PLUGIN("my_layer", "1.0", MyLayer)
