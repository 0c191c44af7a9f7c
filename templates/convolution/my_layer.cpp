// A layer that is much like Conv, and as fast. This one gates each pixel of its result:
//
//   y[n,c,h,w] = (conv(x, weights)[n,c,h,w] + bias[c]) * gate[n,0,h,w]
//
// The kernel library computes the sums, and a vector loop turns them into the output.
//
// Comments that begin with "Decide" mark what you need to change.
#include "lamina/kernels/conv_layer.hpp"
#include "lamina/plugin.hpp"

// Highway compiles this file once for each instruction set, so the file names itself.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "my_layer.cpp"
#include "lamina/kernels/simd.hpp"

#include "lamina/kernels/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace layer::HWY_NAMESPACE {

using namespace lamina;
using namespace lamina::HWY_NAMESPACE;

void finish(const Node& node, const Tile& tile, const AnyView& sums, const float* multipliers) {
  // Decide: the formula. It gets a sum, a value of its pixel, and any number of values of its
  // channel. A sum times its multiplier counts quantization steps of the output, or is the real
  // value in f32. With only + - * /, the bits are the same on every machine.
  const auto formula = [](Floats sum, Floats gate, Floats multiplier) {
    return sum * multiplier * gate;
  };
  // This also rounds the results, and applies whatever later layers were fused into this one.
  finish_sums(node, tile, sums, formula, input_of(tile, 3), multipliers);
}

}  // namespace layer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace layer {

using namespace lamina;

// ConvLayer takes the first three inputs and Conv's attributes, and has every hook. Those that are
// declared here replace its own.
struct MyLayer : ConvLayer {
  // Decide: the operator's domain and type, as the model names them.
  static constexpr Id id{"com.example", "MyLayer"};
  // Decide: small nodes that cover every variant. `lamina plugin check` runs them.
  static constexpr const char* examples[] = {
      "f32[1,16,9,10], const f32[35,16,3,3], const f32[35], f32[1,1,9,10]; pads=[1,1,1,1]",
      "f32[2,4,13,210], const f32[64,2,3,1], none, f32[2,1,6,105]; group=2 strides=[2,2]",
  };

  // Decide: what to accept of your own inputs and attributes.
  explicit MyLayer(const Node& node) : ConvLayer(node) {
    require(x_.rank() == 4, "the input must have 4 axes, but it is ", x_.shape());
    const Dims wanted{x_.dim(0), 1, window_.output[0], window_.output[1]};
    const Dims given = require_dtype(node.input(3), DType::f32).shape();
    require(given == wanted, "the gate must be ", wanted, ", but it is ", given);
  }

  // Decide: the roles of your own inputs. The gate has none, and so stays f32. Add roles.linear(1)
  // only if the output is the bias plus something that is linear in the weights.
  void quantization(Roles& roles) const {
    if (add_roles(roles)) roles.calibrated(0, true);
  }

  // Decide: what a tile reads of your own inputs. window_maps() suits one that is read as x is.
  void dataflow(Dataflow& flow) const {
    add_pass(flow).reads(3, {same(0), whole(), same(2), same(3)});
  }

  void prepare(Host& host) {
    convolution_.prepare(host, as_sums(Operands::of(node_), nullptr));
    host.takes_slices();
  }

  // Decide: what else a band needs while it runs. The library's own buffer must come last.
  enum Buffer { sums, multipliers };
  void scratch(Scratch& scratch) const {
    const Dims band = band_extents(scratch.extents());
    scratch.add<std::byte>(band.slice(0, 4).product() * size_of(sum_type()));
    scratch.add<float>(band[1]);
    ConvLayer::scratch(scratch);
  }

  // A band is as many rows of a tile as keep the sums in the cache.
  // Decide: which of your own inputs have rows like those of x, and which like those of y.
  void run(const Tile& tile) const override {
    for_each_band(tile, {.like_y = {3}}, [&](const Tile& band) { run_band(band); });
  }

  // In a small scratchpad the input channels come in slices, and only the last one is finished.
  void run_band(const Tile& tile) const {
    Operands operands = as_sums(Operands::of(node_, tile), tile.scratch<void>(sums));
    convolution_.run(tile, operands.carry_sums(tile, sum_type()));
    if (!tile.last()) return;
    float* const factors = tile.scratch<float>(multipliers);
    find_multipliers(tile, factors);
    LAMINA_DISPATCH(tile.isa(), finish)(node_, tile, operands.y, factors);
  }

  // Decide: whether the library adds the bias to the sums, as here, or your formula does.
  Operands as_sums(Operands operands, void* buffer) const {
    const AnyView bias = operands.bias;
    operands.store_sums(buffer, sum_type()).bias = bias;
    return operands;
  }
};

}  // namespace layer

LAMINA_PLUGIN("my_layer", "1.0", layer::MyLayer)
#endif
