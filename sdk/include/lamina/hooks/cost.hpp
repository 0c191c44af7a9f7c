#pragma once

#include <cstdint>

namespace lamina {

// Cost cost(int pass, const Dims& extents) const. See lamina_cost.
struct Cost {
  int64_t operations = 0;
  int64_t products = 0, rows = 0, depth = 0, columns = 0;

  int64_t macs() const { return products * rows * depth * columns; }
};

}  // namespace lamina
