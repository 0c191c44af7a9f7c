#include "conv/packed/algorithms.hpp"

namespace lamina::conv {

std::unique_ptr<Algorithm> prepare_f32(const Convolution& conv, Host& host) {
  if (packed::find_loops(host.isa()) == nullptr) return nullptr;
  if (auto depthwise = prepare_packed_depthwise(conv, host)) return depthwise;
  if (auto winograd = prepare_packed_winograd(conv, host)) return winograd;
  return prepare_packed_direct(conv, host);
}

std::unique_ptr<Algorithm> prepare_int16(const Convolution& conv, Host& host) {
  if (packed::find_loops(host.isa()) == nullptr ||
      !packed::is_exact_in_doubles(conv.group_inputs * conv.taps(), conv.bias)) {
    return nullptr;
  }
  if (auto depthwise = prepare_packed_depthwise(conv, host)) return depthwise;
  return prepare_packed_direct(conv, host);
}

}  // namespace lamina::conv
