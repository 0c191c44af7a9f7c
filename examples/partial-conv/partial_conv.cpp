// A partial convolution (Liu et al., 2018), which convolves an image that has holes:
//
//   y = conv(x * mask) * (the window's size / the mask's count in the window) + bias
//
// and y = 0 where the count is zero. The inputs are x [N,C,H,W], the weights, an optional bias, and
// a mask [N,1,H,W] of zeros and ones. The attributes are Conv's.
//
// The kernel library computes the products. This file has the two loops around them, each written
// once for every precision and instruction set.
#include "lamina/kernels/conv_layer.hpp"
#include "lamina/plugin.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "partial_conv.cpp"
#include "lamina/kernels/simd.hpp"

#include "lamina/kernels/map-inl.hpp"
#include "lamina/kernels/tables-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace example::HWY_NAMESPACE {

using namespace lamina;
using namespace lamina::HWY_NAMESPACE;

// Copies x with zeros in its holes. It moves whole vectors, since every view may be read a little
// past its end. The last channels go first, so that the next pixel overwrites what they spill.
template <class Tag, class T>
void copy_masked(Tag tag, const View<const T>& x, const View<const float>& mask, T* to) {
  T zeros[hn::MaxLanes(tag)];
  hn::StoreU(hn::Set(tag, static_cast<T>(x.zero_point())), tag, zeros);
  const int64_t channels = x.extent(1), width = x.extent(3), pitch = x.stride(3);
  for (int64_t n = 0; n < x.extent(0); ++n) {
    for (int64_t h = 0; h < x.extent(2); ++h) {
      const float* known = &mask(n, 0, h);
      for (int64_t c = (channels - 1) / hn::Lanes(tag) * hn::Lanes(tag); c >= 0;
           c -= hn::Lanes(tag)) {
        const T* from = &x(n, c, h);
        for (int64_t w = 0; w < width; ++w, from += pitch) {
          // Choosing by an index takes no branch, which a random mask would defeat.
          const T* const sources[] = {zeros, from};
          hn::StoreU(hn::LoadU(tag, sources[known[w] > 0]), tag, to + w * channels + c);
        }
      }
      to += width * channels;
    }
  }
}

void apply_mask(const Tile& tile, void* masked) {
  visit_activation(DType{input_of(tile).dtype}, [&]<class T>(T) {
    const auto copy = [&](auto tag) {
      copy_masked(tag, tile.input<T>(), tile.input(3), static_cast<T*>(masked));
    };
    // A few channels take a short vector, which less often crosses a cache line.
    constexpr int64_t few = 16 / sizeof(T);
    tile.input<T>().extent(1) <= few ? copy(hn::CappedTag<T, few>()) : copy(hn::ScalableTag<T>());
  });
}

// Fills `line` for row h of the tile. Its i-th value is size / count for the window that begins i
// columns after the first, or 0 if the count is. It counts down the columns, and then along them.
void find_ratios(const View<const float>& mask, const SlidingWindow& window, int64_t n, int64_t h,
                 int64_t windows, float* line) {
  const int64_t span = windows - 1 + window.reach(1), left = mask.pad_before(3);
  const int64_t width = std::min(mask.extent(3), span - left);
  std::fill_n(line, span + lanes, 0.0F);
  for (int64_t k = 0; k < window.size[0]; ++k) {
    const int64_t row = h * window.stride[0] + k * window.dilation[0] - mask.pad_before(2);
    if (row < 0 || row >= mask.extent(2)) continue;
    const float* known = &mask(n, 0, row);
    for (int64_t i = 0; i < width; i += lanes) {
      const auto counts = hn::And(load(known + i) > 0, hn::FirstN(LanesOf<float>(), width - i));
      hn::StoreU(load(line + left + i) + hn::IfThenElseZero(counts, splat(1)), LanesOf<float>(),
                 line + left + i);
    }
  }
  const auto size = static_cast<float>(window.size[0] * window.size[1]);
  for (int64_t i = 0; i < windows; i += lanes) {
    Floats count = splat(0);
    for (int64_t k = 0; k < window.size[1]; ++k) count += load(line + i + k * window.dilation[1]);
    hn::StoreU(hn::IfThenElseZero(count > 0, size / count), LanesOf<float>(), line + i);
  }
}

// Does the part of the epilogue that follows the clamp, while the results are still in the cache.
template <class Y>
void look_up_and_add(const Epilogue<Y>& fused, const Tile& tile, Area area, Plane y, Plane other) {
  if constexpr (std::is_same_v<Y, uint8_t>) {
    if (fused.has_table) look_up_bytes(area, static_cast<const Y*>(tile.abi().table->data), y, y);
  }
  if (!fused.has_residual) return;
  if constexpr (std::is_integral_v<Y>) {
    const auto add = [fused](Floats a, Floats b) {
      return (a - static_cast<float>(fused.addend_zero_point)) * fused.addend_multiplier +
             (b - static_cast<float>(fused.residual_zero_point)) * fused.residual_multiplier;
    };
    map<Y, Y, Y>(area, Limits::of(fused.sum_grid), add, y, y, other);
  } else {
    const auto add = [](Floats a, Floats b) { return a + b; };
    map<Y, Y, Y>(area, {fused.sum_low, fused.sum_high}, add, y, y, other);
  }
}

// Turns the raw sums into the output, one row of the image at a time. Such a row is a plane of
// pixels by channels, and a plane whose row stride is 0 repeats its values for every pixel.
void finish(const Node& node, const Tile& tile, const SlidingWindow& window, const AnyView& sums,
            float* multipliers, float* biases, float* line) {
  const Area area{tile.extent(3), tile.extent(1)};
  const Limits limits = Limits::of(node);
  const int64_t stride = window.stride[1];
  const auto formula_of = [line, stride](int64_t pixel) {
    return [ratio = splat(line[pixel * stride])](Floats sum, Floats multiplier, Floats bias) {
      return hn::IfThenElseZero(ratio > 0, (sum * ratio + bias) * multiplier);
    };
  };
  const auto mask = tile.input(3);
  visit_widening(node.input(0).dtype(), node.output().dtype(), [&]<class X, class Y>(X, Y) {
    using Sum = std::conditional_t<sizeof(X) == 1, int32_t, float>;
    const Epilogue<Y> fused(node);
    for (int64_t n = 0; n < tile.extent(0); ++n) {
      for (int64_t h = 0; h < tile.extent(2); ++h) {
        const auto row_of = [&](const lamina_view& view) {
          void* first = element_at(view, n * view.stride[0] + h * view.stride[2]);
          return Plane{first, DType{view.dtype}, view.stride[3], view.stride[1]};
        };
        const Plane y = row_of(output_of(tile));
        find_ratios(mask, window, n, h, (area.rows - 1) * stride + 1, line);
        map_rows<Y, Sum, float, float>(area, limits, formula_of, y, row_of(sums),
                                       {multipliers, DType::f32, 0, 1}, {biases, DType::f32, 0, 1});
        look_up_and_add(fused, tile, area, y,
                        fused.has_residual ? row_of(*tile.abi().residual) : y);
      }
    }
  });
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

  enum Buffer { masked, sums, multipliers, biases, line };
  void scratch(Scratch& scratch) const {
    const Dims band = band_extents(scratch.extents());
    const int64_t span = (band[3] - 1) * window_.stride[1] + window_.reach(1);
    constexpr int64_t spill = 64;  // The bytes of the longest vector.
    scratch.add<std::byte>(input_extents(band).product() * size_of(x_.dtype()) + spill);
    scratch.add<std::byte>(band.slice(0, 4).product() * size_of(sum_type()));
    scratch.add<float>(band[1]);
    scratch.add<float>(band[1]);
    scratch.add<float>(span + spill / 4);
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
    const auto& kernel = LAMINA_DISPATCH(tile.isa(), finish);
    kernel(node_, tile, window_, loadable_sums(operands.y), tile.scratch<float>(multipliers),
           tile.scratch<float>(biases), tile.scratch<float>(line));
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
