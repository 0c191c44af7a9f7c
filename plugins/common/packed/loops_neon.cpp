#include "common/packed/vector_loops.hpp"

constinit const lamina::packed::Loops lamina::packed::Loops::neon = these_loops;
