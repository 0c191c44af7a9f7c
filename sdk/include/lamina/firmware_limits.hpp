// What a layer may want to know when it is compiled into firmware, where the stack is small and
// every kilobyte of code counts. In any other build these constants rule nothing out.
#pragma once

#include "lamina/dtype.hpp"

namespace lamina {

#ifdef LAMINA_FIRMWARE
inline constexpr bool is_firmware = true;
#else
inline constexpr bool is_firmware = false;
#endif

// lamina_add_firmware() sets bit t of these masks if an operand has the type t: one of any layer
// that the artifacts run, and one of this plugin's layers.
#ifndef LAMINA_DTYPES_OF_FIRMWARE
#define LAMINA_DTYPES_OF_FIRMWARE (~0)
#endif
#ifndef LAMINA_DTYPES_OF_PLUGIN
#define LAMINA_DTYPES_OF_PLUGIN (~0)
#endif

// Whether any operand can have the type. Code for the others need not be compiled.
constexpr bool may_occur(DType dtype) {
  return (LAMINA_DTYPES_OF_FIRMWARE >> static_cast<int>(dtype) & 1) != 0;
}

// The same for this plugin's operands. Plugins differ in the answer, so a header that several of
// them include must not ask.
[[maybe_unused]] static constexpr bool may_occur_here(DType dtype) {
  return (LAMINA_DTYPES_OF_PLUGIN >> static_cast<int>(dtype) & 1) != 0;
}

// Whether this plugin may have operands for the slow, general path of kernels/any_type.hpp. An
// integer without a scale is computed as int64, and counts as one in the masks.
constexpr bool may_compute_wide = may_occur_here(DType::i64) || may_occur_here(DType::f64);

}  // namespace lamina
