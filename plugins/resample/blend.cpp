#include "blend_loops.hpp"

namespace lamina {

Blenders portable_blenders() { return blenders; }

}  // namespace lamina
