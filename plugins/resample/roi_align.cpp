#include <cmath>
#include <functional>

#include "filter.hpp"
#include "lamina/index_lists.hpp"
#include "pixel_sampler.hpp"

namespace lamina::resample {
namespace {

// The samples of one bin along one axis.
struct Bin {
  float start, size;
  int64_t samples;
  int64_t extent;  // The extent of the image.

  // Returns the samples that may lie inside the image, so that a huge region takes no longer than
  // the image does.
  Range near_image() const {
    if (!(size > 1) || samples <= 16) return {0, samples};
    const auto sample_at = [&](double place) {
      const double index = (place - start) / size * static_cast<double>(samples);
      return index > 0 ? static_cast<int64_t>(std::min(index, static_cast<double>(samples))) : 0;
    };
    return {sample_at(-2), std::min(sample_at(static_cast<double>(extent + 1)) + 1, samples)};
  }

  AxisTaps taps(int64_t sample) const {
    float at = start + (static_cast<float>(sample) + 0.5F) * size / static_cast<float>(samples);
    AxisTaps found;
    if (!(at >= -1 && at <= static_cast<float>(extent))) return found;
    at = std::clamp(at, 0.0F, static_cast<float>(extent - 1));
    const auto low = static_cast<int64_t>(at);
    found.add(low, 1 - (at - static_cast<float>(low)));
    found.add(std::min(low + 1, extent - 1), at - static_cast<float>(low));
    return found;
  }
};

class RoiAlign {
 public:
  static constexpr Id id{"", "RoiAlign"};
  static constexpr const char* examples[] = {
      "f32[2,5,9,8], f32[4,4] in -2..10, i64[4] in 0..1; output_height=3 output_width=2",
      "f32[1,3,6,7], f32[3,4] in 0..14, i64[3] = {0,0,0}; mode=\"max\" sampling_ratio=2 "
      "spatial_scale=0.5 output_height=2 output_width=2 @opset=10"};
  static constexpr Kernel f32{};

  explicit RoiAlign(const Node& node)
      : x_(node.input(0)),
        takes_max_(choice(node, "mode", {"avg", "max"}, false)),
        half_pixel_(choice(node, "coordinate_transformation_mode",
                           {"output_half_pixel", "half_pixel"}, node.opset() >= 16)),
        ratio_(node.attribute<int64_t>("sampling_ratio", 0)),
        scale_(node.attribute("spatial_scale", 1.0F)) {
    const Tensor regions = node.input(1), batches = node.input(2);
    require(x_.rank() == 4, "the input must have 4 axes, but it is ", x_.shape());
    require_image(node);
    require(regions.dtype() == DType::f32 && batches.dtype() == DType::i64 && batches.rank() == 1 &&
                regions.shape() == Dims{batches.dim(0), 4},
            "rois and batch_indices must be float32 [N, 4] and int64 [N], but they are ",
            regions.dtype(), " ", regions.shape(), " and ", batches.dtype(), " ", batches.shape());
    require(ratio_ <= 1024, "sampling_ratio may be at most 1024, not ", ratio_);
    space_ = {regions.dim(0), x_.dim(1), node.attribute<int64_t>("output_height", 1),
              node.attribute<int64_t>("output_width", 1)};
    require_addressable(space_);
  }

  void shape(Shapes& outputs) const { outputs.set(0, x_.dtype(), space_); }
  void quantization(Roles& roles) const { roles.activation(0).precise(1).same_scale(); }
  void scratch(Scratch& scratch) const { reserve_samples(scratch, x_, 4); }
  Cost cost(int, const Dims& extents) const {
    return {.operations = extents.product() * 4 * (ratio_ > 0 ? ratio_ * ratio_ : 4)};
  }
  void dataflow(Dataflow& flow) const {
    Pass& pass = flow.pass(space_).fetches(0).writes(0, same_axes(4));
    pass.reads(1, {same(0), whole()}).reads(2, {same(0)});
  }

  void run(const Tile& tile) const { run_as<float>(tile); }
  void run_int8(const Tile& tile) const { run_as<uint8_t>(tile); }
  void run_int16(const Tile& tile) const { run_as<int16_t>(tile); }

 private:
  Bin bin_of(float from, float to, int axis, int64_t index) const {
    const float offset = half_pixel_ ? 0.5F : 0, start = from * scale_ - offset;
    const float length = to * scale_ - offset - start;
    const float size =
        (half_pixel_ ? length : std::max(length, 1.0F)) / static_cast<float>(space_[axis]);
    const int64_t adaptive =
        size > 0 ? static_cast<int64_t>(std::min(std::ceil(size), 0x1p30F)) : 0;
    return {start + static_cast<float>(index) * size, size, ratio_ > 0 ? ratio_ : adaptive,
            x_.dim(axis)};
  }

  template <class T>
  void run_as(const Tile& tile) const {
    const PixelSampler<T> sampler(tile);
    const View<const float> regions = tile.input(1);
    const View<const int64_t> batches = tile.input<int64_t>(2);
    Dims points = tile.extents();
    points[1] = 1;
    for_each_index(points, [&](const Dims& at) {
      const int64_t n = at[0], batch = batches(n);
      require(batch >= 0 && batch < x_.dim(0), "batch_indices holds ", batch, ", but the batch is ",
              x_.dim(0));
      pool(sampler, batch, bin_of(regions(n, 1), regions(n, 3), 2, tile.begin(2) + at[2]),
           bin_of(regions(n, 0), regions(n, 2), 3, tile.begin(3) + at[3]), at);
    });
  }

  // As ONNX has it, the maximum is over the weighted pixels, and a sample outside counts as 0.
  template <class T>
  void pool(const PixelSampler<T>& sampler, int64_t batch, const Bin& rows, const Bin& columns,
            const Dims& at) const {
    const Range ys = rows.near_image(), xs = columns.near_image();
    const int64_t samples = std::max<int64_t>(rows.samples * columns.samples, 1);
    int64_t inside = 0;
    sampler.start(takes_max_ ? -infinity : 0);
    for (int64_t y = ys.begin; y < ys.end; ++y) {
      for (int64_t x = xs.begin; x < xs.end; ++x) {
        const AxisTaps axes[] = {rows.taps(y), columns.taps(x)};
        inside += axes[0].count > 0 && axes[1].count > 0;
        takes_max_ ? sampler.sample(batch, axes, [](float a, float b) { return std::max(a, b); })
                   : sampler.sample(batch, axes, std::plus<float>());
      }
    }
    const float least = takes_max_ && inside < samples ? 0 : -infinity;
    const float divisor = takes_max_ ? 1 : static_cast<float>(samples);
    sampler.finish(at, [=](float total) { return std::max(total, least) / divisor; });
  }

  Tensor x_;
  bool takes_max_, half_pixel_;
  int64_t ratio_;
  float scale_;
  Dims space_;
};

}  // namespace

LAMINA_REGISTER(RoiAlign)

}  // namespace lamina::resample
