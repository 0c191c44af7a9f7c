#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.deconv", LAMINA_VERSION)
