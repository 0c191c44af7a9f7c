#include "core/base/process.hpp"

namespace lamina::core {

#ifdef __ARM_FP

// Clears the rounding mode, flush-to-zero and default-NaN bits of FPSCR.
DefaultFloatMode::DefaultFloatMode() : callers_(__builtin_arm_get_fpscr()) {
  __builtin_arm_set_fpscr(callers_ & ~(0xFU << 22));
}
DefaultFloatMode::~DefaultFloatMode() { __builtin_arm_set_fpscr(callers_); }

#else  // Floats in software have no modes.

DefaultFloatMode::DefaultFloatMode() = default;
DefaultFloatMode::~DefaultFloatMode() = default;

#endif

}  // namespace lamina::core
