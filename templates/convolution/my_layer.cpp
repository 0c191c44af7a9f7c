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

#include "lamina/kernels/map-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace layer::HWY_NAMESPACE {

using namespace lamina;
using namespace lamina::HWY_NAMESPACE;

// Writes the output one row of the image at a time. Such a row is a plane of pixels by channels.
void finish(const Node& node, const Tile& tile, const AnyView& sums, float* multipliers) {
  const Area area{tile.extent(3), tile.extent(1)};
  const Limits limits = Limits::of(node);
  const auto gates = tile.input(3);
  for_each_index({tile.extent(0), tile.extent(2)}, [&](const Dims& at) {
    const auto row_of = [&](const lamina_view& view) {
      void* first = element_at(view, at[0] * view.stride[0] + at[1] * view.stride[2]);
      return Plane{first, DType{view.dtype}, view.stride[3], view.stride[1]};
    };
    // Decide: the formula. A sum times its multiplier counts quantization steps of the output, or
    // is the real value in f32. With only + - * /, the bits are the same on every machine.
    const auto formula_of = [first = &gates(at[0], 0, at[1]), step = gates.stride(3)](int64_t w) {
      return [gate = first[w * step]](Floats sum, Floats multiplier) {
        return sum * multiplier * gate;
      };
    };
    visit_activation(node.output().dtype(), [&]<class T>(T) {
      using Sum = std::conditional_t<sizeof(T) == 1, int32_t, float>;
      map_rows<T, Sum, float>(area, limits, formula_of, row_of(output_of(tile)), row_of(sums),
                              {multipliers, DType::f32, 0, 1});
    });
  });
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
  void quantization(Roles& roles) const { add_roles(roles); }

  // Decide: what a tile reads of your own inputs. window_maps() suits one that is read as x is.
  void dataflow(Dataflow& flow) const {
    add_pass(flow).reads(3, {same(0), whole(), same(2), same(3)});
  }

  // Decide: which later layers may be fused into this one. The Limits in finish() are a clamp's
  // work. For the other kinds, call apply_epilogue() after it.
  void traits(Traits& traits) const {
    ConvLayer::traits(traits);
    traits.accepts_epilogues(LAMINA_EPILOGUE_CLAMP);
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
    LAMINA_DISPATCH(tile.isa(), finish)(node_, tile, loadable_sums(operands.y), factors);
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
