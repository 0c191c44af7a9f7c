// Registers a layer whose f32 kernel is exact from revision 2 on. An exact kernel gives the same
// bits for every tiling and CPU, and a revision is the kernel's version that an artifact records.
//
// Revision 1 did not promise particular bits, so the same code also serves the artifacts that name
// that revision. Revision 1 also takes the nodes that cannot be exact, because a tiling or a layout
// would reorder their sums. A layer that has such nodes identifies them with a member `bool
// has_fixed_order() const`.
#pragma once

#include "lamina/plugin.hpp"

namespace lamina {

template <class Layer>
struct ExactInF32 : Layer {
  static constexpr Kernel f32{.revision = 2, .exact = true};

  explicit ExactInF32(const Node& node) : Layer(node) {
    if constexpr (requires(const Layer& layer) { layer.has_fixed_order(); }) {
      require(node.is_quantized() || this->has_fixed_order(),
              "its exact f32 kernel sums along one axis only");
    }
  }
};

}  // namespace lamina

// Both revisions of a layer, for LAMINA_REGISTER. The compiler takes the first that accepts a node.
#define LAMINA_EXACT_IN_F32(Layer) ::lamina::ExactInF32<Layer>, Layer
