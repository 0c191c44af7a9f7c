#include "conv/packed/vector_loops.hpp"

constinit const lamina::packed::ConvLoops lamina::packed::ConvLoops::avx512 = conv_loops;
