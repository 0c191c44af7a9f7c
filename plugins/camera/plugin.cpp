#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.camera", LAMINA_VERSION)
