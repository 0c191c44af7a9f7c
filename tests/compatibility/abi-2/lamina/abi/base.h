/* What every part of the layer ABI shares: versions, statuses, errors and element types.
 *
 * These rules hold in all of the headers:
 * - A struct that begins with `size` may grow at its end. Whoever fills it sets `size` to its own
 *   sizeof. Whoever reads it takes the fields beyond that size as zero, so zero is always the
 *   default. Such structs are listed by pointer, never in arrays. Structs without `size` are
 *   frozen.
 * - Ownership never passes between Lamina and a plugin. A pointer argument is valid until the call
 *   returns, unless its comment promises more. A sink copies what it is given before it returns.
 * - Each callback names the phases in which it is called: [compile], [load] or [run]. Calls on one
 *   layer state never overlap, except for those marked [any thread]. */
#ifndef LAMINA_ABI_BASE_H
#define LAMINA_ABI_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The version rises whenever a struct grows. Lamina loads plugins of its own version and of every
 * earlier one. */
#define LAMINA_ABI_VERSION 2

/* The most axes of a tensor, and of an iteration space. Firmware, whose parts are all compiled
 * together, may have a lower limit and shorter reasons in order to save RAM. */
#ifndef LAMINA_FIRMWARE_MAX_RANK
#define LAMINA_MAX_RANK 8
#define LAMINA_ERROR_BYTES 1024
#else
#define LAMINA_MAX_RANK LAMINA_FIRMWARE_MAX_RANK
#define LAMINA_ERROR_BYTES 128
#endif

/* A kernel may read, and must ignore, this many bytes past the last element of any view. */
#define LAMINA_OVERREAD_BYTES 64

#ifdef __cplusplus
#define LAMINA_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define LAMINA_EXPORT __attribute__((visibility("default")))
#endif

typedef int32_t lamina_status;
enum {
  LAMINA_OK = 0,
  /* The layer does not take this node; the next plugin on the path is asked. */
  LAMINA_DECLINED = 1,
  LAMINA_FAILED = 2
};

/* Whoever returns a status other than LAMINA_OK writes the reason here, as NUL-terminated UTF-8.
 * Lamina adds the names of the plugin, the node and the hook. */
typedef struct lamina_error {
  char text[LAMINA_ERROR_BYTES];
} lamina_error;

/* Element types, numbered as in ONNX. There is no f16, because importers widen it to f32. A bool is
 * one byte, 0 or 1. */
typedef int32_t lamina_dtype;
enum {
  LAMINA_DTYPE_UNKNOWN = 0,
  LAMINA_F32 = 1,
  LAMINA_U8 = 2,
  LAMINA_I8 = 3,
  LAMINA_U16 = 4,
  LAMINA_I16 = 5,
  LAMINA_I32 = 6,
  LAMINA_I64 = 7,
  LAMINA_BOOL = 9,
  LAMINA_F64 = 11,
  LAMINA_U32 = 12,
  LAMINA_U64 = 13
};

/* The arithmetic in which a node computes. Quantized activations have only one type for each width,
 * so that a layer needs only one kernel for each. An int8 activation with zero point z is therefore
 * stored as uint8 with zero point z + 128. */
typedef int32_t lamina_precision;
enum {
  LAMINA_PRECISION_F32 = 0,  /* Not quantized: operands have the model's types, integers too. */
  LAMINA_PRECISION_INT8 = 1, /* Activations uint8, weights int8, biases int32. */
  LAMINA_PRECISION_INT16 = 2 /* Activations int16, weights int16, biases int64. */
};

/* The instruction set that a kernel may use. All x86 values include AVX2 and FMA, but the AVX512
 * ones do not include AVXVNNI. A kernel must treat a value that it does not know as SCALAR. */
typedef int32_t lamina_isa;
enum {
  LAMINA_ISA_SCALAR = 0,
  LAMINA_ISA_AVX2 = 1,
  LAMINA_ISA_AVXVNNI = 2,
  LAMINA_ISA_AVX512VNNI = 3, /* Includes AVX512. */
  LAMINA_ISA_AVX512 = 4,     /* F, BW, DQ and VL. */
  LAMINA_ISA_NEON = 16,
  LAMINA_ISA_NEONDOT = 17,
  LAMINA_ISA_NEONI8MM = 18 /* Includes NEONDOT. */
};

#endif
