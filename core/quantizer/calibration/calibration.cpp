#include "core/quantizer/calibration/calibration.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>
#include <set>

#include "core/interpreter/interpreter.hpp"
#include "core/quantizer/quant_params.hpp"
#include "core/quantizer/stored_channels.hpp"

namespace lamina::core::quantizer {
namespace {

constexpr int64_t fewest_advisable_samples = 8;

constexpr Range no_values{INFINITY, -INFINITY};

std::vector<Range> channel_ranges(const Value& value, int axis) {
  const Channels channels = stored_channels(value, axis);
  std::vector<Range> ranges(channels.count, no_values);
  const float* values = value.data.as<float>().data();
  channels.for_each([&](int64_t c, int64_t i) {
    ranges[c] = joined(ranges[c], {values[i], values[i]});
  });
  return ranges;
}

// Keeps the eight largest numbers that it is given, in falling order, however they arrive.
class Largest {
 public:
  void add(float value) {
    for (float& kept : kept_) {
      if (value > kept) std::swap(value, kept);
    }
  }
  float first() const { return kept_[0]; }
  // Returns the scale of an exponential tail fitted to the kept numbers. `count` is how many
  // numbers were added in all.
  float tail(int64_t count) const {
    const int64_t last = std::min(count, std::ssize(kept_)) - 1;
    float excess = 0;
    for (int64_t i = 0; i < last; ++i) excess += kept_[i] - kept_[last];
    return last > 0 ? excess / static_cast<float>(last) : kept_[0];
  }

 private:
  std::array<float, 8> kept_{};
};

// Counts the samples that share a fault, and remembers the first of them for the warning.
struct Culprits {
  int64_t count = 0, first = 0;

  void add(int64_t sample) { first = count++ == 0 ? sample : std::min(first, sample); }
};

class Collector {
 public:
  Collector(const Graph& graph, const QuantizeContext& context,
            const std::vector<int>& channel_axes)
      : graph_(graph), context_(context), channel_axes_(channel_axes) {
    result_.tensors.resize(graph.tensors.size());
    extremes_.resize(channel_axes.size());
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
    extremes_[id].resize(ranges.size());
    for (size_t c = 0; c < ranges.size(); ++c) {
      extremes_[id][c].below.add(-ranges[c].low);
      extremes_[id][c].above.add(ranges[c].high);
      extremes_[id][c].values = joined(extremes_[id][c].values, ranges[c]);
    }
  }

  void take_inner(int node, int inner, std::span<const float> values) {
    const Histogram histogram(values);
    const std::lock_guard lock(mutex_);
    result_.inner[{node, inner}].merge(histogram);
  }

  void take_inputs(int64_t sample, const std::vector<Array>& inputs) {
    for (size_t i = 0; i + context_.states < inputs.size(); ++i) {
      const std::span<const std::byte> bytes = inputs[i].data.as<const std::byte>();
      const bool is_constant =
          inputs[i].count() > 1 &&
          std::equal(bytes.begin() + size_of(inputs[i].dtype), bytes.end(), bytes.begin());
      const std::lock_guard lock(mutex_);
      if (is_constant) constant_[i].add(sample);
    }
  }

  Calibration finish() {
    const int64_t count = context_.samples.count;
    // The search for precisions sees coarse rounding and can pay to mend it, but it cannot see what
    // only other samples would clip. Where it runs, channels therefore get twice the room.
    const float caution = context_.options.widening == Widening::as_needed ? 2 : 1;
    for (const std::vector<Extremes>& tensor : extremes_) {
      std::vector<ChannelRange>& channels = result_.channels.emplace_back();
      for (const auto& [below, above, values] : tensor) {
        channels.push_back({{-below.first(), above.first()},
                            {below.tail(count), above.tail(count)},
                            caution,
                            values});
      }
    }
    if (count < fewest_advisable_samples) {
      warn("only {}{} for input {}: values beyond what was seen will be clipped; give 16 or more",
           count, count == 1 ? " calibration sample" : " calibration samples",
           in_quotes(graph_.inputs.empty() ? "" : graph_.inputs[0].name));
    }
    for (const auto& [input, culprits] : constant_) {
      warn("input {} is constant in {}{}{}", in_quotes(graph_.inputs[input].name),
           context_.sample_name(culprits.first),
           culprits.count == 1 ? "" : fmt::format(" and {} more", culprits.count - 1),
           culprits.count < count ? "" : ", that is, in all: ranges will not suit real data");
    }
    forget_filled_padding();
    // The graph's first such tensor is named, since the others mostly inherit its fault.
    if (!not_finite_.empty()) {
      const auto& [id, culprits] = *not_finite_.begin();
      warn("tensor {} holds NaN or infinity on {}, so it stays f32{}", in_quotes(graph_[id].name),
           context_.sample_name(culprits.first),
           not_finite_.size() == 1 ? "" : fmt::format(", as do {} more", not_finite_.size() - 1));
    }
    return std::move(result_);
  }

 private:
  // The most extreme of one channel's minima and maxima, of which each sample gives one.
  struct Extremes {
    Largest below, above;
    Range values = no_values;
  };

  // The padding of a bounded tensor is filled with infinities before it is ranked. That is no fault
  // of the model, and neither is what follows from it.
  void forget_filled_padding() {
    std::set<TensorId> harmless;
    for (const Node& node : graph_.nodes) {
      const std::vector<TensorId> reads = node.reads();
      if (node.find_attribute(LAMINA_READS_PADDING) == nullptr &&
          std::ranges::none_of(reads, [&](TensorId id) { return harmless.contains(id); })) {
        continue;
      }
      for (const TensorId id : node.outputs) {
        if (not_finite_.erase(id) > 0) harmless.insert(id);
      }
    }
  }

  template <class... Args>
  void warn(fmt::format_string<const Args&...> message_format, const Args&... args) {
    result_.warnings.push_back(fmt::format(message_format, args...));
  }

  const Graph& graph_;
  const QuantizeContext& context_;
  const std::vector<int>& channel_axes_;
  std::mutex mutex_;
  Calibration result_;
  std::vector<std::vector<Extremes>> extremes_;  // By tensor and channel.
  std::map<size_t, Culprits> constant_;
  std::map<TensorId, Culprits> not_finite_;
};

}  // namespace

Range ChannelRange::with_room() const {
  const float tails_allowed = 2 * caution, margin = 0.05F * caution;
  const float slack = margin * (seen.high - seen.low);
  return {seen.low - tails_allowed * tails.low - slack,
          seen.high + tails_allowed * tails.high + slack};
}

const Histogram* values_of(const FloatModel& model, const Calibration& calibration, TensorId id) {
  if (model.graph[id].is_constant()) {
    return model.constants.contains(id) ? &model.constants.at(id) : nullptr;
  }
  return calibration.tensors.empty() ? nullptr : &calibration.tensors[id];
}

Calibration calibrate(const Graph& graph, const QuantizeContext& context,
                      const std::vector<int>& channel_axes) {
  if (context.samples.count == 0) return {};
  const Interpreter interpreter(graph, context.registry, Interpreter::Kernels::tuned);
  Collector collector(graph, context, channel_axes);
  context.for_each("calibrating", context.samples.count, [&](int64_t sample) {
    const std::vector<Array> inputs = context.read_sample(graph, sample);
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
