#pragma once

#include <cstdint>

namespace lamina {

// The result of the hook `Cost cost(int pass, const Dims& extents) const`. lamina_cost explains the
// fields.
struct Cost {
  int64_t operations = 0;
  int64_t products = 0, rows = 0, depth = 0, columns = 0;
  int64_t transfers = 0, boxes = 0, transfer_bytes = 0;

  int64_t macs() const { return products * rows * depth * columns; }
};

}  // namespace lamina
