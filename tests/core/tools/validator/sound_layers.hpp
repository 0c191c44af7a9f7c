// Layers that pass every check. Each broken one changes one member of one of these.
#pragma once

#include <cmath>

#include "lamina/plugin.hpp"

namespace lamina::testing {

// y = 2x
struct Twice {
  static constexpr Id id{"test", "Twice"};
  static constexpr const char* examples[] = {"f32[9,11]"};

  explicit Twice(const Node& described) : node(described) {}
  void shape(Shapes& outputs) const { outputs.set(0, node.input(0)); }
  void dataflow(Dataflow& flow) const { flow.elementwise(node); }
  void scratch(Scratch& scratch) const { scratch.add<float>(scratch.extent(1), 4); }
  void traits(Traits& traits) const { traits.in_place(); }
  void run(const Tile& tile) const { through(tile.scratch<float>(), tile); }

  static void through(float* row, const Tile& tile) {
    for (int64_t i = 0; i < tile.extent(0); ++i) {
      for (int64_t j = 0; j < tile.extent(1); ++j) row[j] = tile.input()(i, j);
      for (int64_t j = 0; j < tile.extent(1); ++j) tile.output()(i, j) = 2 * row[j];
    }
  }
  Node node;
};

// y[i] = x[i - 1] + x[i] + x[i + 1]
struct Neighbours {
  static constexpr Id id{"test", "Neighbours"};
  static constexpr const char* examples[] = {"f32[40]"};

  explicit Neighbours(const Node& described) : x(described.input(0)) {}
  void shape(Shapes& outputs) const { outputs.set(0, x); }
  void dataflow(Dataflow& flow) const {
    flow.pass(x.shape()).reads(0, {window(0, {.size = 3, .pad = 1})}).writes(0, {same(0)});
  }
  void run(const Tile& tile) const {
    const auto in = tile.input();
    for (int64_t i = 0; i < tile.extent(0); ++i) {
      float sum = 0;
      for (int64_t k = tile.begin(0) + i - 1; k <= tile.begin(0) + i + 1; ++k) {
        if (k >= 0 && k < x.dim(0)) sum += in(k - in.origin(0));
      }
      tile.output()(i) = sum;
    }
  }
  Tensor x;
};

// What a Product may get wrong in the middle of its kernel.
enum class Slip {
  none,
  stale_accumulators,
  early_bias,
  zero_point,
  weight_zero_point,
  truncation,
  early_output,
  no_epilogue
};

// y[m,n] = sum over k of x[m,k] * weight[n,k], plus bias[n]
template <Slip slip>
struct Product {
  static constexpr Id id{"test", "Product"};
  static constexpr const char* examples[] = {"f32[12,13], const f32[7,13], const f32[7]"};

  explicit Product(const Node& described) : node(described) {}
  Dims space() const { return {node.input(0).dim(0), node.input(1).dim(0), node.input(0).dim(1)}; }
  void shape(Shapes& outputs) const { outputs.set(0, DType::f32, space().slice(0, 2)); }
  void quantization(Roles& roles) const { roles.activation(0).weight(1).bias(2).linear(1); }
  void traits(Traits& traits) const { traits.accepts_epilogues(); }
  void dataflow(Dataflow& flow) const {
    Pass& pass = flow.pass(space()).reduction(2).writes(0, {same(0), same(1)});
    pass.reads(0, {same(0), same(2)}).reads(1, {same(1), same(2)}).reads(2, {same(1)});
    node.is_quantized() ? pass.accumulate<int32_t>(Merge::add)
                        : pass.accumulate<float>(Merge::never);
  }
  void run(const Tile& tile) const { run_as<float, float, float>(tile); }
  void run_int8(const Tile& tile) const { run_as<uint8_t, int8_t, int32_t>(tile); }

  template <class T, class Weight, class Sum>
  void run_as(const Tile& tile) const {
    const auto x = tile.input<T>();
    const auto weight = tile.input<Weight>(1);
    const auto y = tile.output<T>();
    Sum* carried = tile.accumulators<Sum>();
    for_each_index(y.extents(), [&](const Dims& at) {
      const int64_t m = at[0], n = at[1], point = m * y.extent(1) + n;
      const bool is_fresh = slip == Slip::stale_accumulators ? carried == nullptr : tile.first();
      Sum sum = is_fresh ? 0 : carried[point];
      if (slip == Slip::early_bias ? tile.first() : tile.last()) sum += tile.input<Sum>(2)(n);
      const int32_t zero = slip == Slip::zero_point ? 0 : x.zero_point();
      const int32_t weight_zero = slip == Slip::weight_zero_point ? 0 : weight.zero_point(n);
      for (int64_t k = 0; k < x.extent(1); ++k) {
        sum += (x(m, k) - zero) * (weight(n, k) - weight_zero);
      }
      if (!tile.last()) carried[point] = sum;
      if (!tile.last() && slip != Slip::early_output) return;
      if constexpr (std::is_integral_v<T>) {
        const float steps = sum * lamina_multiplier(x.scale(), weight.scale(n), y.scale());
        y(m, n) = Grid<T>(y).round(slip == Slip::truncation ? steps - 0.5F : steps);
      } else {
        y(m, n) = sum;
      }
    });
    if (tile.last() && slip != Slip::no_epilogue) apply_epilogue<T>(node, tile);
  }
  Node node;
};

// y = x, by way of a fetch.
struct Fetcher {
  static constexpr Id id{"test", "Fetcher"};
  static constexpr const char* examples[] = {"f32[20]"};

  explicit Fetcher(const Node& described) : x(described.input(0)) {}
  void shape(Shapes& outputs) const { outputs.set(0, x); }
  void dataflow(Dataflow& flow) const { flow.pass(x.shape()).fetches(0).writes(0, {same(0)}); }
  void scratch(Scratch& scratch) const { scratch.add<float>(scratch.extent(0)); }
  void run(const Tile& tile) const {
    tile.wait(start(tile));
    finish(tile);
  }

  static int64_t start(const Tile& tile, int64_t shift = 0) {
    return tile.fetch(0, {tile.begin(0) + shift}, {tile.extent(0)}, tile.scratch<float>());
  }
  static void finish(const Tile& tile) {
    for (int64_t i = 0; i < tile.extent(0); ++i) tile.output()(i) = tile.scratch<float>()[i];
  }
  Tensor x;
};

// y = 2 * (x * x), where the squares are an inner tensor with integers of its own.
struct DoubledSquare {
  static constexpr Id id{"test", "DoubledSquare"};
  static constexpr const char* examples[] = {"f32[60] in -3..3"};

  explicit DoubledSquare(const Node& described) : node(described) {}
  void shape(Shapes& outputs) const { outputs.set(0, node.input(0)); }
  void dataflow(Dataflow& flow) const { flow.elementwise(node); }
  void quantization(Roles& roles) const { roles.activation(0).inner_tensors(1); }
  void run(const Tile& tile) const {
    for (int64_t i = 0; i < tile.extent(0); ++i) {
      const float square = tile.input()(i) * tile.input()(i);
      tile.observe(0, {&square, 1});
      tile.output()(i) = 2 * square;
    }
  }
  void run_int8(const Tile& tile) const {
    const Grid<uint8_t> x(node.input(0)), y(node.output());
    const lamina_quantization& seen = node.inner(0);
    const Grid<uint8_t> square(seen.scales[0], seen.zero_points ? seen.zero_points[0] : 0);
    for (int64_t i = 0; i < tile.extent(0); ++i) {
      const float real = x.dequantize(tile.input<uint8_t>()(i));
      tile.output<uint8_t>()(i) = y.quantize(2 * square.dequantize(square.quantize(real * real)));
    }
  }
  Node node;
};

// y = a - b, where b may be a constant. The int8 kernel takes the scale and the zero point of b
// from the inputs with the given numbers, which should both be 1.
template <int scale_of = 1, int zero_point_of = 1>
struct Difference {
  static constexpr Id id{"test", "Difference"};
  static constexpr const char* examples[] = {"f32[70], f32[70]", "f32[70], const f32[70]"};

  explicit Difference(const Node& described) : node(described) {}
  void shape(Shapes& outputs) const { outputs.set(0, node.input(0)); }
  void dataflow(Dataflow& flow) const { flow.elementwise(node); }
  void quantization(Roles& roles) const { roles.activation(0).activation(1); }
  void run(const Tile& tile) const {
    for_each_element([](float& y, float a, float b) { y = a - b; }, tile.output(), tile.input(0),
                     tile.input(1));
  }
  void run_int8(const Tile& tile) const { subtract<uint8_t>(tile, scale_of, zero_point_of); }

  // The square root has one right result, so an exact kernel may call libm for it.
  template <class T>
  void subtract(const Tile& tile, int scaled_like, int shifted_like) const {
    float (*volatile root)(float) = sqrtf;
    const Grid<T> a(node.input(0)), y(node.output());
    const Grid<T> b(node.input(scaled_like).scale() * root(1),
                    node.input(shifted_like).zero_point());
    for_each_element([&](T& out, T p, T q) { out = y.quantize(a.dequantize(p) - b.dequantize(q)); },
                     tile.output<T>(), tile.input<T>(0), tile.input<T>(1));
  }
  Node node;
};

// Twice(Twice(x)) is x * 4.
template <int factor>
struct JoinTwice {
  static constexpr Id anchor{"test", "Twice"};
  static constexpr const char* name = "join";
  static constexpr const char* examples[] = {"test::Twice(f32[3,3])"};

  static bool apply(const Node& outer, Editor& graph) {
    const Node inner = graph.producer(outer.input(0));
    if (!inner.is("Twice", "test")) return false;
    const Tensor weight = graph.constant<float>({3, 3}, {factor, 0, 0, 0, factor, 0, 0, 0, factor});
    const Tensor bias = graph.constant<float>({3}, {0, 0, 0});
    return graph.replace(0, graph.add({"test", "Product", 1, {inner.input(0), weight, bias}}));
  }
};

}  // namespace lamina::testing
