#include "elementwise/kernels_body.hpp"

constinit const lamina::elementwise::Kernels lamina::elementwise::Kernels::portable = compiled;
