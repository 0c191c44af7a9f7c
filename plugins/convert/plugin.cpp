#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.convert", LAMINA_VERSION)
