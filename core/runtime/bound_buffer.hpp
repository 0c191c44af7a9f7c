#pragma once

#include <span>

#include "core/artifact/program.hpp"
#include "lamina/runtime.h"

namespace lamina::core {

// One of the application's buffers. Its elements lie between the addresses `begin` and `end`.
struct BoundBuffer {
  std::byte* data = nullptr;
  Dims strides;  // In elements.
  uintptr_t begin = 0, end = 0;

  // The lowest byte. Strides may be negative, so it may come before `data`.
  const std::byte* lowest() const { return data - (reinterpret_cast<uintptr_t>(data) - begin); }
  bool overlaps(const BoundBuffer& other) const { return begin < other.end && other.begin < end; }
};

// Fails unless the index is in range. `kind` is "input" or "output".
void check_io_index(int index, size_t count, const char* kind);

// Checks a buffer that the application binds. Strides are in bytes, and null means dense.
BoundBuffer checked_buffer(const lamina_io& io, Storage::Kind kind, const void* data,
                           const int64_t* strides);

// Fails if a whole frame of that format cannot have the buffer's strides.
void check_frame(const lamina_io& io, Preprocessing::Format format, const BoundBuffer& buffer);

}  // namespace lamina::core
