#include "conv/int8/x86.hpp"

namespace lamina::conv::int8 {
namespace {

// Twelve sums cover the latency of two multipliers.
using S = Ymm<6>;

struct Bytes {
  LAMINA_INLINE static void add(S::Ints& sum, __m256i x, __m256i w) {
    sum = S::Ints(_mm256_dpbusd_avx_epi32(__m256i(sum), x, w));
    settle(sum);
  }
};

struct Shorts {
  LAMINA_INLINE static void add(S::Ints& sum, __m256i x, __m256i w) {
    sum = S::Ints(_mm256_dpwssd_avx_epi32(__m256i(sum), x, w));
    settle(sum);
  }
};

}  // namespace

constexpr Kernels avxvnni_kernels = vnni_kernels<S, Bytes, Shorts>();

}  // namespace lamina::conv::int8
