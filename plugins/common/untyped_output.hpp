#pragma once

#include "lamina/tile.hpp"

namespace lamina {

// For kernels that cannot use Tile::output<T>(), which would check the type. An artifact may give
// an output any type, and its buffer holds only elements of that size.
inline const lamina_view& untyped_output(const Tile& tile, DType written, int index = 0) {
  const DType given{tile.output<std::byte>(index).abi().dtype};
  require(size_of(given) == size_of(written), "output ", index, " is ", given,
          ", but the kernel writes ", written);
  return *tile.abi().outputs[index];
}

}  // namespace lamina
