// A layer that carries state along an axis, as a scan or a recurrent cell does, in f32 and int8.
// This one is a moving average over the time of a [batch, channels, time] tensor, with a gate that
// decides at each step how much of the past is kept:
//
//   keep = sigmoid(gate[t]),   y[t] = keep * y[t - 1] + (1 - keep) * x[t],   y[-1] = 0
//
// Comments that begin with "Decide" mark what you need to change.
#include "lamina/elementary.hpp"
#include "lamina/plugin.hpp"
using namespace lamina;

struct MyLayer {
  // Decide: the operator's domain and type, as the model names them.
  static constexpr Id id{"com.example", "MyLayer"};
  // Decide: the nodes on which `lamina plugin check` tries the layer.
  static constexpr const char* examples[] = {"f32[2,5,19], f32[2,5,19] in -3..5"};

  // Decide: which nodes to accept. Models are not trusted, so check all that the kernels rely on.
  explicit MyLayer(const Node& node) : dims(node.input(0).shape()) {
    require(dims.size() == 3 && node.input(1).shape() == dims,
            "the inputs must have one shape, of 3 axes");
  }

  void shape(Shapes& outputs) const { outputs.set(0, DType::f32, dims); }
  void quantization(Roles& roles) const { roles.activation(0).activation(1); }

  // Decide: the sequential axis, and how many values of state each point of the other axes has.
  // Lamina may cut that axis into slices, which it runs in order.
  void dataflow(Dataflow& flow) const {
    const AxisMaps all = same_axes(3);
    Pass& pass = flow.pass(dims).sequential(2).accumulate<float>(Merge::never, 1);
    pass.reads(0, all).reads(1, all).writes(0, all);
  }

  void run(const Tile& tile) const { run_as<float>(tile); }
  void run_int8(const Tile& tile) const { run_as<uint8_t>(tile); }

  // Decide: one step. The state stays a float in int8 too, so that rounding errors do not build up.
  // The int8 kernel is exact, which it would not be with std::exp().
  static float step(float state, float x, float gate) {
    const auto keep = static_cast<float>(1 / (1 + elementary::exp(-gate)));
    return keep * state + (1 - keep) * x;
  }

  template <class T>
  void run_as(const Tile& tile) const {
    const auto x = tile.input<T>(0), gate = tile.input<T>(1);
    const auto y = tile.output<T>();
    float* carried = tile.accumulators<float>();
    for (int64_t n = 0, point = 0; n < tile.extent(0); ++n) {
      for (int64_t c = 0; c < tile.extent(1); ++c, ++point) {
        float state = tile.first() ? 0 : carried[point];
        for (int64_t t = 0; t < tile.extent(2); ++t) {
          if constexpr (std::is_integral_v<T>) {
            state = step(state, Grid<T>(x).dequantize(x(n, c, t)),
                         Grid<T>(gate).dequantize(gate(n, c, t)));
            y(n, c, t) = Grid<T>(y).quantize(state);
          } else {
            y(n, c, t) = state = step(state, x(n, c, t), gate(n, c, t));
          }
        }
        if (!tile.last()) carried[point] = state;
      }
    }
  }

  Dims dims;
};

LAMINA_PLUGIN("my_layer", "1.0", MyLayer)
