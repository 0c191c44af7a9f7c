// Softmax and LogSoftmax: a row's maximum, then its sum of e^(x - maximum), then the results.
#include <cmath>

#include "lamina/elementary.hpp"
#include "norm/row_wise.hpp"
#include "norm/softmax_micro_kernels.hpp"

namespace lamina::norm {
namespace {

template <bool is_logarithmic>
class Exponential : public RowWise {
 public:
  static constexpr Id id{"", is_logarithmic ? "LogSoftmax" : "Softmax"};
  static constexpr const char* examples[] = {
      "f32[2,37] in -3..3",
      "f32[2,5,4,9] in -3..3; axis=1",
      "f32[2,3,4,5] in -3..3; axis=2 @opset=11",
      "f32[2,5000] in -3..3",
  };

  // Before opset 13 a row is all axes from `axis` on.
  explicit Exponential(const Node& node)
      : RowWise(node, node.opset() < 13 ? axes_from(node, 1) : one_axis(node)) {
    if (node.precision() != Precision::int8 || !node.has_input(1)) return;
    require(require_dtype(node.input(1), DType::i32).shape() == Dims{256} &&
                node.input(1).is_constant(),
            "its table must be a constant of 256 entries");
  }

  // A classifier gets the fixed range 0 to 1, because calibration sees too few of its maxima to
  // bound them. Attention has many rows to calibrate on, and a very long row has only small values,
  // so for those the fixed range would waste most of its steps.
  void quantization(Roles& roles) const {
    roles.activation(0);
    if (!is_logarithmic && length_ <= 4096 && rows().product() < 16) {
      roles.fixed_range(0, 0, 1, true);
    } else {
      roles.calibrated(0, true);
    }
  }

  void constants(const Node& quantized, Constants& constants) const {
    if (quantized.precision() != Precision::int8) return;
    const double step = quantized.input(0).scale();
    std::vector<int32_t> table(256);
    for (int i = 0; i < 256; ++i) {
      table[i] = static_cast<int32_t>(std::lround(exponential_one * std::exp(-i * step)));
    }
    constants.set(1, {256}, table);
  }

  void kept(Kept& kept) const {
    if (is_short_) return;
    kept.add<float>(rows());
    kept.add<double>(rows());
  }

  void dataflow(Dataflow& flow) const {
    if (is_short_) return void(last_pass(flow).reads(1));
    measuring_pass(flow).writes_kept(0, per_row()).template accumulate<float>(Merge::max);
    accumulate_sums(
        node_, measuring_pass(flow).reads(1).reads_kept(0, per_row()).writes_kept(1, per_row()), 1);
    last_pass(flow).reads(1).reads_kept(0, per_row()).reads_kept(1, per_row());
  }

  // int8 reads its exponentials from a table, and the others compute a series.
  Cost cost(int, const Dims& extents) const {
    const int64_t operations = node_.precision() == Precision::int8 ? 18 : 33;
    return {extents.product() * (is_short_ ? operations : operations / 2)};
  }

  void run(const Tile& tile) const { run_as<double>(tile); }
  void run_int8(const Tile& tile) const { run_as<int64_t>(tile); }
  void run_int16(const Tile& tile) const { run_as<int64_t>(tile); }

 private:
  Exponentials exponentials(const Tile& tile) const {
    const bool has_table = node_.precision() == Precision::int8;
    return {step_of(x_), has_table ? tile.input<int32_t>(1).data() : nullptr,
            exponential_rounder(length_)};
  }

  void run_whole_rows(const Tile& tile) const {
    const WholeRows how{exponentials(tile), step_of(node_.output()), Limits::of(node_)};
    const auto kernel = softmax_kernels_for(tile).softmax;
    for_each_batch(input_of(tile), axes_, [&](const Batch& batch) {
      batch.for_each_run([&](auto... operands) { kernel(how, operands...); }, output_of(tile),
                         input_of(tile));
    });
  }

  template <class Sum>
  void run_as(const Tile& tile) const {
    // Firmware has no room on its stack for the exponentials of a row.
    if (!is_firmware && !is_logarithmic && is_short_ && length_ <= longest_kept_row &&
        lies_along_one_axis()) {
      return run_whole_rows(tile);
    }
    const SoftmaxKernels& kernels = softmax_kernels_for(tile);
    const lamina_view x = input_of(tile);
    for_each_batch(x, axes_, [&](const Batch& batch) {
      RowScaling scaling;
      float* maxima = scaling.centre;
      if (is_short_ || tile.pass() == 0) {
        batch.resume(tile, maxima, -infinity);
        batch.for_each_run([&](Area area, Plane run) { kernels.raise_maxima(area, run, maxima); },
                           x);
        if (!tile.last()) return batch.suspend(tile, maxima);
        if (!is_short_) return store(batch, maxima, tile.kept<float>(0));
      } else {
        recall(batch, maxima, tile.kept<float>(0));
      }

      const Exponentials how = exponentials(tile);
      double totals[Batch::capacity];
      if (is_short_ || tile.pass() == 1) {
        Sum sums[Batch::capacity];
        batch.resume<Sum>(tile, sums, 0);
        batch.for_each_run(
            [&](Area area, Plane run) { kernels.add_exponentials(how, maxima, area, run, sums); },
            x);
        if (!tile.last()) return batch.suspend(tile, sums);
        std::copy_n(sums, batch.count, totals);
        if (!is_short_) return store(batch, totals, tile.kept<double>(1));
      } else {
        recall(batch, totals, tile.kept<double>(1));
      }
      divide(tile, batch, how, totals, scaling);
    });
  }

  void divide(const Tile& tile, const Batch& batch, Exponentials how, const double* totals,
              RowScaling& scaling) const {
    const double step = step_of(node_.output()), one = node_.is_quantized() ? exponential_one : 1;
    const Limits limits = Limits::of(node_);
    for (int64_t i = 0; i < batch.count; ++i) {
      scaling.gain[i] = static_cast<float>((is_logarithmic ? how.step : 1 / totals[i]) / step);
      if (is_logarithmic)
        scaling.offset[i] = static_cast<float>(-elementary::short_log(totals[i] / one) / step);
    }
    if (is_logarithmic) return scale_batch(tile, batch, scaling, limits);
    const auto kernel = softmax_kernels_for(tile).scale_exponentials;
    batch.for_each_run([&](auto... operands) { kernel(how, scaling, limits, operands...); },
                       output_of(tile), input_of(tile));
  }
};

}  // namespace

LAMINA_REGISTER(LAMINA_EXACT_IN_F32(Exponential<false>), LAMINA_EXACT_IN_F32(Exponential<true>))

}  // namespace lamina::norm
