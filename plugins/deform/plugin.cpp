#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.deform", LAMINA_VERSION)
