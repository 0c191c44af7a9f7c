#include <cmath>
#include <functional>

#include "filter.hpp"
#include "pixel_sampler.hpp"

namespace lamina::resample {
namespace {

class GridSample {
 public:
  static constexpr Id id{"", "GridSample"};
  static constexpr const char* examples[] = {
      "f32[2,5,6,7], f32[2,4,5,2] in -1.3..1.3",
      "f32[1,3,5,4], f32[1,6,3,2] in -3..3; mode=\"cubic\" padding_mode=\"reflection\"",
      ("f32[1,2,3,4,5], f32[1,2,3,2,3] in -2..2; mode=\"nearest\" padding_mode=\"border\" "
       "align_corners=1")};
  static constexpr Kernel f32{};

  explicit GridSample(const Node& node)
      : x_(node.input(0)),
        filter_(filter_of(node, Filter::linear)),
        border_(choice(node, "padding_mode", {"zeros", "border", "reflection"}, Border::zeros)),
        aligns_corners_(node.attribute("align_corners", false)) {
    const Tensor grid = node.input(1);
    require(x_.rank() >= 3 && grid.rank() == x_.rank() && grid.dim(0) == x_.dim(0) &&
                grid.dim(-1) == x_.rank() - 2,
            "the grid ", grid.shape(), " does not suit the input ", x_.shape());
    require(grid.dtype() == DType::f32, "the grid must be float32, not ", grid.dtype());
    require_image(node);
    space_ = x_.shape();
    for (int axis = 2; axis < x_.rank(); ++axis) {
      space_[axis] = grid.dim(axis - 1);
      taps_ *= filter_ == Filter::cubic ? 4 : filter_ == Filter::linear ? 2 : 1;
    }
  }

  void shape(Shapes& outputs) const { outputs.set(0, x_.dtype(), space_); }
  void quantization(Roles& roles) const { roles.activation(0).precise(1).same_scale(); }
  void scratch(Scratch& scratch) const { reserve_samples(scratch, x_, taps_); }
  Cost cost(int, const Dims& extents) const {
    const int64_t values = extents.product() * taps_;
    const int64_t pixels = values / std::max<int64_t>(extents[1], 1);
    return {.operations = values,
            .transfers = pixels / taps_,
            .boxes = pixels,
            .transfer_bytes = values * size_of(x_.dtype())};
  }
  void dataflow(Dataflow& flow) const {
    AxisMaps grid = same_axes(space_.size());
    grid.erase(grid.begin() + 1);
    grid.push_back(whole());
    flow.pass(space_).fetches(0).reads(1, grid).writes(0, same_axes(space_.size()));
  }

  void run(const Tile& tile) const { run_as<float>(tile); }
  void run_int8(const Tile& tile) const { run_as<uint8_t>(tile); }
  void run_int16(const Tile& tile) const { run_as<int16_t>(tile); }

 private:
  enum class Border { zeros, edge, reflection };

  template <class T>
  void run_as(const Tile& tile) const {
    const PixelSampler<T> sampler(tile);
    const View<const float> grid = tile.input(1);
    const Dims image = x_.shape();
    const int spatial = image.size() - 2;
    Dims points = tile.extents();
    points[1] = 1;
    AxisTaps axes[max_rank];
    for_each_index(points, [&](const Dims& at) {
      const float* point = &grid(at[0]) + dot(at.slice(2), grid.abi().stride + 1);
      for (int axis = 0; axis < spatial; ++axis) {
        // The grid lists x first.
        axes[axis] = taps(point[(spatial - 1 - axis) * grid.stride(spatial + 1)], image[axis + 2]);
      }
      sampler.start(0);
      sampler.sample(tile.begin(0) + at[0], axes, std::plus<float>());
      sampler.finish(at, std::identity());
    });
  }

  AxisTaps taps(float normalized, int64_t extent) const {
    const auto length = static_cast<float>(extent);
    float at =
        aligns_corners_ ? (normalized + 1) / 2 * (length - 1) : ((normalized + 1) * length - 1) / 2;
    at = at > -0x1p40F ? std::min(at, 0x1p40F) : -0x1p40F;  // NaN, too, ends up far outside.
    AxisTaps found;
    const auto add = [&](int64_t index, float weight) {
      if (index < 0 || index >= extent) {
        if (border_ == Border::zeros) return;
        index = border_ == Border::edge ? std::clamp<int64_t>(index, 0, extent - 1)
                                        : reflect(index, extent);
      }
      found.add(index, weight);
    };
    const float floor = std::floor(at), fraction = at - floor;
    const auto left = static_cast<int64_t>(floor);
    if (filter_ == Filter::nearest) {
      add(static_cast<int64_t>(std::nearbyint(at)), 1);
    } else if (filter_ == Filter::linear) {
      add(left, 1 - fraction);
      add(left + 1, fraction);
    } else {
      for (int i = -1; i <= 2; ++i) {
        add(left + i, cubic_weight(std::abs(static_cast<float>(i) - fraction), -0.75F));
      }
    }
    return found;
  }

  // The mirrors stand at the centres of the outermost pixels, or at their outer edges.
  int64_t reflect(int64_t index, int64_t extent) const {
    const int64_t period = std::max<int64_t>(2 * (aligns_corners_ ? extent - 1 : extent), 1);
    const int64_t phase = (index % period + period) % period;
    return phase < extent ? phase : period - phase - (aligns_corners_ ? 0 : 1);
  }

  Tensor x_;
  Filter filter_;
  Border border_;
  bool aligns_corners_;
  Dims space_;
  int64_t taps_ = 1;
};

}  // namespace

LAMINA_REGISTER(GridSample)

}  // namespace lamina::resample
