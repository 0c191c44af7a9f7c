#include "lamina/plugin.hpp"

LAMINA_PLUGIN("waifu2x", "1.0")
