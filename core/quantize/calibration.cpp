#include "core/quantize/calibration.hpp"

#include <algorithm>
#include <mutex>

#include "core/interpreter/interpreter.hpp"
#include "core/quantize/form.hpp"
#include "core/quantize/stored_channels.hpp"

namespace lamina::core::quantizer {
namespace {

constexpr int64_t fewest_advisable_samples = 8;

std::vector<Range> channel_ranges(const Value& value, int axis) {
  const Channels channels = stored_channels(value, axis);
  std::vector<Range> ranges(channels.count);
  const float* values = value.data.as<float>().data();
  channels.for_each([&](int64_t c, int64_t i) {
    ranges[c] = joined(ranges[c], {values[i], values[i]});
  });
  return ranges;
}

// Some samples, of which messages name the first.
struct Culprits {
  int64_t count = 0, first = 0;

  void add(int64_t sample) { first = count++ == 0 ? sample : std::min(first, sample); }
};

class Collector {
 public:
  Collector(const Graph& graph, const Job& job, const std::vector<int>& channel_axes)
      : graph_(graph), job_(job), channel_axes_(channel_axes) {
    result_.tensors.resize(graph.tensors.size());
    result_.channels.resize(channel_axes.size());
  }

  void take(int64_t sample, TensorId id, const Value& value) {
    if (value.dtype != DType::f32) return;
    const Histogram histogram(value.data.as<const float>());
    const bool by_channel = !channel_axes_.empty() && channel_axes_[id] >= 0;
    const auto ranges =
        by_channel ? channel_ranges(value, channel_axes_[id]) : std::vector<Range>{};
    const std::lock_guard lock(mutex_);
    result_.tensors[id].merge(histogram);
    if (!histogram.is_finite()) not_finite_[id].add(sample);
    if (!by_channel) return;
    result_.channels[id].resize(ranges.size());
    for (size_t c = 0; c < ranges.size(); ++c) {
      result_.channels[id][c] = joined(result_.channels[id][c], ranges[c]);
    }
  }

  void take_inner(int node, int inner, std::span<const float> values) {
    const Histogram histogram(values);
    const std::lock_guard lock(mutex_);
    result_.inner[{node, inner}].merge(histogram);
  }

  void take_inputs(int64_t sample, const std::vector<Array>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::span<const std::byte> bytes = inputs[i].data.as<const std::byte>();
      const bool is_constant =
          inputs[i].count() > 1 &&
          std::equal(bytes.begin() + size_of(inputs[i].dtype), bytes.end(), bytes.begin());
      const std::lock_guard lock(mutex_);
      if (is_constant) constant_[i].add(sample);
    }
  }

  Calibration finish() {
    const int64_t count = job_.samples.count;
    if (count < fewest_advisable_samples) {
      warn("only ", count, count == 1 ? " calibration sample" : " calibration samples",
           " for input ", in_quotes(graph_.inputs.empty() ? "" : graph_.inputs[0].name),
           ": values beyond what was seen will be clipped; give 16 or more");
    }
    for (const auto& [input, culprits] : constant_) {
      warn("input ", in_quotes(graph_.inputs[input].name), " is constant in ",
           job_.sample_name(culprits.first),
           culprits.count == 1 ? "" : text(" and ", culprits.count - 1, " more"),
           culprits.count < count ? "" : ", that is, in all: ranges will not suit real data");
    }
    // The first in the graph's order is the cause, and the others mostly follow from it.
    if (!not_finite_.empty()) {
      const auto& [id, culprits] = *not_finite_.begin();
      warn("tensor ", in_quotes(graph_[id].name), " holds NaN or infinity on ",
           job_.sample_name(culprits.first), ", so it stays f32",
           not_finite_.size() == 1 ? "" : text(", as do ", not_finite_.size() - 1, " more"));
    }
    return std::move(result_);
  }

 private:
  template <class... Parts>
  void warn(const Parts&... parts) {
    result_.warnings.push_back(text(parts...));
  }

  const Graph& graph_;
  const Job& job_;
  const std::vector<int>& channel_axes_;
  std::mutex mutex_;
  Calibration result_;
  std::map<size_t, Culprits> constant_;
  std::map<TensorId, Culprits> not_finite_;
};

}  // namespace

Calibration calibrate(const Graph& graph, const Job& job, const std::vector<int>& channel_axes) {
  if (job.samples.count == 0) return {};
  const Interpreter interpreter(graph, job.registry, Interpreter::Kernels::tuned);
  Collector collector(graph, job, channel_axes);
  job.for_each("calibrating", job.samples.count, [&](int64_t sample) {
    const std::vector<Array> inputs = job.read_sample(graph, sample);
    collector.take_inputs(sample, inputs);
    interpreter.run(inputs,
                    {[&](TensorId id, const Value& value) { collector.take(sample, id, value); },
                     [&](int node, int inner, std::span<const float> values) {
                       collector.take_inner(node, inner, values);
                     }});
  });
  return collector.finish();
}

}  // namespace lamina::core::quantizer
