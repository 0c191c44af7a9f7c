// Calibration runs the f32 model on the samples, and records a histogram of each tensor. It chooses
// no range itself: ranges.hpp has the methods that derive a range from a histogram, and
// scale_choice.hpp chooses among them by measuring. Histograms merge exactly and in any order, so
// samples can run in parallel without changing the result.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "core/quantizer/calibration/histogram.hpp"
#include "core/quantizer/context.hpp"
#include "core/quantizer/float_model.hpp"

namespace lamina::core::quantizer {

// The range of one channel. A few samples say less about a channel than about a whole tensor, so
// this also estimates how far other samples may exceed it.
struct ChannelRange {
  Range seen;  // It includes zero.
  // How far the most extreme samples typically exceed one another at each end, as magnitudes.
  Range tails;
  float caution = 1;  // A factor on the room.
  Range values{};     // As `seen`, but it need not include zero.

  // Returns the range that was seen, extended to leave room for the values of other samples.
  Range with_room() const;
};

// What the f32 graph's tensors held on all samples. It is the same for any number of threads.
struct Calibration {
  std::vector<Histogram> tensors;                   // By tensor. Empty without samples.
  std::map<std::pair<int, int>, Histogram> inner;   // By node and inner tensor.
  std::vector<std::vector<ChannelRange>> channels;  // By tensor, for those that were given an axis.
  std::vector<std::string> warnings;                // About the samples.
};

// Returns the histogram of an activation, which may be a constant. Null if the values are unknown.
const Histogram* values_of(const FloatModel& model, const Calibration& calibration, TensorId id);

// `channel_axes` is empty, or gives each tensor the axis to take channels' ranges along, or -1.
Calibration calibrate(const Graph& graph, const QuantizeContext& context,
                      const std::vector<int>& channel_axes = {});

}  // namespace lamina::core::quantizer
