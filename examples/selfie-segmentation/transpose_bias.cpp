#include <algorithm>
#include <array>

#include "lamina/plugin.hpp"

namespace {

using namespace lamina;

// One spatial axis. Input i reaches the outputs i * stride - pad + k, for 0 <= k < kernel.
struct Axis {
  Axis() = default;
  Axis(int64_t input, int64_t size, int64_t step, bool pads_same) : kernel(size), stride(step) {
    require(stride > 0 && kernel > 0, "strides and kernel sizes must be positive");
    const int64_t trimmed = pads_same ? std::max<int64_t>(kernel - (input - 1) % stride - 1, 0) : 0;
    pad = trimmed / 2;
    output = Dims{input - 1, stride}.product() + kernel - trimmed;
  }

  // The inputs that reach those outputs, before they are clipped to the image.
  Range sources(Range outputs) const {
    const int64_t begin = ceil_div(std::max<int64_t>(outputs.begin + pad - kernel + 1, 0), stride);
    return {begin, std::max(begin, (outputs.end - 1 + pad) / stride + 1)};
  }

  int64_t kernel = 1, stride = 1, pad = 0, output = 0;
};

// MediaPipe's transposed convolution with a bias. The input is [n, h, w, in], and the weights are
// [out, h, w, in].
class TransposeBias {
 public:
  static constexpr Id id{"tflite", "Convolution2DTransposeBias"};
  static constexpr const char* examples[] = {
      "f32[1,6,8,16], const f32[1,2,2,16], const f32[1]; custom_options=[1,0,0,0,2,0,0,0,2,0,0,0]",
      "f32[2,4,5,3], const f32[5,4,2,3], const f32[5]; custom_options=[1,0,0,0,1,0,0,0,2,0,0,0]",
      "f32[1,4,3,3], const f32[2,3,2,3], const f32[2]; custom_options=[2,0,0,0,3,0,0,0,2,0,0,0]"};

  explicit TransposeBias(const Node& node) : node_(node) {
    const Dims x = node.input(0).shape(), w = node.input(1).shape();
    require(x.size() == 4 && w.size() == 4 && x[3] == w[3] && node.input(2).shape() == Dims{w[0]},
            "the input ", x, ", weights ", w, " and bias ", node.input(2).shape(), " do not match");
    // Three little-endian int32: padding (1 is SAME, 2 is VALID), stride_w and stride_h.
    const auto bytes = node.attribute<std::vector<uint8_t>>("custom_options");
    std::array<int32_t, 3> options{};
    require(bytes.size() >= sizeof options, "custom_options must have at least 12 bytes");
    std::memcpy(options.data(), bytes.data(), sizeof options);
    rows_ = {x[1], w[1], options[2], options[0] == 1};
    columns_ = {x[2], w[2], options[1], options[0] == 1};
    output_ = {x[0], rows_.output, columns_.output, w[0]};
  }

  void shape(Shapes& outputs) const { outputs.set(0, DType::f32, output_); }
  void traits(Traits& traits) const { traits.accepts_epilogues(); }

  void quantization(Roles& roles) const {
    roles.activation(0, 3)
        .weight(1, {.channel_axis = 0, .input_channel_axis = 3})
        .bias(2)
        .linear(3);
    if (!node_.input(1).is_constant() || !node_.input(2).is_constant()) roles.stay_f32();
  }

  void dataflow(Dataflow& flow) const {
    flow.pass(output_)
        .reads(0, {same(0), callback(1), callback(2), whole()})
        .reads(1, {same(3), whole(), whole(), whole()})
        .reads(2, {same(3)})
        .writes(0, same_axes(4));
  }
  Range range(const RangeQuery& query) const {
    return (query.operand_axis == 1 ? rows_ : columns_).sources(query.tile);
  }

  void run(const Tile& tile) const { convolve<float, float, float>(tile); }
  void run_int8(const Tile& tile) const { convolve<uint8_t, int8_t, int32_t>(tile); }
  void run_int16(const Tile& tile) const { convolve<int16_t, int16_t, int64_t>(tile); }

 private:
  template <class T, class W, class Sum>
  void convolve(const Tile& tile) const {
    const auto x = tile.input<T>(0);
    const auto w = tile.input<W>(1);
    const auto bias = tile.input<Sum>(2);
    const auto y = tile.output<T>();
    // Calls visit(index in x, index in w) for each input that reaches an index of y.
    const auto for_each_tap = [&](const Axis& along, int axis, int64_t index, auto visit) {
      const int64_t at = y.origin(axis) + index;
      const Range sources = along.sources({at, at + 1});
      const int64_t end = std::min(sources.end, x.origin(axis) + x.extent(axis));
      for (int64_t i = sources.begin; i < end; ++i) {
        visit(i - x.origin(axis), at + along.pad - i * along.stride);
      }
    };
    for_each_index(y.extents(), [&](const Dims& at) {
      const int64_t out = at[3];
      const auto x_zero = static_cast<Sum>(x.zero_point()),
                 w_zero = static_cast<Sum>(w.zero_point(out));
      Sum sum = bias(out);
      for_each_tap(rows_, 1, at[1], [&](int64_t row, int64_t ky) {
        for_each_tap(columns_, 2, at[2], [&](int64_t column, int64_t kx) {
          for (int64_t in = 0; in < x.extent(3); ++in) {
            sum += (x(at[0], row, column, in) - x_zero) * (w(out, ky, kx, in) - w_zero);
          }
        });
      });
      if constexpr (std::is_integral_v<T>) {
        y(at) = Grid<T>(y).requantize(sum, lamina_multiplier(x.scale(), w.scale(out), y.scale()));
      } else {
        y(at) = sum;
      }
    });
    apply_epilogue<T>(node_, tile);
  }

  Node node_;
  Axis rows_, columns_;
  Dims output_;
};

}  // namespace

LAMINA_PLUGIN("selfie_segmentation", "1.0", TransposeBias)
