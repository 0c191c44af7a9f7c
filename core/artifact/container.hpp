// A .lam file is this header, the FlatBuffer of artifact.fbs, the constants, and 64 bytes that a
// kernel may read past the last of them. Each part, and each constant, begins at a multiple of 64.
// Numbers are little-endian.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace lamina::core {

// As in PNG, the magic holds line ends, so that a transfer in text mode visibly damages it.
inline constexpr std::string_view artifact_magic{"\x89LAM\r\n\x1a\n", 8};
inline constexpr uint32_t format_version = 1;

struct ContainerHeader {
  char magic[8];
  uint64_t checksum;  // The 64-bit XXH3 hash of all bytes after this field.
  uint32_t version;
  uint32_t unused;
  uint64_t file_bytes;
  uint64_t description_bytes;
  uint64_t reserved[3];
};
static_assert(sizeof(ContainerHeader) == 64);

// The file must have at least the header's bytes.
inline ContainerHeader header_of(std::span<const std::byte> file) {
  ContainerHeader header;
  std::memcpy(&header, file.data(), sizeof header);
  return header;
}

uint64_t checksum_of(std::string_view file);

}  // namespace lamina::core
