// Padding, which the drivers write out as the input's zero point.
#include <cstring>

#include "kernels/driver.hpp"

namespace lamina::kernels {

uint32_t border_bits(const Problem& problem, DType dtype) {
  const auto value = static_cast<uint32_t>(problem.x_zero_point - (dtype == DType::i8 ? 128 : 0));
  return dtype == DType::i16 ? (value & 0xFFFF) * 0x10001 : (value & 0xFF) * 0x1010101;
}

void fill_with_border(const Problem& problem, DType dtype, uint8_t* to, int64_t count) {
  if (count <= 0) return;
  if (dtype == DType::i16) {
    std::fill_n(reinterpret_cast<int16_t*>(to), count, static_cast<int16_t>(problem.x_zero_point));
  } else {
    std::memset(to, static_cast<uint8_t>(border_bits(problem, dtype)),
                static_cast<size_t>(count * size_of(dtype)));
  }
}

const uint8_t* make_border_pixel(const Problem& whole, HostMemory& host) {
  const int64_t count = whole.x.channels + LAMINA_OVERREAD_BYTES;
  auto* pixel = host.take<uint8_t>(count * size_of(whole.x.dtype));
  if (pixel != nullptr) fill_with_border(whole, whole.x.dtype, pixel, count);
  return pixel;
}

}  // namespace lamina::kernels
