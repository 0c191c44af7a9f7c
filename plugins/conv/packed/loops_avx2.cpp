#include "conv/packed/vector_loops.hpp"

constinit const lamina::packed::ConvLoops lamina::packed::ConvLoops::avx2 = conv_loops;
