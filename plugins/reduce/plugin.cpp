#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.reduce", LAMINA_VERSION)
