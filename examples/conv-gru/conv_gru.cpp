// One step of a convolutional GRU, as in RAFT and in video matting: a layer with six weights.
//
//     r = sigmoid(Wr * x + Ur * h)
//     z = sigmoid(Wz * x + Uz * h)
//     n = tanh(Wn * x + Un * (r h))
//     y = (1 - z) n + z h
//
// The inputs are x, h, and then Wr, Ur, Wz, Uz, Wn and Un, each followed by its bias, which may be
// absent. The convolutions keep the image's size. Where a model leaves h out, the layer keeps it as
// its own state, and each run gets the y of the run before. reference.py has the same in NumPy.
//
// Three weights multiply x, two multiply h, and Un multiplies r h, which exists only inside the
// layer. Its windows need the neighbours of each pixel, so the first pass computes r h into a kept
// buffer, and the second computes the rest.
#include <array>
#include <numeric>

#include "lamina/activations.hpp"
#include "lamina/kernels/convolution.hpp"
#include "lamina/kernels/filter_checks.hpp"
#include "lamina/plugin.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "conv_gru.cpp"
#include "lamina/kernels/simd.hpp"

#include "lamina/kernels/exponential-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace example::HWY_NAMESPACE {

using namespace lamina::HWY_NAMESPACE;

// Unlike libm's, these functions give the same bits on every machine.
void activate(bool is_gate, float* values, int64_t count) {
  for (int64_t i = 0; i < count; i += lanes) {
    const Floats x = load_some(values + i, 1, count - i);
    store_some(is_gate ? sigmoid(x) : hyperbolic_tangent(x), values + i, 1, count - i);
  }
}

}  // namespace example::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace example {

using namespace lamina;

enum Input { image, state };
enum Product { Wr, Ur, Wz, Uz, Wn, Un, product_count };
enum Buffer { raw_sums, gate, candidate };

constexpr int weight_of(int product) { return 2 + 2 * product; }
constexpr int bias_of(int product) { return 3 + 2 * product; }
constexpr Input source_of(int product) { return product % 2 == 0 ? image : state; }
constexpr int pass_of(int product) { return product <= Ur ? 0 : 1; }

class ConvGru {
 public:
  static constexpr Id id{"com.example", "ConvGRU"};
  static constexpr const char* examples[] = {
      "f32[1,3,6,7], f32[1,4,6,7], "
      "const f32[4,3,3,3] in -0.3..0.3, const f32[4], const f32[4,4,3,3] in -0.3..0.3, none, "
      "const f32[4,3,3,3] in -0.3..0.3, const f32[4], const f32[4,4,3,3] in -0.3..0.3, none, "
      "const f32[4,3,3,3] in -0.3..0.3, const f32[4], const f32[4,4,3,3] in -0.3..0.3, const "
      "f32[4]",
      "f32[2,2,3,9] in 0..3, f32[2,5,3,9], "
      "const f32[5,2,1,1], none, const f32[5,5,1,5] in -0.3..0.3, const f32[5], "
      "const f32[5,2,1,1], none, const f32[5,5,1,5] in -0.3..0.3, const f32[5], "
      "const f32[5,2,1,1], none, const f32[5,5,1,5] in -0.3..0.3",
  };

  explicit ConvGru(const Node& node) : node_(node) {
    const Dims x = activation_input(node, image).shape();
    require(x.size() == 4 && node.input(weight_of(Ur)).dim(0) > 0, "x ", x,
            " must be an image, and h must have channels");
    space_ = {x[0], node.input(weight_of(Ur)).dim(0), x[2], x[3]};
    require(!node.has_input(state) || activation_input(node, state).shape() == space_, "h must be ",
            space_);
    for (int p = 0; p < product_count; ++p) {
      const Tensor weight = node.input(weight_of(p)), bias = node.optional_input(bias_of(p));
      const Dims channels{space_[1], source_of(p) == image ? x[1] : space_[1]};
      require(weight.rank() == 4 && weight.shape().slice(0, 2) == channels &&
                  weight.dim(2) % 2 == 1 && weight.dim(3) % 2 == 1,
              "input ", weight_of(p), " is ", weight.shape(), ", but must have ", channels,
              " channels and a window of odd sizes");
      require(weight.shape() == node.input(weight_of(source_of(p))).shape(), "input ", weight_of(p),
              " must have the shape of input ", weight_of(source_of(p)));
      require(!bias || bias.shape() == Dims{space_[1]}, "input ", bias_of(p),
              " must have one value for each channel of h");
      const lamina_quantization& scales = weight.abi()->quantization;
      require(scales.count <= 1 || scales.axis == 0, "a weight's scales must follow its filters");
      check_type(node, weight_of(p), "a weight", DType::i8, DType::i16);
      check_type(node, bias_of(p), "a bias", DType::i32, DType::i64);
    }
  }

  void shape(Shapes& outputs) const { outputs.set_state(0, state, DType::f32, space_); }

  // Biases are declared even where they are absent, so that Lamina can add one to make up for a
  // weight's mean rounding error.
  void quantization(Roles& roles) const {
    roles.activation(image, 1).activation(state, 1).inner_tensors(1).calibrated(0, true);
    for (int p = 0; p < product_count; ++p) {
      const bool gains = fills_bundles(space_[2] * space_[3], node_.input(source_of(p)).dim(1));
      roles.weight(weight_of(p), {.channel_axis = 0,
                                  .input_channel_axis = 1,
                                  .wide_bits = fast_wide_bits,
                                  .bundle_mask = gains ? fast_bundle_mask : 0,
                                  .multiplies = p == Un ? Multiplicand::inner(0)
                                                        : Multiplicand::input(source_of(p))});
      roles.bias(bias_of(p), weight_of(p));
    }
  }

  void traits(Traits& traits) const {
    for (const Input input : {image, state})
      traits.input_layout(input, Strides::preferred, channels_last(4));
    traits.output_layout(0, Strides::preferred, channels_last(4));
  }

  // r h has its channels last, as the library likes them.
  void kept(Kept& kept) const {
    visit_activation(activation_dtype(node_), [&]<class T>(T) {
      kept.add<T>({space_[0], space_[2], space_[3], space_[1]});
    });
  }

  void dataflow(Dataflow& flow) const {
    for (const int index : {0, 1}) {
      Pass& pass = flow.pass(space_);
      int64_t channels = 1, rows = 1;
      for (int p = 0; p < product_count; ++p) {
        if (pass_of(p) != index) continue;
        pass.reads(weight_of(p), {same(1), whole(), whole(), whole()}).reads(bias_of(p), {same(1)});
        channels = std::lcm(channels, convolutions_[p].channel_granule());
        rows = std::lcm(rows, convolutions_[p].row_granule());
      }
      pass.granule(1, channels).granule(2, rows);
      for (const Input input : {image, state})
        pass.reads(input, {same(0), whole(), window_of(input, 2), window_of(input, 3)});
      if (index == 0) {
        pass.writes_kept(0, {same(0), same(2), same(3), same(1)});
      } else {
        pass.reads_kept(0, {same(0), window_of(state, 2), window_of(state, 3), whole()});
        pass.writes(0, same_axes(4));
      }
    }
  }

  Cost cost(int pass, const Dims& tile) const {
    constexpr int64_t per_activation = 12;
    const int64_t gates = pass == 0 ? 1 : 2;
    const int64_t depth =
        (node_.input(weight_of(Wr)).count() + node_.input(weight_of(Ur)).count()) / space_[1];
    return {gates * tile.product() * per_activation, gates * tile[0], tile[2] * tile[3], depth,
            tile[1]};
  }

  void prepare(Host& host) {
    for (int p = 0; p < product_count; ++p) {
      AnyView x = node_.input(source_of(p));
      if (p == Un) x.quantization = reset_scale();
      convolutions_[p].prepare(host, {.x = x,
                                      .weights = node_.input(weight_of(p)),
                                      .bias = node_.optional_input(bias_of(p)),
                                      .y = AnyView(node_.output()).stored_in(nullptr, sum_type())});
    }
  }

  void scratch(Scratch& scratch) const {
    const int64_t count = scratch.extents().product();
    scratch.add<std::byte>(count * size_of(sum_type()));
    scratch.add<float>(count);
    scratch.add<float>(scratch.pass() == 0 ? 0 : count);
    int64_t bytes = 0;
    for (int p = 0; p < product_count; ++p) {
      const int64_t inputs = node_.input(source_of(p)).dim(1);
      bytes = std::max(bytes, convolutions_[p].scratch_bytes(scratch.extents(), inputs));
    }
    scratch.add<std::byte>(bytes);
  }

  void run(const Tile& tile) const {
    if (tile.pass() == 0) {
      visit_activation(activation_dtype(node_), [&]<class T>(T) { reset<T>(tile); });
    } else {
      visit_widening(activation_dtype(node_), node_.output().dtype(),
                     [&]<class T, class Y>(T, Y) { update<T, Y>(tile); });
    }
  }
  void run_int8(const Tile& tile) const { run(tile); }
  void run_int16(const Tile& tile) const { run(tile); }

 private:
  DType sum_type() const { return sum_dtype(node_.precision()); }
  lamina_quantization reset_scale() const {
    return node_.is_quantized() ? node_.inner(0) : lamina_quantization{};
  }
  AxisMap window_of(Input input, int axis) const {
    const int64_t size = node_.input(weight_of(input)).dim(axis);
    return window(axis, {.size = size, .pad = size / 2});
  }

  // Adds one convolution, in real values, to a buffer that has the tile's channels innermost.
  void add_product(const Tile& tile, Product p, float* total) const {
    AnyView x = tile.input<std::byte>(source_of(p));
    if (p == Un) {
      x = AnyView(tile.kept<std::byte>()).with_axes({0, 3, 1, 2});
      x.quantization = reset_scale();
    }
    AnyView y(sum_type(), tile.scratch<void>(raw_sums), tile.extents(),
              dense_strides(tile.extents(), channels_last(4)));
    y.origin[1] = tile.begin(1);
    const Operands operands{.x = x,
                            .weights = tile.input<std::byte>(weight_of(p)),
                            .bias = tile.optional_input<std::byte>(bias_of(p)),
                            .y = y};
    convolutions_[p].observe(tile, weight_of(p), operands);
    convolutions_[p].run(tile, operands);

    const Tensor weight = node_.input(weight_of(p));
    const int64_t channels = tile.extent(1), count = tile.extents().product();
    const auto add = [&](const auto* sums) {
      for (int64_t c = 0; c < channels; ++c) {
        const float step =
            node_.is_quantized() ? x.quantization.scales[0] * weight.scale(tile.begin(1) + c) : 1;
        for (int64_t i = c; i < count; i += channels)
          total[i] += static_cast<float>(sums[i]) * step;
      }
    };
    const AnyView sums = loadable_sums(y);
    DType{sums.dtype} == DType::i32 ? add(static_cast<const int32_t*>(sums.data))
                                    : add(static_cast<const float*>(sums.data));
  }

  // Computes r, z or n from its weight for x and the one after that.
  float* activated(const Tile& tile, Product first, Buffer buffer) const {
    auto* values = tile.scratch<float>(buffer);
    const int64_t count = tile.extents().product();
    std::fill_n(values, count, 0.0F);
    add_product(tile, first, values);
    add_product(tile, Product(first + 1), values);
    LAMINA_DISPATCH(tile.isa(), activate)(first != Wn, values, count);
    return values;
  }

  // Sets each element of `result` to formula(its place in the buffers, the real value of h).
  template <class T, class Y, class Formula>
  void blend(const Tile& tile, const View<Y>& result, const Formula& formula) const {
    const View<const T> h = tile.input<T>(state).slice(1, tile.begin(1), tile.extent(1));
    const int64_t top = tile.begin(2) - h.origin(2), left = tile.begin(3) - h.origin(3);
    const float h_step = step_of(node_.input(state));
    const auto h_zero = static_cast<float>(h.zero_point());
    const auto rounded = rounding(result);
    int64_t i = 0;
    for_each_index({tile.extent(0), tile.extent(2), tile.extent(3)}, [&](const Dims& at) {
      const T* from = &h(at[0], 0, top + at[1], left + at[2]);
      Y* to = &result(at[0], 0, at[1], at[2]);
      for (int64_t c = 0; c < tile.extent(1); ++c) {
        const float real = (static_cast<float>(from[c * h.stride(1)]) - h_zero) * h_step;
        to[c * result.stride(1)] = rounded(formula(i++, real));
      }
    });
  }

  template <class Y>
  static auto rounding(const View<Y>& result) {
    if constexpr (std::is_integral_v<Y>) {
      return [grid = Grid<Y>(result)](float real) { return grid.quantize(real); };
    } else {
      return [](float real) { return real; };
    }
  }

  template <class T>
  void reset(const Tile& tile) const {
    float* r = activated(tile, Wr, gate);
    AnyView result = AnyView(tile.kept<T>()).with_axes({0, 3, 1, 2});
    result.quantization = reset_scale();
    blend<T>(tile, View<T>(result), [&](int64_t i, float h) { return r[i] *= h; });
    tile.observe(0, {r, static_cast<size_t>(tile.extents().product())});
  }

  template <class T, class Y>
  void update(const Tile& tile) const {
    const float *z = activated(tile, Wz, gate), *n = activated(tile, Wn, candidate);
    blend<T>(tile, tile.output<Y>(),
             [&](int64_t i, float h) { return (1 - z[i]) * n[i] + z[i] * h; });
  }

  Node node_;
  Dims space_;
  std::array<Convolution, product_count> convolutions_;
};

}  // namespace example

LAMINA_PLUGIN("conv_gru", "1.0", example::ConvGru)
#endif
