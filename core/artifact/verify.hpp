#pragma once

#include "core/artifact/artifact.hpp"

namespace lamina::core {

// Fails unless every index is in range, every size is right, and the nodes can run in their order.
void verify_structure(const Artifact& artifact);

}  // namespace lamina::core
