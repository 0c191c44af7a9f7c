#include "conv/int8/packing.hpp"

#include <cstring>

#include "lamina/arithmetic.hpp"

namespace lamina::conv::int8 {
namespace {

const int8_t* filter_of(const Convolution& conv, int64_t channel) {
  return static_cast<const int8_t*>(conv.w.abi()->data) + channel * conv.group_inputs * conv.taps();
}

// Puts a filter into one column of a panel. Unit is an integer as large as a unit of weights.
template <class Unit>
void scatter(const void* filter, int64_t bytes, std::byte* panel, int64_t column, int64_t width) {
  for (int64_t at = 0; at < bytes; at += sizeof(Unit)) {
    std::memcpy(panel + at * width + column * sizeof(Unit),
                static_cast<const std::byte*>(filter) + at, sizeof(Unit));
  }
}

}  // namespace

std::vector<FilterSums> sum_filters(const Convolution& conv) {
  constexpr int64_t batch = 256;  // Whose sum fits 16 bits, in which this loop is quickest.
  const int64_t length = conv.group_inputs * conv.taps();
  std::vector<FilterSums> sums(conv.output_channels());
  for (int64_t channel = 0; channel < std::ssize(sums); ++channel) {
    const int8_t* filter = filter_of(conv, channel);
    const auto zero = static_cast<int16_t>(conv.w.zero_point(channel));
    for (int64_t first = 0; first < length; first += batch) {
      uint16_t positive = 0, negative = 0;
      for (int64_t i = first; i < std::min(first + batch, length); ++i) {
        positive += std::max<int16_t>(static_cast<int16_t>(filter[i] - zero), 0);
        negative += std::max<int16_t>(static_cast<int16_t>(zero - filter[i]), 0);
      }
      sums[channel].positive += positive;
      sums[channel].negative -= negative;
    }
  }
  return sums;
}

void read_filter(const Convolution& conv, int64_t channel, int16_t* to, int64_t pitch) {
  const int8_t* filter = filter_of(conv, channel);
  const int64_t taps = conv.taps(), inputs = conv.group_inputs;
  const int32_t zero = conv.w.zero_point(channel);
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t input = 0; input < inputs; ++input) {
      to[tap * pitch + input] = static_cast<int16_t>(filter[input * taps + tap] - zero);
    }
  }
}

float multiplier_of(const Convolution& conv, int64_t channel) {
  return lamina_multiplier(conv.x.scale(), conv.w.scale(channel), conv.node.output().scale());
}

int32_t bias_of(const Convolution& conv, int64_t channel) {
  return conv.bias ? static_cast<const int32_t*>(conv.bias.abi()->data)[channel] : 0;
}

std::vector<Panel> pack(const Convolution& conv, std::span<const FilterSums> sums,
                        const Kernels& kernels, const Packing& packing, Host& host) {
  const int64_t filter_bytes = packing.length * packing.weight_bytes;
  const int64_t groups = conv.output_channels() / packing.group_outputs;
  const int64_t columns = groups * round_up(packing.group_outputs, kernels.width / 2);
  auto* weights = host.allocate<std::byte>(columns * filter_bytes);
  auto* bias = host.allocate<int32_t>(columns);
  auto* multipliers = host.allocate<float>(columns);
  const int64_t zero_point = conv.x.zero_point() - packing.input_shift;
  const auto put = packing.unit * packing.weight_bytes == 4   ? scatter<uint32_t>
                   : packing.unit * packing.weight_bytes == 2 ? scatter<uint16_t>
                                                              : scatter<uint8_t>;
  std::vector<int16_t> filter(packing.length);
  std::vector<int8_t> narrowed(packing.weight_bytes == 1 ? packing.length : 0);
  const void* ready = narrowed.empty() ? static_cast<void*>(filter.data()) : narrowed.data();

  std::vector<Panel> panels;
  for (int64_t first = 0; first < conv.output_channels(); first += panels.back().channels) {
    const int64_t channels =
        std::min<int64_t>(kernels.width, packing.group_outputs - first % packing.group_outputs);
    const int64_t width = panel_width(kernels, channels);
    for (int64_t column = 0; column < channels; ++column) {
      const int64_t channel = first + column;
      std::fill(filter.begin(), filter.end(), 0);
      packing.write_filter(channel, filter.data());
      std::copy_n(filter.begin(), narrowed.size(), narrowed.begin());
      put(ready, filter_bytes, weights, column, width);
      // This may wrap, and so may the sums; together they are right.
      bias[column] = static_cast<int32_t>(
          bias_of(conv, channel) - zero_point * (sums[channel].positive + sums[channel].negative));
      multipliers[column] = multiplier_of(conv, channel);
    }
    panels.push_back({weights, bias, multipliers, width * filter_bytes,
                      first / packing.group_outputs, first, channels});
    weights += width * filter_bytes;
    bias += width;
    multipliers += width;
  }
  return panels;
}

}  // namespace lamina::conv::int8
