#include "core/artifact/container.hpp"

#include <cstddef>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "lamina/firmware_limits.hpp"

namespace lamina::core {

uint64_t checksum_of(std::string_view file) {
  file.remove_prefix(offsetof(ContainerHeader, version));
  // XXH3 has other code for short inputs, which firmware can do without: no artifact is so short.
  if (is_firmware && file.size() <= 240) return 0;
  return XXH3_64bits(file.data(), file.size());
}

}  // namespace lamina::core
