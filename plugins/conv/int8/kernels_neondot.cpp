#include "conv/int8/arm.hpp"

namespace lamina::conv::int8 {
namespace {

// sdot takes signed inputs, so they are shifted by 128, and the bias makes up for it.
struct Dot {
  static constexpr int input_bytes = 1, weight_bytes = 1, unit = 4, input_shift = 128;

  template <int R, int V>
  LAMINA_INLINE static void step(int32x4_t (&sums)[R][V], const uint8_t* const (&starts)[R],
                                 int64_t at, const std::byte* weights) {
    int8x8_t x[R];
    LAMINA_UNROLL for (int r = 0; r < R; ++r) x[r] = int8x8_t(vld1_u8(starts[r] + at) ^ 128);
    add_half<0>(sums, x, weights);
    add_half<1>(sums, x, weights);
  }

  template <int Half, int R, int V>
  LAMINA_INLINE static void add_half(int32x4_t (&sums)[R][V], const int8x8_t (&x)[R],
                                     const std::byte* weights) {
    LAMINA_UNROLL for (int v = 0; v < V; ++v) {
      const auto w = load<int8x16_t>(weights + (Half * V + v) * 16);
      LAMINA_UNROLL for (int r = 0; r < R; ++r) {
        sums[r][v] = vdotq_lane_s32(sums[r][v], w, x[r], Half);
      }
    }
  }
};

}  // namespace

// Winograd saves three quarters of the products, but int16 makes each cost four times as much.
constexpr Kernels neondot_kernels = arm_kernels<Dot>({});

}  // namespace lamina::conv::int8
