#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.activation", LAMINA_VERSION)
