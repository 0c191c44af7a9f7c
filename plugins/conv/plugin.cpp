#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.conv", LAMINA_VERSION)
