#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.matmul", LAMINA_VERSION)
