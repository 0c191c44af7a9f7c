#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.pool", LAMINA_VERSION)
