// Pools over whole planes, which are reduced in as many slices as memory demands.
#include <cmath>
#include <optional>

#include "lamina/kernels/batches.hpp"
#include "lamina/plugin.hpp"
#include "pool/micro_kernels.hpp"

namespace lamina::pool {
namespace {

class GlobalPool {
 public:
  static constexpr const char* examples[] = {"f32[1,37,7,7]", "f32[2,3,300]", "f32[1,260,2,1,3]"};

  explicit GlobalPool(const Node& node)
      : node_(node), x_(activation_input(node)), plane_{2, x_.rank()} {
    require(x_.rank() >= 2, "the input must have at least 2 axes, but it is ", x_.shape());
  }

  void shape(Shapes& outputs) const { outputs.set(0, x_.dtype(), plane_.points(x_.shape())); }

 protected:
  Pass& only_pass(Dataflow& flow) const {
    Pass& pass = flow.pass(x_.shape()).reads(0, same_axes(x_.rank()));
    return plane_.reduce_in(pass.writes(0, plane_.point_maps(x_.rank())));
  }

  Node node_;
  Tensor x_;
  ReducedAxes plane_;
};

class GlobalAveragePool : public GlobalPool {
 public:
  static constexpr Id id{"", "GlobalAveragePool"};

  explicit GlobalAveragePool(const Node& node) : GlobalPool(node) {
    if (!node.is_quantized() || !node.has_attribute("lamina.ties_away_from")) return;
    const float steps = node.attribute<float>("lamina.ties_away_from") / x_.scale();
    if (std::abs(steps) < 0x1p16F && x_.count() > 0) pivot_ = std::lround(steps);
  }

  void quantization(Roles& roles) const { roles.activation(0, 1).calibrated(0, true); }
  void dataflow(Dataflow& flow) const { accumulate_sums(node_, only_pass(flow), 1); }

  void run(const Tile& tile) const { run_as<float>(tile); }
  void run_int8(const Tile& tile) const { run_as<uint8_t>(tile); }
  void run_int16(const Tile& tile) const { run_as<int16_t>(tile); }

 private:
  template <class T>
  void run_as(const Tile& tile) const {
    const View<const T> x = tile.input<T>();
    const auto add_rows = micro_kernels_for(tile).add_rows;
    for_each_batch(x.abi(), plane_, [&](const Batch& batch) {
      SumOf<T> sums[Batch::capacity];
      batch.resume<SumOf<T>>(tile, sums, 0);
      batch.for_each_run([&](Area area, Plane run) { add_rows(area, run, sums, nullptr); },
                         x.abi());
      if (!tile.last()) return batch.suspend(tile, sums);
      if constexpr (std::is_same_v<T, uint8_t>) {
        if (may_occur(DType::i16) && node_.output().dtype() == DType::i16)
          return divide(batch, sums, tile.output<int16_t>());
      }
      divide(batch, sums, tile.output<T>());
    });
  }

  template <class T>
  void divide(const Batch& batch, const SumOf<T>* sums, const View<T>& y) const {
    const Row<T> means = batch.of(y);
    const int64_t area = plane_.length(x_.shape()), count = batch.count;
    if constexpr (std::is_integral_v<T>) {
      const Grid<T> grid(y);
      const float multiplier = lamina_multiplier(x_.scale(), 1, grid.scale);
      const int64_t zero = area * x_.zero_point();
      for (int64_t i = 0; i < count; ++i) {
        means[i] = pivot_ && multiplier == 1 ? grid.requantize(mean_away(sums[i] - zero, area), 1)
                                             : grid.average(sums[i] - zero, area, multiplier);
      }
    } else {
      for (int64_t i = 0; i < count; ++i) means[i] = static_cast<T>(sums[i] / area);
    }
  }

  // Returns the mean with ties rounded away from pivot_. About one mean in `area` is a tie, which
  // is often enough to matter, so a model that came quantized from TFLite keeps TFLite's rounding.
  int64_t mean_away(int64_t sum, int64_t area) const {
    const int64_t excess = sum - *pivot_ * area;
    return *pivot_ + (excess + (excess > 0 ? area : -area) / 2) / area;
  }

  std::optional<int64_t> pivot_;  // Counts quantization steps from the zero point.
};

class GlobalMaxPool : public GlobalPool {
 public:
  static constexpr Id id{"", "GlobalMaxPool"};
  static constexpr Kernel f32{};

  explicit GlobalMaxPool(const Node& node)
      : GlobalPool(node), keeps_nan_(node.attribute("lamina.keeps_nan", false)) {}

  void quantization(Roles& roles) const { roles.activation(0, 1).same_scale(); }
  void dataflow(Dataflow& flow) const {
    visit_activation(x_.dtype(), [&]<class T>(T) { only_pass(flow).accumulate<T>(Merge::max); });
  }

  void run(const Tile& tile) const { run_as<float>(tile); }
  void run_int8(const Tile& tile) const { run_as<uint8_t>(tile); }
  void run_int16(const Tile& tile) const { run_as<int16_t>(tile); }

 private:
  template <class T>
  void run_as(const Tile& tile) const {
    const View<const T> x = tile.input<T>();
    for_each_batch(x.abi(), plane_, [&](const Batch& batch) {
      T most[Batch::capacity];
      batch.resume(tile, most, least<T>);
      const auto raise = micro_kernels_for(tile).raise_maxima;
      batch.for_each_run([&](Area area, Plane run) { raise(area, run, most, keeps_nan_); },
                         x.abi());
      if (!tile.last()) return batch.suspend(tile, most);
      const Row<T> y = batch.of(tile.output<T>());
      // Adding 0 turns -0 into +0, so that the order of the slices does not show.
      for (int64_t i = 0; i < batch.count; ++i) y[i] = static_cast<T>(most[i] + 0);
    });
  }

  // Set if the layer stands for a ReduceMax, which returns NaN for an input of NaN. A pool ignores
  // NaN.
  bool keeps_nan_;
};

}  // namespace

LAMINA_REGISTER(GlobalAveragePool, GlobalMaxPool)

}  // namespace lamina::pool
