// What the entry points of both libraries do with the arguments of a call.
#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>

#include "lamina/abi/kernel_library.h"

namespace lamina::kernels {

// Fields that the plugin's release did not have count as zero.
inline lamina_convolution completed(const lamina_convolution& call) {
  lamina_convolution whole{};
  std::memcpy(&whole, &call, std::min<size_t>(call.size, sizeof whole));
  return whole;
}

// This does without snprintf(), which would add several kilobytes to firmware.
inline lamina_status refuse_operands(lamina_error* error, const char* reason) {
  char *next = error->text, *last = next + sizeof error->text - 1;
  for (const std::string_view part : {"the kernel library refuses its operands: ", reason})
    next = std::copy_n(part.data(), std::min<size_t>(part.size(), last - next), next);
  *next = '\0';
  return LAMINA_FAILED;
}

}  // namespace lamina::kernels
