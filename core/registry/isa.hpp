#pragma once

#include <cstdint>
#include <vector>

#include "lamina/dtype.hpp"

namespace lamina::core {

// What this CPU can run, from scalar to the best.
std::vector<Isa> supported_isas();

// The best of those that LAMINA_ISA allows.
Isa host_isa();

// Of the largest cache that one core has to itself.
int64_t host_cache_bytes();

}  // namespace lamina::core
