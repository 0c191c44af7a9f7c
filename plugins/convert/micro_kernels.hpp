#pragma once

#include "lamina/kernels/planes.hpp"

namespace lamina::convert {

// One loop of a copy: its count, and its strides in the destination and the source, in elements.
struct Loop {
  int64_t count = 1, to = 0, from = 0;
};

// Three nested loops of a copy. The columns are the axis with the smallest stride in the
// destination. If a different axis is dense in the source, that axis is the rows.
struct Block {
  Loop layers, rows, columns;
};

void copy_block(const Tile& tile, const Block& block, int64_t element_bytes, void* to,
                const void* from);

// A float is divided by `factor`; an integer loses its zero point and is multiplied by it.
struct Rescaling {
  float zero_point = 0, factor = 1;
  Limits limits;
};

constexpr bool fits_lanes(DType dtype) {
  return dtype == DType::f32 || (size_of(dtype) <= 2 && dtype != DType::boolean);
}

struct MicroKernels {
  // Converts between two types for which fits_lanes() holds. They must not both be f32.
  void (*rescale)(Area area, const Rescaling& how, Plane y, Plane x);
  void (*look_up_bytes)(Area area, const uint8_t* table, Plane y, Plane x);
  // In these three, `tables` has the first entry of each element's table, in the type of `y`. The
  // first takes uint8. The others take int16, as lamina_interpolate_by() does.
  void (*look_up_each)(Area area, Plane y, Plane x, Plane tables);
  void (*interpolate)(Area area, Plane y, Plane x, Plane tables);
  void (*interpolate_short)(Area area, Plane y, Plane x, Plane tables);
  void (*affine)(Area area, Plane y, Plane x, Plane gains, Plane offsets);
  // The same between uint8 and int16 in any pairing. `how` gives real values, and `to_steps` those
  // of y.
  void (*quantized_affine)(const Rescaling& how, float to_steps, Area area, Plane y, Plane x,
                           Plane gains, Plane offsets);
};

const MicroKernels& micro_kernels_for(const Tile& tile);

}  // namespace lamina::convert
