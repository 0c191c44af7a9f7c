#include "elementwise/kernels_body.hpp"

constinit const lamina::elementwise::Kernels lamina::elementwise::Kernels::avx512 = compiled;
