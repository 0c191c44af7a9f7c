#include <cmath>

#include "lamina/plugin.hpp"

namespace lamina {
namespace {

// y = weight * (x - mean) / sqrt(variance + epsilon) + bias, over each plane. The first pass sums a
// plane, in as many slices as memory demands, and keeps a gain and an offset that the second
// applies.
class InstanceNormalization {
 public:
  static constexpr Id id{"", "InstanceNormalization"};
  static constexpr const char* examples[] = {
      "f32[2,3,9,7], const f32[3], const f32[3]",
      "f32[1,20,33], const f32[20], const f32[20]; epsilon=0.01",
  };

  explicit InstanceNormalization(const Node& node)
      : node_(node), x_(node.input(0)), epsilon_(node.attribute("epsilon", 1e-5F)) {
    require(x_.rank() >= 3, "the input must have at least 3 axes, but it is ", x_.shape());
    for (const int input : {1, 2}) {
      require(node.input(input).shape() == Dims{x_.dim(1)}, "input ", input,
              " must have one value ", "for each of ", x_.dim(1), " channels, but it is ",
              node.input(input).shape());
    }
    plane_ = x_.shape().slice(2).product();
  }

  void shape(Shapes& outputs) const { outputs.set(0, x_); }

  void quantization(Roles& roles) const {
    roles.activation(0, 1).weight(1).output_bias(2);
    if (!node_.input(1).is_constant() || !node_.input(2).is_constant()) roles.stay_f32();
  }

  void kept(Kept& kept) const { kept.add<float>({x_.dim(0), x_.dim(1), 2}); }

  void dataflow(Dataflow& flow) const {
    const AxisMaps all = same_axes(x_.rank()), per_plane{same(0), same(1), whole()};
    Pass& sums = flow.pass(x_.shape()).reads(0, all).reads(1, {same(1)}).reads(2, {same(1)});
    sums.writes_kept(0, per_plane);
    for (int axis = 2; axis < x_.rank(); ++axis) sums.reduction(axis);
    if (node_.is_quantized()) {
      sums.accumulate<int64_t>(Merge::add, 2);
    } else {
      sums.accumulate<double>(Merge::never, 2);
    }
    flow.pass(x_.shape()).reads(0, all).reads_kept(0, per_plane).writes(0, all);
  }

  void traits(Traits& traits) const { traits.in_place().accepts_epilogues(LAMINA_EPILOGUE_CLAMP); }

  void run(const Tile& tile) const { run_as<float, double, float, float>(tile); }
  void run_int8(const Tile& tile) const { run_as<uint8_t, int64_t, int8_t, int32_t>(tile); }
  void run_int16(const Tile& tile) const { run_as<int16_t, int64_t, int16_t, int64_t>(tile); }

 private:
  template <class T, class Sum, class W, class B>
  void run_as(const Tile& tile) const {
    if (tile.pass() == 0) return measure<T, Sum, W, B>(tile);
    normalize<T>(tile);
    apply_epilogue<T>(node_, tile);
  }

  template <class T, class Sum, class W, class B>
  void measure(const Tile& tile) const {
    const auto x = tile.input<T>();
    const auto factors = tile.kept<float>();
    Sum* carried = tile.accumulators<Sum>();
    for_each_index(tile.extents().slice(0, 2), [&](const Dims& at) {
      const int64_t n = at[0], c = at[1], slot = 2 * (n * tile.extent(1) + c);
      Sum sum = tile.first() ? 0 : carried[slot], squares = tile.first() ? 0 : carried[slot + 1];
      const auto add = [&](Sum value) {
        sum += value;
        squares += value * value;
      };
      for_each_element(add, x.slice(0, n).slice(1, c));
      if (!tile.last()) {
        carried[slot] = sum;
        carried[slot + 1] = squares;
        return;
      }
      // In steps of the input and of the output, where they are quantized. The zero point cancels.
      double step = 1, weight = tile.input<W>(1)(c),
             bias = static_cast<double>(tile.input<B>(2)(c));
      if constexpr (std::is_integral_v<T>) {
        step = x.scale();
        weight = (weight - tile.input<W>(1).zero_point(c)) * tile.input<W>(1).scale(c) /
                 node_.output().scale();
      }
      const double mean = static_cast<double>(sum) / static_cast<double>(plane_);
      const double variance =
          static_cast<double>(squares) / static_cast<double>(plane_) - mean * mean;
      const double gain =
          weight * step / std::sqrt(std::max(variance, 0.0) * step * step + epsilon_);
      factors(n, c, 0) = static_cast<float>(gain);
      factors(n, c, 1) = static_cast<float>(bias - gain * mean);
    });
  }

  template <class T>
  void normalize(const Tile& tile) const {
    const auto x = tile.input<T>();
    const auto y = tile.output<T>();
    const auto factors = tile.kept<float>();
    for_each_index(tile.extents().slice(0, 2), [&](const Dims& at) {
      const float gain = factors(at[0], at[1], 0), offset = factors(at[0], at[1], 1);
      const auto plane_of = [&](const auto& view) { return view.slice(0, at[0]).slice(1, at[1]); };
      if constexpr (std::is_integral_v<T>) {
        const Grid<T> grid(y);
        for_each_element([=](T& out, T in) { out = grid.round(in * gain + offset); }, plane_of(y),
                         plane_of(x));
      } else {
        for_each_element([=](T& out, T in) { out = in * gain + offset; }, plane_of(y), plane_of(x));
      }
    });
  }

  Node node_;
  Tensor x_;
  float epsilon_;
  int64_t plane_ = 0;
};

}  // namespace

LAMINA_REGISTER(InstanceNormalization)

}  // namespace lamina
