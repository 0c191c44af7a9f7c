#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.recurrent", LAMINA_VERSION)
