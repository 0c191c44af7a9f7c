#include "core/artifact/container.hpp"

#include <cstddef>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace lamina::core {

uint64_t checksum_of(std::string_view file) {
  file.remove_prefix(offsetof(ContainerHeader, version));
  return XXH3_64bits(file.data(), file.size());
}

}  // namespace lamina::core
