// Tensors whose size the data decide, as in the tails of exported detectors. See extents.hpp.
#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.bounded", LAMINA_VERSION)
