#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.shape", LAMINA_VERSION)
