#include "conv/int8/zmm.hpp"

namespace lamina::conv::int8 {
namespace {

struct Bytes {
  LAMINA_INLINE static void add(Zmm::Ints& sum, __m512i x, __m512i w) {
    sum = Zmm::Ints(_mm512_dpbusd_epi32(__m512i(sum), x, w));
    settle(sum);
  }
};

struct Shorts {
  LAMINA_INLINE static void add(Zmm::Ints& sum, __m512i x, __m512i w) {
    sum = Zmm::Ints(_mm512_dpwssd_epi32(__m512i(sum), x, w));
    settle(sum);
  }
};

}  // namespace

constexpr Kernels avx512vnni_kernels = vnni_kernels<Zmm, Bytes, Shorts>();

}  // namespace lamina::conv::int8
