#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.resample", LAMINA_VERSION)
