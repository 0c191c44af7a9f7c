#pragma once

#include <map>
#include <utility>
#include <vector>

#include "core/quantize/histogram.hpp"
#include "core/quantize/job.hpp"

namespace lamina::core::quantizer {

// What the f32 graph's tensors held on all samples. It is the same for any number of threads.
struct Calibration {
  std::vector<Histogram> tensors;                  // By id. Empty without samples.
  std::map<std::pair<int, int>, Histogram> inner;  // By node and inner tensor.
  std::vector<std::vector<Range>> channels;        // By id, where asked for. Each includes zero.
  std::vector<std::string> warnings;               // About the samples.
};

// `channel_axes` is empty, or gives each tensor the axis to take channels' ranges along, or -1.
Calibration calibrate(const Graph& graph, const Job& job,
                      const std::vector<int>& channel_axes = {});

}  // namespace lamina::core::quantizer
