#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/quantizer/quantize.hpp"

namespace lamina::core::quantizer {

// The registry, samples and options of one call of quantize().
struct QuantizeContext {
  const Registry& registry;
  const Samples& samples;
  const QuantizeOptions& options;
  // This many of the graph's last inputs and outputs are states, and the samples hold those inputs.
  int states = 0;

  // Reads a sample. Fails with its name unless it suits the graph's inputs and is finite.
  std::vector<Array> read_sample(const Graph& graph, int64_t index) const;
  std::string sample_name(int64_t index) const;
  // The indices of up to `most` samples, evenly spread.
  std::vector<int64_t> some_samples(int64_t most) const;

  // Runs `work` as parallel_for() does, and shows the progress.
  void for_each(const std::string& stage, int64_t count,
                const std::function<void(int64_t)>& work) const;
  void show(const std::string& stage, int64_t done, int64_t total) const {
    if (options.progress) options.progress(stage, done, total);
  }
  template <class... Args>
  void warn(fmt::format_string<const Args&...> message_format, const Args&... args) const {
    if (options.warn) options.warn(fmt::format(message_format, args...));
  }
};

}  // namespace lamina::core::quantizer
