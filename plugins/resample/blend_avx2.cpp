#include "blend_loops.hpp"

namespace lamina {

Blenders avx2_blenders() { return blenders; }

}  // namespace lamina
