// The f32 and int16 algorithms. Each prepare function returns null for a node that it does not
// suit.
#pragma once

#include "common/packed/product.hpp"
#include "conv/convolution.hpp"

namespace lamina::conv {

// The bits of a weight beside 16-bit activations, at which these run at full speed.
int wide_weight_bits(const Convolution& conv);

std::unique_ptr<Algorithm> prepare_packed_depthwise(const Convolution& conv, Host& host);
std::unique_ptr<Algorithm> prepare_packed_winograd(const Convolution& conv, Host& host);
std::unique_ptr<Algorithm> prepare_packed_direct(const Convolution& conv, Host& host);

}  // namespace lamina::conv
