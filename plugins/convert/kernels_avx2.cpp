#include "convert/kernels_body.hpp"

constinit const lamina::convert::Kernels lamina::convert::Kernels::avx2 = compiled;
