#include "conv/int8/arm.hpp"

namespace lamina::conv::int8 {

constexpr Kernels neon_kernels =
    arm_kernels<Widening<int8_t>>(winograd<Neon, Widening<int16_t>>(winograd_minimum));

}  // namespace lamina::conv::int8
