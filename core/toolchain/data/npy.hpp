// NumPy's file format.
#pragma once

#include <string>

#include "core/graph/array.hpp"

namespace lamina::core {

// Fortran order and big-endian values are rearranged, and f16 becomes f32. Otherwise the array
// shares the bytes, and so has no room for a kernel's over-read. `path` is for messages.
Array parse_npy(const Blob& bytes, const std::string& path);

void save_npy(const Array& array, const std::string& path);

}  // namespace lamina::core
