#include "common/packed/vector_loops.hpp"

constinit const lamina::packed::Loops lamina::packed::Loops::avx2 = these_loops;
