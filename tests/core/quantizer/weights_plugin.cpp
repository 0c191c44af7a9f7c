// Layers of two weights, of which the second multiplies an inner tensor, and versions of one of
// them with one fault each.
#include "lamina/activations.hpp"
#include "lamina/kernels/convolution.hpp"
#include "lamina/plugin.hpp"

namespace lamina::testing {
namespace {

constexpr int64_t widest = 64;

enum class Fault {
  none,
  unsaid_multiplicand,
  unsaid_owner,
  wrong_multiplicand,
  missing_inner,
  bias_of_activation,
  shared_bias,
  swapped_biases,
  false_linear,
  hidden_inner,
  hidden_product,
  wrong_axes,
  wrong_scale,
  wrong_state,
};

// The inputs are x, W1, B1, W2 and B2. These are the parts that both layers have.
struct TwoProducts {
  explicit TwoProducts(const Node& described)
      : node(described), fault(Fault(node.attribute("fault", 0))) {
    require(node.input(1).dim(0) <= widest && node.input(1).dim(1) <= widest &&
                node.input(3).dim(0) <= widest,
            "it has too many channels");
  }

  // The hidden units are inner tensor 0.
  void add_roles(Roles& roles, Multiplicand first) const {
    const Multiplicand second = fault == Fault::unsaid_multiplicand  ? Multiplicand{}
                                : fault == Fault::wrong_multiplicand ? first
                                : fault == Fault::missing_inner      ? Multiplicand::inner(7)
                                                                     : Multiplicand::inner(0);
    roles.activation(0, 1).weight(1, {.input_channel_axis = 1, .multiplies = first});
    roles.weight(3, {.input_channel_axis = 1,
                     .groups = fault == Fault::wrong_axes ? 2 : 1,
                     .bundle_mask = fast_bundle_mask,
                     .multiplies = second});
    switch (fault) {
      case Fault::unsaid_owner: roles.bias(2, 1).bias(4); break;
      case Fault::bias_of_activation: roles.bias(2, 1).bias(4, 0); break;
      case Fault::shared_bias: roles.bias(2, 1).bias(4, 1); break;
      case Fault::swapped_biases: roles.bias(2, 3).bias(4, 1); break;
      default: roles.bias(2, 1).bias(4, 3);
    }
    if (fault == Fault::false_linear) roles.linear(1);
  }

  // Multiplies real values by the weight at that input. In integers, they are first rounded to
  // `grid`.
  void dense(const Tile& tile, int weight, const float* from, const lamina_quantization& grid,
             float* to) const {
    const Tensor weights = node.input(weight);
    const int64_t outputs = weights.dim(0), inputs = weights.dim(1);
    alignas(8) std::byte stored[widest * 4], sums[widest * 8];
    AnyView x(activation_dtype(node), stored, {1, inputs}, {0, 1});
    x.quantization = grid;
    visit_activation(activation_dtype(node), [&]<class T>(T) {
      for (int64_t i = 0; i < inputs; ++i) put(View<T>(x), {0, i}, from[i]);
    });
    const Operands operands{.x = x,
                            .weights = tile.input<std::byte>(weight),
                            .bias = tile.optional_input<std::byte>(weight + 1),
                            .y = {sum_dtype(node.precision()), sums, {1, outputs}, {0, 1}}};
    if (fault != Fault::hidden_product || weight == 1)
      Convolution().observe(tile, weight, operands);
    Convolution().run(tile, operands);
    const AnyView y = loadable_sums(operands.y);
    const Tensor scaled = node.input(fault == Fault::wrong_scale ? 1 : weight);
    for (int64_t c = 0; c < outputs; ++c) {
      to[c] = DType{y.dtype} == DType::i32 ? static_cast<float>(View<int32_t>(y)(0, c))
                                           : View<float>(y)(0, c);
      if (node.is_quantized()) to[c] *= grid.scales[0] * scaled.scale(c);
    }
  }

  // Replaces the values by W2 relu(W1 values + B1) + B2.
  void apply(const Tile& tile, float* values, const lamina_quantization& grid) const {
    float hidden[widest];
    const auto count = static_cast<size_t>(node.input(1).dim(0));
    dense(tile, 1, values, grid, hidden);
    for (float& each : std::span(hidden, count)) each = std::max(each, 0.0F);
    if (fault != Fault::hidden_inner) tile.observe(0, {hidden, count});
    dense(tile, 3, hidden, inner(0), values);
  }

  lamina_quantization inner(int index) const {
    return node.is_quantized() ? node.inner(index) : lamina_quantization{};
  }
  template <class T>
  static float real(const View<const T>& view, const Dims& at) {
    if constexpr (std::is_integral_v<T>) return Grid<T>(view).dequantize(view(at));
    return view(at);
  }
  template <class T>
  static void put(const View<T>& view, const Dims& at, float value) {
    if constexpr (std::is_integral_v<T>) {
      view(at) = Grid<T>(view).quantize(value);
    } else {
      view(at) = value;
    }
  }

  Node node;
  Fault fault;
};

// y = W2 relu(W1 x + B1) + B2, for each row of x.
struct Perceptron : TwoProducts {
  static constexpr Id id{"test", "Perceptron"};
  static constexpr const char* examples[] = {
      "f32[9,6], const f32[6,6] in -9..9, const f32[6], const f32[6,6], const f32[6]"};
  using TwoProducts::TwoProducts;

  void shape(Shapes& outputs) const {
    outputs.set_precise(0, {node.input(0).dim(0), node.input(3).dim(0)});
    if (fault == Fault::wrong_state) outputs.set_state(1, 0, DType::f32, {2, 2});
  }
  void quantization(Roles& roles) const {
    add_roles(roles.inner_tensors(1), Multiplicand::input(0));
  }
  void run(const Tile& tile) const {
    visit_activation(activation_dtype(node), [&]<class T>(T) {
      const View<const T> x = tile.input<T>();
      for (int64_t row = 0; row < x.extent(0); ++row) {
        float values[widest];
        for (int64_t c = 0; c < x.extent(1); ++c) values[c] = real(x, {row, c});
        apply(tile, values, x.abi().quantization);
        for (int64_t c = 0; c < tile.output().extent(1); ++c) tile.output()(row, c) = values[c];
      }
    });
  }
  void run_int8(const Tile& tile) const { run(tile); }
  void run_int16(const Tile& tile) const { run(tile); }
};

// Squeeze-and-excite on one image: y = x * hard_sigmoid(W2 relu(W1 mean(x) + B1) + B2).
struct Excite : TwoProducts {
  static constexpr Id id{"test", "Excite"};
  static constexpr const char* examples[] = {
      "f32[1,12,5,4] in -1..3, const f32[3,12], const f32[3], const f32[12,3], const f32[12]"};
  using TwoProducts::TwoProducts;

  void shape(Shapes& outputs) const { outputs.set(0, node.input(0)); }
  void quantization(Roles& roles) const {
    add_roles(roles.inner_tensors(2), Multiplicand::inner(1));
  }
  void run(const Tile& tile) const {
    visit_activation(activation_dtype(node), [&]<class T>(T) {
      const View<const T> x = tile.input<T>();
      const auto pixels = static_cast<float>(x.extent(2) * x.extent(3));
      float gates[widest] = {};
      for_each_index(x.extents(), [&](const Dims& at) { gates[at[1]] += real(x, at) / pixels; });
      tile.observe(1, {gates, static_cast<size_t>(x.extent(1))});
      apply(tile, gates, inner(1));
      for_each_index(x.extents(), [&](const Dims& at) {
        put(tile.output<T>(), at, real(x, at) * std::clamp(gates[at[1]] / 6 + 0.5F, 0.0F, 1.0F));
      });
    });
  }
  void run_int8(const Tile& tile) const { run(tile); }
  void run_int16(const Tile& tile) const { run(tile); }
};

}  // namespace
}  // namespace lamina::testing

LAMINA_PLUGIN("weights", "1.0", lamina::testing::Perceptron, lamina::testing::Excite)
