// The notation of lamina/abi/examples.h.
#pragma once

#include <string_view>

#include "core/validator/specimen.hpp"

namespace lamina::core {

// Gives `node`, which has its operator and default opset, the line's operands and attributes. The
// outputs' shapes are left unknown. Fails with the column of a mistake.
Specimen parse_example(std::string_view line, Node node, const Registry& registry, Random& random);

}  // namespace lamina::core
