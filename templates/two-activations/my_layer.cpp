// A layer that multiplies two activations and sums the products, in f32 and int8. This one takes
// the mean over the channels of two NCHW images, as one shift of a correlation volume does:
//
//   y[n,0,h,w] = mean over c of a[n,c,h,w] * b[n,c,h,w]
//
// Comments that begin with "Decide" mark what you need to change.
#include "lamina/plugin.hpp"
using namespace lamina;

struct MyLayer {
  // Decide: the operator's domain and type, as the model names them.
  static constexpr Id id{"com.example", "MyLayer"};
  // Decide: the nodes on which `lamina plugin check` tries the layer.
  static constexpr const char* examples[] = {"f32[2,7,6,9], f32[2,7,6,9] in -0.5..3",
                                             "f32[1,40,3,5] in 0..6, f32[1,40,3,5]"};

  // Decide: which nodes to accept. Models are not trusted, so check all that the kernels rely on.
  explicit MyLayer(const Node& described) : node(described), dims(described.input(0).shape()) {
    require(dims.size() == 4 && dims[1] > 0 && node.input(1).shape() == dims,
            "the inputs must have one shape, of 4 axes and some channels");
  }

  void shape(Shapes& outputs) const { outputs.set(0, DType::f32, {dims[0], 1, dims[2], dims[3]}); }

  // Each activation gets a scale and a zero point of its own.
  void quantization(Roles& roles) const { roles.activation(0).activation(1); }

  // Decide: what a tile reads and writes. The channels are a reduction, so they may arrive in
  // slices. Lamina proves no bound for a sum of products of activations, so the sums have 64 bits.
  void dataflow(Dataflow& flow) const {
    Pass& pass = flow.pass(dims).reduction(1).reads(0, same_axes(4)).reads(1, same_axes(4));
    pass.writes(0, {same(0), whole(), same(2), same(3)});
    node.is_quantized() ? pass.accumulate<int64_t>(Merge::add)
                        : pass.accumulate<float>(Merge::never);
  }

  void run(const Tile& tile) const { run_as<float, float>(tile); }
  void run_int8(const Tile& tile) const { run_as<uint8_t, int64_t>(tile); }

  // Decide: what it computes. In f32 the zero points are 0.
  template <class T, class Sum>
  void run_as(const Tile& tile) const {
    const auto a = tile.input<T>(0), b = tile.input<T>(1);
    const auto y = tile.output<T>();
    const int32_t a_zero = a.zero_point(), b_zero = b.zero_point();
    Sum* carried = tile.accumulators<Sum>();
    int64_t point = 0;
    for_each_index({tile.extent(0), tile.extent(2), tile.extent(3)}, [&](const Dims& at) {
      const int64_t n = at[0], h = at[1], w = at[2];
      Sum sum = tile.first() ? 0 : carried[point];
      for (int64_t c = 0; c < tile.extent(1); ++c) {
        sum += (a(n, c, h, w) - a_zero) * (b(n, c, h, w) - b_zero);
      }
      if (!tile.last()) {
        carried[point] = sum;
      } else if constexpr (std::is_integral_v<T>) {
        const float multiplier = lamina_multiplier(a.scale(), b.scale(), y.scale());
        y(n, 0, h, w) = Grid<T>(y).average(sum, dims[1], multiplier);
      } else {
        y(n, 0, h, w) = sum / static_cast<float>(dims[1]);
      }
      ++point;
    });
  }

  Node node;
  Dims dims;
};

LAMINA_PLUGIN("my_layer", "1.0", MyLayer)
