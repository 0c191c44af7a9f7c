#include "convert/conversion.hpp"

#include <algorithm>
#include <cmath>

#include "lamina/kernels/any_type.hpp"

namespace lamina::convert {
namespace {

struct Encoding {
  explicit Encoding(const lamina_view& view)
      : dtype(DType{view.dtype}), is_quantized(view.quantization.count > 0 && !is_float(dtype)) {
    if (!is_quantized) return;
    scale = View<std::byte>(view).scale();
    zero_point = View<std::byte>(view).zero_point();
  }

  Limits limits() const {
    switch (dtype) {
      case DType::u8: return Limits::of(Grid<uint8_t>(scale, zero_point));
      case DType::i8: return Limits::of(Grid<int8_t>(scale, zero_point));
      case DType::u16: return Limits::of(Grid<uint16_t>(scale, zero_point));
      case DType::i16: return Limits::of(Grid<int16_t>(scale, zero_point));
      default: return {};
    }
  }

  DType dtype;
  bool is_quantized;
  float scale = 1;
  int32_t zero_point = 0;
};

// Calls visit(Block, void* to, void* from) until the views are covered.
template <class Visit>
void for_each_block(const lamina_view& y, const lamina_view& x, Visit visit) {
  const LoopNest<2> nest({&y, &x});
  if (nest.extent.product() == 0) return;
  Dims outer = nest.extent;
  const auto take = [&](int axis) -> Loop {
    if (axis < 0) return {};
    return {std::exchange(outer[axis], 1), nest.strides[0][axis], nest.strides[1][axis]};
  };
  const int columns = outer.size() - 1;
  int rows = columns - 1;
  for (int axis = 0; axis < columns && nest.strides[1][columns] != 1; ++axis) {
    if (nest.strides[1][axis] == 1) rows = axis;
  }
  const Block block{take(rows == columns - 1 ? columns - 2 : columns - 1), take(rows),
                    take(columns)};
  for_each_index(outer, [&](const Dims& index) {
    visit(block, element_at(y, dot(index, nest.strides[0].begin())),
          element_at(x, dot(index, nest.strides[1].begin())));
  });
}

void copy_plane(const Tile& tile, Area area, const Plane& y, const Plane& x) {
  const Block block{
      {}, {area.rows, y.row_stride, x.row_stride}, {area.columns, y.stride, x.stride}};
  copy_block(tile, block, size_of(y.dtype), y.data, x.data);
}

// Applies the kernel and changes the layout at once, by passing pieces through a small buffer. A
// piece is mapped in the layout in which its longer side is dense, and is transposed before or
// after that.
[[gnu::noinline]] void map_transposed(const Tile& tile, const PlaneKernel& kernel, Area area,
                                      const Plane& y, const Plane& x) {
  constexpr int64_t capacity = 4096;
  alignas(64) std::byte buffer[capacity + LAMINA_OVERREAD_BYTES];
  const bool maps_first = area.rows >= area.columns;
  const DType staged = maps_first ? y.dtype : x.dtype;
  const int64_t across = std::min<int64_t>(std::min(area.rows, area.columns), 32);
  const int64_t along = capacity / size_of(staged) / across / 32 * 32;
  const Area most = maps_first ? Area{along, across} : Area{across, along};
  // A last piece too short for the vector loops is moved back, to overlap the one before it.
  const auto start = [](int64_t first, int64_t total) {
    return std::max<int64_t>(std::min(first, total - 16), 0);
  };
  for (int64_t row = 0; row < area.rows; row += most.rows) {
    for (int64_t column = 0; column < area.columns; column += most.columns) {
      const int64_t r = start(row, area.rows), c = start(column, area.columns);
      const Area piece{std::min(most.rows, area.rows - r),
                       std::min(most.columns, area.columns - c)};
      const Plane to = y.from(r, c), from = x.from(r, c);
      if (maps_first) {
        kernel({piece.columns, piece.rows}, {buffer, staged, piece.rows, 1},
               {from.data, from.dtype, from.stride, 1});
        copy_plane(tile, piece, to, {buffer, staged, 1, piece.rows});
      } else {
        const Plane dense{buffer, staged, piece.columns, 1};
        copy_plane(tile, piece, dense, from);
        kernel(piece, to, dense);
      }
    }
  }
}

// Rows of a few elements, such as the three channels of every other pixel, would each take a vector
// of their own. So pieces of the plane are packed, mapped as one long row, and unpacked.
constexpr int64_t longest_packed_row = 4, fewest_packed_rows = 32;
[[gnu::noinline]] void map_packed(const Tile& tile, const PlaneKernel& kernel, Area area,
                                  const Plane& y, const Plane& x) {
  constexpr int64_t capacity = 2048;
  alignas(64) std::byte values[capacity + LAMINA_OVERREAD_BYTES], results[capacity];
  const int64_t most_rows = capacity / std::max(size_of(x.dtype), size_of(y.dtype)) / area.columns;
  for (int64_t row = 0; row < area.rows; row += most_rows) {
    const Area piece{std::min(most_rows, area.rows - row), area.columns};
    const Plane from{values, x.dtype, area.columns, 1}, to{results, y.dtype, area.columns, 1};
    copy_plane(tile, piece, from, x.from(row, 0));
    kernel({1, piece.rows * piece.columns}, to, from);
    copy_plane(tile, piece, y.from(row, 0), to);
  }
}

// The same arithmetic as the vector kernel's, for the types that are too wide for its lanes.
void rescale_wide(const Encoding& to, const Encoding& from, float factor, const lamina_view& y,
                  const lamina_view& x) {
  const auto one = [&](double value) -> double {
    const auto centred = static_cast<float>(value - from.zero_point);
    const float steps = is_float(from.dtype) ? centred / factor : centred * factor;
    if (is_float(to.dtype)) return steps;
    return std::isnan(steps) ? -infinity : std::nearbyint(double{steps}) + to.zero_point;
  };
  map_wide<double>(one, y, x);
}

}  // namespace

void map_in_any_layout(const Tile& tile, const PlaneKernel& kernel, const lamina_view& y,
                       const lamina_view& x) {
  for_each_block(y, x, [&](const Block& block, void* y_data, void* x_data) {
    const Area area{block.rows.count, block.columns.count};
    for (int64_t i = 0; i < block.layers.count; ++i) {
      const auto layer = [&](void* data, lamina_dtype dtype, int64_t Loop::*side) {
        void* first = Plane{data, DType{dtype}, block.layers.*side, 0}.from(i, 0).data;
        return Plane{first, DType{dtype}, block.rows.*side, block.columns.*side};
      };
      const Plane to = layer(y_data, y.dtype, &Loop::to),
                  from = layer(x_data, x.dtype, &Loop::from);
      if (from.row_stride == 1 && from.stride != 1) {
        map_transposed(tile, kernel, area, to, from);
      } else if (area.columns <= longest_packed_row && area.rows >= fewest_packed_rows) {
        map_packed(tile, kernel, area, to, from);
      } else {
        kernel(area, to, from);
      }
    }
  });
}

void convert_values(const Tile& tile, const lamina_view& y, const lamina_view& x) {
  const Encoding to(y), from(x);
  if (to.dtype == from.dtype && to.scale == from.scale && to.zero_point == from.zero_point) {
    return for_each_block(y, x, [&](const Block& block, void* y_data, void* x_data) {
      copy_block(tile, block, size_of(to.dtype), y_data, x_data);
    });
  }
  const bool has_scale = to.is_quantized || from.is_quantized;
  const float factor = is_float(from.dtype) ? to.scale : lamina_multiplier(from.scale, 1, to.scale);
  if (fits_lanes(to.dtype) && fits_lanes(from.dtype) && (has_scale || to.dtype == DType::f32)) {
    const Rescaling how{static_cast<float>(from.zero_point), factor, to.limits()};
    const auto rescale = [&](Area area, Plane results, Plane values) {
      micro_kernels_for(tile).rescale(area, how, results, values);
    };
    map_in_any_layout(tile, std::ref(rescale), y, x);
  } else if (!may_compute_wide && !may_occur_here(DType::i32)) {
    refuse("it cannot convert ", from.dtype, " to ", to.dtype);
  } else if (has_scale) {
    rescale_wide(to, from, factor, y, x);
  } else if (is_float(to.dtype) || is_float(from.dtype)) {
    map_wide<double>([](double value) { return value; }, y, x);
  } else {
    map_wide<int64_t>([](int64_t value) { return value; }, y, x);
  }
}

}  // namespace lamina::convert
