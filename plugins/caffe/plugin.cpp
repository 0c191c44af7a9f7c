#include "lamina/plugin.hpp"

LAMINA_PLUGIN("lamina.caffe", LAMINA_VERSION)
