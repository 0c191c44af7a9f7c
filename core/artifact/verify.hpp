#pragma once

#include "core/artifact/artifact.hpp"

namespace lamina::core {

// Fails unless every index is in range, every size is right, and the nodes can run in their order.
void verify_structure(const Artifact& artifact);

// As verify_structure(), without the order of the nodes and the range of the tensors' ids. An
// excerpt has its ids in range, and reads tensors that none of its nodes writes.
void verify_parts(const Artifact& artifact);

}  // namespace lamina::core
