#include "conv/convolution.hpp"

namespace lamina::conv {

std::unique_ptr<Algorithm> prepare_f32(const Convolution&, Host&) { return nullptr; }

}  // namespace lamina::conv
