#include "conv/packed/vector_loops.hpp"

constinit const lamina::packed::ConvLoops lamina::packed::ConvLoops::neon = conv_loops;
