// Operators that can be written as others. They are then quantized and tiled as those are.
#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.composite", LAMINA_VERSION)
