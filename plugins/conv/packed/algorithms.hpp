// The f32 and int16 algorithms. Each returns null for a node that it does not suit.
#pragma once

#include "common/packed/product.hpp"
#include "conv/convolution.hpp"

namespace lamina::conv {

std::unique_ptr<Algorithm> prepare_packed_depthwise(const Convolution& conv, Host& host);
std::unique_ptr<Algorithm> prepare_packed_winograd(const Convolution& conv, Host& host);
std::unique_ptr<Algorithm> prepare_packed_direct(const Convolution& conv, Host& host);

}  // namespace lamina::conv
