#include "elementwise/kernels_body.hpp"

constinit const lamina::elementwise::Kernels lamina::elementwise::Kernels::avx2 = compiled;
