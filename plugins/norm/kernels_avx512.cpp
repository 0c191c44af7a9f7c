#include "norm/kernels_body.hpp"

constinit const lamina::norm::Kernels lamina::norm::Kernels::avx512 = compiled;
