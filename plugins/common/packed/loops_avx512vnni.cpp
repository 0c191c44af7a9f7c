#include "common/packed/vector_loops.hpp"

constinit const lamina::packed::Loops lamina::packed::Loops::avx512vnni = these_loops;
