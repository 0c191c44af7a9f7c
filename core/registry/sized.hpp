#pragma once

#include <algorithm>
#include <cstring>

namespace lamina::core {

// Copies an ABI struct that begins with its size. Fields that an older writer lacked become zero,
// as does all of a struct that is not there.
template <class T>
T read_sized(const T* theirs) {
  T ours{};
  if (theirs != nullptr) std::memcpy(&ours, theirs, std::min<size_t>(theirs->size, sizeof ours));
  return ours;
}

}  // namespace lamina::core
