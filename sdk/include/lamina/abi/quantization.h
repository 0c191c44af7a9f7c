/* The quantization hook says what each operand means, so that Lamina can calibrate the layer, round
 * its weights and correct its bias. A pointwise layer does not need it, since it becomes a lookup
 * table. */
#ifndef LAMINA_ABI_QUANTIZATION_H
#define LAMINA_ABI_QUANTIZATION_H

#include "node.h"

#define LAMINA_EXTENSION_QUANTIZATION "lamina.quantization/1"

#define LAMINA_NO_AXIS (-1)

typedef int32_t lamina_role;
enum {
  LAMINA_ROLE_OPAQUE = 0,     /* The input stays as it is, as does one that is given no role. */
  LAMINA_ROLE_ACTIVATION = 1, /* It gets one scale and zero point, even if it is a constant. */
  /* A constant with a scale per channel. It is symmetric unless the model came quantized. Lamina
   * proves that each channel's sum of weight * (activation - zero point), with the bias, fits the
   * bias's type. A layer may have any number of weights. */
  LAMINA_ROLE_WEIGHT = 2,
  LAMINA_ROLE_BIAS = 3,        /* One value per channel, at the scale of its weight's products. */
  LAMINA_ROLE_OUTPUT_BIAS = 4, /* At the scale of output 0, without its zero point. */
  /* An f32 operand that 8 bits would ruin, such as coordinates. It stays f32, and the layers that
   * compute it are not rounded to 8 bits either, as far back as the nearest layers with weights. */
  LAMINA_ROLE_PRECISE = 5
};

/* What kind of tensor a role refers to. See lamina_input_role.partner. */
typedef int32_t lamina_partner_kind;
enum {
  /* The first activation for a weight, and the weight for a bias. Only a layer that has a single
   * weight may leave this unsaid. */
  LAMINA_PARTNER_DEFAULT = 0,
  LAMINA_PARTNER_INPUT = 1,
  LAMINA_PARTNER_INNER = 2 /* An inner tensor, which the layer rounds to lamina_node.inner. */
};

/* A bias may be declared although it is absent: Lamina then adds one when it needs it. */
typedef struct lamina_input_role {
  uint32_t size;
  int32_t input;
  lamina_role role;
  /* For a weight, its axis of output channels; for an activation, its axis of channels. It may be
   * LAMINA_NO_AXIS. */
  int32_t channel_axis;
  /* For a weight that is summed over the activation's channels: the weight's axis that runs over
   * those channels, and the number of groups that they fall into. For any other, `groups` is 0. */
  int32_t input_channel_axis;
  int64_t groups;
  /* The bits that a weight is rounded to when the activations have 16. It is from 8 to 16, and 0
   * means 16. For an activation that stands in a weight's place, it asks that the values which
   * calibration saw take only that many. Lamina may not grant that, and other values may be larger.
   */
  int32_t wide_bits;
  /* A request to limit 8-bit weights so that a faster instruction can be used, or 0 for none. A
   * bundle is the weights of one channel whose indices differ only on `input_channel_axis`, and
   * there only in the bits of this mask. The request is that in every bundle the positive integers
   * sum to at most 128 and the negative ones to at least -128, so that their products can be added
   * in 16 bits. Lamina may grant less than that, so the kernel must still be right with any
   * weights. */
  uint32_t bundle_mask;
  /* For a weight, the activation or the inner tensor that it multiplies. For a LAMINA_ROLE_BIAS,
   * the input of the weight to whose sums it is added. A weight has at most one such bias. */
  lamina_partner_kind partner_kind;
  int32_t partner;
} lamina_input_role;

typedef int32_t lamina_scale_rule;
enum {
  /* Calibration finds the range. This is the default for an f32 output. */
  LAMINA_SCALE_CALIBRATED = 0,
  LAMINA_SCALE_SAME = 1, /* The output and all activations share one scale and zero point. */
  /* The range is `low` to `high`, unless the model came quantized with a range of its own. */
  LAMINA_SCALE_FIXED = 2
};

typedef struct lamina_output_rule {
  uint32_t size;
  int32_t output;
  lamina_scale_rule rule;
  float low, high;
  /* The 8-bit kernel can also write int16, and does so where a wider layer or the application
   * reads the output. See also LAMINA_EPILOGUE_WIDE_RESIDUAL. */
  bool widens;
} lamina_output_rule;

typedef struct lamina_quantization_summary {
  uint32_t size;
  /* Precisions that this node cannot take although the layer has the kernel, as 1 << precision. */
  uint32_t excluded_precisions;
  /* Set if channel c of output 0, along `output_channel_axis`, is bias[c] plus a function that is
   * linear in the weight's channel c. Lamina may then fold affine layers into the weight and the
   * bias, and adjust both to make up for rounding errors. Such a layer has a single weight, which
   * multiplies its first activation. Any other gets the same adjustments by showing its products to
   * lamina_observer. */
  bool linear;
  int32_t output_channel_axis;
  /* The number of inner tensors: intermediate results that the f32 kernel shows to the tile's
   * observer, so that calibration finds scales for them. */
  int32_t inner_count;
} lamina_quantization_summary;

typedef struct lamina_quantization_sink {
  uint32_t size;
  void* context;
  void (*input)(void* context, const lamina_input_role* role);
  void (*output)(void* context, const lamina_output_rule* rule);
  void (*summary)(void* context, const lamina_quantization_summary* summary);
} lamina_quantization_sink;

typedef struct lamina_constant_sink {
  uint32_t size;
  void* context;
  /* Replaces an input of the quantized node, or adds one beyond the last. */
  void (*set_input)(void* context, int32_t input, const lamina_tensor* constant);
} lamina_constant_sink;

typedef struct lamina_quantization_hooks {
  uint32_t size;
  /* [compile] Describes the roles and rules. It is called on the state of the f32 node. */
  lamina_status (*describe)(const void* state, const lamina_quantization_sink* sink,
                            lamina_error* error);
  /* [compile] Lets the layer round constants in its own way, or emit tables. It is called on the
   * state of the f32 node, once every scale in `quantized` is final. It may use libm. The pointer
   * may be NULL. */
  lamina_status (*constants)(const void* state, const lamina_node* quantized,
                             const lamina_constant_sink* sink, lamina_error* error);
} lamina_quantization_hooks;

#endif
