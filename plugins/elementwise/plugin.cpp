#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.elementwise", LAMINA_VERSION)
