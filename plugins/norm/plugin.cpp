#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.norm", LAMINA_VERSION)
