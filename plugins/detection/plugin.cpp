#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.detection", LAMINA_VERSION)
