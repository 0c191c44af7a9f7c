#pragma once

#include <string>
#include <string_view>

#include "core/graph/array.hpp"

namespace lamina::core {

// The file's bytes, mapped read-only. Unlike other blobs it has no room for an over-read.
Blob map_file(const std::string& path);

inline std::string_view as_text(const Blob& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), static_cast<size_t>(bytes.size())};
}

// The file's text, without a byte-order mark.
std::string read_text(const std::string& path);

// Replaces the file in one step: after a failure or a kill, what was there before is still whole.
void write_file(const std::string& path, std::string_view bytes);

}  // namespace lamina::core
