// A partial convolution (Liu et al., 2018), which convolves an image that has holes:
//
//   y = conv(x * mask) * (the window's size / the mask's count in the window) + bias
//
// and y = 0 where the count is zero. The inputs are x [N,C,H,W], the weights, an optional bias, and
// a mask [N,1,H,W] of zeros and ones. The attributes are Conv's.
//
// The kernel library computes the products. This file has the loops around them, each written
// once for every precision and instruction set.
#include "lamina/kernels/conv_layer.hpp"
#include "lamina/plugin.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "partial_conv.cpp"
#include "lamina/kernels/simd.hpp"

#include "lamina/kernels/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace example::HWY_NAMESPACE {

using namespace lamina;
using namespace lamina::HWY_NAMESPACE;

// Copies x with zeros in its holes. It moves whole vectors, since every view may be read a little
// past its end. The last channels go first, so that the next pixel overwrites what they spill.
template <class Tag, class T>
void copy_masked(Tag tag, const View<const T>& x, const View<const float>& mask, T* to) {
  // The elements travel in lanes of floats, where a comparison of the mask can choose them.
  constexpr int64_t piece = hn::MaxLanes(tag) * sizeof(float) / sizeof(T);
  const auto load_piece = [tag](const T* from) {
    auto bits = hn::Zero(tag);
    std::memcpy(&bits.raw, from, sizeof bits.raw);
    return bits;
  };
  T zero_points[piece];
  std::fill_n(zero_points, piece, static_cast<T>(x.zero_point()));
  const auto zeros = load_piece(zero_points);
  const int64_t channels = x.extent(1), width = x.extent(3), pitch = x.stride(3);
  for (int64_t n = 0; n < x.extent(0); ++n) {
    for (int64_t h = 0; h < x.extent(2); ++h, to += width * channels) {
      const float* known = &mask(n, 0, h);
      for (int64_t c = (channels - 1) / piece * piece; c >= 0; c -= piece) {
        const T* from = &x(n, c, h);
#pragma GCC unroll 4
        for (int64_t w = 0; w < width; ++w) {
          const auto is_known = hn::Set(tag, known[w]) > hn::Zero(tag);
          const auto kept = hn::IfThenElse(is_known, load_piece(from + w * pitch), zeros);
          std::memcpy(to + w * channels + c, &kept.raw, sizeof kept.raw);
        }
      }
    }
  }
}

void apply_mask(const Tile& tile, void* masked) {
  visit_activation(DType{input_of(tile).dtype}, [&]<class T>(T) {
    const auto copy = [&](auto tag) {
      copy_masked(tag, tile.input<T>(), tile.input(3), static_cast<T*>(masked));
    };
    // A few channels take a short vector, which less often crosses a cache line.
    const bool has_few = tile.input<T>().extent(1) * sizeof(T) <= 16;
    has_few ? copy(hn::CappedTag<float, 4>()) : copy(LanesOf<float>());
  });
}

// Finds size / count for each pixel of the tile, or 0 if the count is. It counts down the columns
// of all windows into `counts`, and then along them. The ratios are for a stride of 1 along the
// width.
AnyView find_ratios(const Tile& tile, const SlidingWindow& window, float* counts, float* ratios) {
  const auto mask = tile.input(3);
  const int64_t images = tile.extent(0), height = tile.extent(2), stride = window.stride[1];
  const int64_t windows = tile.extent(3) * stride, span = windows + window.reach(1);
  const int64_t left = std::clamp<int64_t>(mask.pad_before(3), 0, span);
  const int64_t width = std::min(mask.extent(3), span - left);
  std::fill_n(counts, images * height * span + lanes, 0.0F);
  for (int64_t n = 0; n < images; ++n) {
    for (int64_t h = 0; h < height; ++h) {
      const int64_t top = h * window.stride[0] - mask.pad_before(2), step = window.dilation[0];
      const int64_t first = top >= 0 ? top : top + round_up(-top, step);
      const int64_t end = std::min(top + window.reach(0), mask.extent(2)), pitch = mask.stride(2);
      const float* known = &mask(n);
      float* line = counts + (n * height + h) * span + left;
      for (int64_t i = 0; i < width; i += lanes) {
        Floats count = splat(0);
        for (int64_t row = first; row < end; row += step)
          count += hn::IfThenElseZero(load(known + row * pitch + i) > 0, splat(1));
        store_some(count, line + i, 1, width - i);
      }
    }
  }
  const auto size = static_cast<float>(window.size.product());
  const int64_t taps = window.size[1], dilation = window.dilation[1];
  for (int64_t line = 0; line < images * height; ++line) {
    for (int64_t i = 0; i < windows; i += lanes) {
      Floats count = splat(0);
      for (int64_t k = 0; k < taps; ++k) count += load(counts + line * span + i + k * dilation);
      hn::StoreU(hn::IfThenElseZero(count > 0, size / count), LanesOf<float>(),
                 ratios + line * windows + i);
    }
  }
  return {DType::f32,
          ratios,
          {images, 1, height, tile.extent(3)},
          {height * windows, 0, windows, stride}};
}

void finish(const Node& node, const Tile& tile, const AnyView& sums, const AnyView& ratios,
            const float* multipliers, const float* biases) {
  const auto formula = [](Floats sum, Floats ratio, Floats multiplier, Floats bias) {
    return hn::IfThenElseZero(ratio > 0, (sum * ratio + bias) * multiplier);
  };
  finish_sums(node, tile, sums, formula, ratios, multipliers, biases);
}

}  // namespace example::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace example {

using namespace lamina;

struct PartialConv : ConvLayer {
  static constexpr Id id{"com.example", "PartialConv"};
  // A value of the mask counts as one if it is positive, so half of a random mask is holes.
  static constexpr const char* examples[] = {
      "f32[1,16,12,13], const f32[35,16,3,3], const f32[35], f32[1,1,12,13]; pads=[1,1,1,1]",
      "f32[2,2,11,210], const f32[64,2,3,3], none, f32[2,1,11,210]; strides=[2,2] pads=[0,3,4,1]",
      "f32[1,6,7,6], const f32[4,3,2,1], none, f32[1,1,7,6]; group=2 dilations=[2,1]",
  };

  explicit PartialConv(const Node& node) : ConvLayer(node) {
    require(x_.rank() == 4, "the input must have 4 axes, but it is ", x_.shape());
    const Dims wanted{x_.dim(0), 1, x_.dim(2), x_.dim(3)};
    const Dims given = require_dtype(node.input(3), DType::f32).shape();
    require(given == wanted, "the mask must be ", wanted, ", but it is ", given);
  }

  // The mask has no role, and so stays f32. Unlike Conv the layer is not linear: the offset of a
  // BatchNormalization would be lost where the count is zero.
  void quantization(Roles& roles) const {
    if (add_roles(roles)) roles.calibrated(0, true);
  }

  void dataflow(Dataflow& flow) const { add_pass(flow).reads(3, window_maps(whole())); }

  void traits(Traits& traits) const {
    ConvLayer::traits(traits);
    traits.input_layout(3, Strides::needed, {0, 1, 2, 3});
  }

  void prepare(Host& host) {
    convolution_.prepare(host, Operands::of(node_).store_sums(nullptr, sum_type()));
    host.takes_slices();
  }

  enum Buffer { masked, sums, multipliers, biases, counts, ratios };
  void scratch(Scratch& scratch) const {
    const Dims band = band_extents(scratch.extents());
    const int64_t span = band[3] * window_.stride[1] + window_.reach(1);
    constexpr int64_t spill = 64;  // The bytes of the longest vector.
    scratch.add<std::byte>(input_extents(band).product() * size_of(x_.dtype()) + spill);
    scratch.add<std::byte>(band.slice(0, 4).product() * size_of(sum_type()));
    scratch.add<float>(band[1]);
    scratch.add<float>(band[1]);
    scratch.add<float>(band[0] * band[2] * span + spill / 4);
    scratch.add<float>(band[0] * band[2] * span + spill / 4);
    ConvLayer::scratch(scratch);  // The library's buffer comes last.
  }

  void run(const Tile& tile) const override {
    for_each_band(tile, {.like_x = {3}}, [&](const Tile& band) { run_band(band); });
  }

  void run_band(const Tile& tile) const {
    Operands operands = Operands::of(node_, tile);
    const AnyView bias = operands.bias;
    operands.x = operands.x.stored_in(tile.scratch<void>(masked), x_.dtype());
    LAMINA_DISPATCH(tile.isa(), apply_mask)(tile, operands.x.data);

    operands.store_sums(tile.scratch<void>(sums), sum_type()).carry_sums(tile, sum_type());
    convolution_.run(tile, operands);
    if (!tile.last()) return;

    find_multipliers(tile, tile.scratch<float>(multipliers));
    copy_as_floats(bias, tile.extent(1), tile.scratch<float>(biases));
    const AnyView of_pixels = LAMINA_DISPATCH(tile.isa(), find_ratios)(
        tile, window_, tile.scratch<float>(counts), tile.scratch<float>(ratios));
    const auto& kernel = LAMINA_DISPATCH(tile.isa(), finish);
    kernel(node_, tile, operands.y, of_pixels, tile.scratch<float>(multipliers),
           tile.scratch<float>(biases));
  }

  // A quantized bias has the scale of the sums, so it needs no more than a conversion.
  static void copy_as_floats(const AnyView& bias, int64_t count, float* floats) {
    if (!bias) return void(std::fill_n(floats, count, 0.0F));
    visit_dtype(DType{bias.dtype}, [&]<class T>(T) {
      const View<const T> values(bias);
      for (int64_t c = 0; c < count; ++c) floats[c] = static_cast<float>(values(c));
    });
  }
};

}  // namespace example

LAMINA_PLUGIN("partial_conv", "1.0", example::PartialConv)
#endif
