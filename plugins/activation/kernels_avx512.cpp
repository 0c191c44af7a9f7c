#include "activation/kernels_body.hpp"

constinit const lamina::activation::Kernels lamina::activation::Kernels::avx512 = compiled;
