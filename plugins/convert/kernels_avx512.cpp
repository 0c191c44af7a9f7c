#include "convert/kernels_body.hpp"

constinit const lamina::convert::Kernels lamina::convert::Kernels::avx512 = compiled;
