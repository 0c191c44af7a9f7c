#include "pool/kernels_body.hpp"

constinit const lamina::pool::Kernels lamina::pool::Kernels::avx512 = compiled;
