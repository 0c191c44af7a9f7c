// The GEMM for cores that have Arm's DSP extension but no vectors, such as the Cortex-R5F, M4, M7
// and M33. One instruction adds two products of 16 bits. micro_kernels.hpp says what it computes.
#pragma once

#include "kernels/in_place/micro_kernels.hpp"

namespace lamina::kernels::in_place {

// Adds the products of four weights with four inputs of each pixel. `widen` takes every other byte
// of a word. This is assembly because compilers reorder the intrinsics until the sums are spilled.
// A filter may begin at any address, so the core must allow unaligned loads, as it does after
// reset.
// clang-format off
#define LAMINA_ADD_PIXEL(widen, sum, address)  \
  "ldr %[x], " address "                   \n" \
  widen " %[half], %[x]                    \n" \
  widen " %[x], %[x], ror #8               \n" \
  "smlad " sum ", %[half], %[even], " sum "\n" \
  "smlad " sum ", %[x], %[odd], " sum "    \n"
#define LAMINA_ADD_WORD(widen)                              \
  "ldr %[odd], [%[filter]], #4 \n"                          \
  widen " %[even], %[odd]      \n"                          \
  widen " %[odd], %[odd], ror #8 \n"                        \
  LAMINA_ADD_PIXEL(widen, "%[third]", "[%[window], #576]")  \
  LAMINA_ADD_PIXEL(widen, "%[second]", "[%[window], #288]") \
  LAMINA_ADD_PIXEL(widen, "%[first]", "[%[window]], #4")
#define LAMINA_ADD_STEP(widen)                                                          \
  asm(LAMINA_ADD_WORD(widen) LAMINA_ADD_WORD(widen)                                     \
      LAMINA_ADD_WORD(widen) LAMINA_ADD_WORD(widen)                                     \
      : [first] "+r"(first), [second] "+r"(second), [third] "+r"(third),                \
        [filter] "+r"(filter), [window] "+r"(window),                                   \
        [even] "=&r"(even), [odd] "=&r"(odd), [x] "=&r"(x), [half] "=&r"(half)          \
      :: "memory")
// clang-format on
static_assert(Windows<uint8_t>::capacity == 288 && Windows<uint8_t>::step == 16);

// The registers hold the sums of one filter at a time.
template <class W>
void multiply(const Windows<uint8_t>& windows, int /*pixels*/, const FilterPairs<W>& filters,
              bool resumes, Sums<uint8_t>& sums, ptrdiff_t channel) {
  const uint8_t* end = windows.of(0) + filters.steps * Windows<uint8_t>::step;
  for (ptrdiff_t n = 0; n < filters.count; ++n, ++channel) {
    const auto start = [&](int p) { return (resumes ? sums.of(p) : sums.offsets)[channel]; };
    uint32_t first = start(0), second = start(1), third = start(2);
    uint32_t even = 0, odd = 0, x = 0, half = 0;
    const W* filter = filters.first + n * filters.pitch;
    for (const uint8_t* window = windows.of(0); window != end;) {
      if constexpr (std::is_signed_v<W>) {
        LAMINA_ADD_STEP("sxtb16");
      } else {
        LAMINA_ADD_STEP("uxtb16");
      }
    }
    sums.of(0)[channel] = first;
    sums.of(1)[channel] = second;
    sums.of(2)[channel] = third;
  }
}

#undef LAMINA_ADD_STEP
#undef LAMINA_ADD_WORD
#undef LAMINA_ADD_PIXEL

}  // namespace lamina::kernels::in_place
