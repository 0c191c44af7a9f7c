// The intrinsics of the instruction set that the including file is compiled for.
#pragma once

#if defined(__AVX2__)
#pragma GCC diagnostic push
#ifndef __clang__  // GCC 12 takes the "undefined" vectors of its own header for mistakes.
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif

// Arrays of vectors stay in registers only if every index is a constant.
#define LAMINA_UNROLL _Pragma("GCC unroll 16")
#define LAMINA_INLINE [[gnu::always_inline]] inline
