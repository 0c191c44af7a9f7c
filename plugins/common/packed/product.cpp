#include <algorithm>

#include "common/packed/loops.hpp"

namespace lamina::packed {
namespace {

// Weights that stay in the first cache let rows stream through a few at a time. Others are fetched
// once per batch, which should then be as long as the second cache allows.
int64_t rows_per_batch(const Weights& weights, int64_t columns, int64_t rows) {
  constexpr int64_t first_cache = 16 << 10, second_cache = 256 << 10, block = 12;
  if (weights.panel_bytes * ceil_div(columns, weights.width) <= first_cache) return 2 * block;
  const int64_t row_bytes =
      4 * std::max<int64_t>(weights.steps / weights.layout.taps_per_segment, 1);
  const int64_t most = std::clamp<int64_t>(second_cache / row_bytes, 5 * block, Batch::most_rows);
  return round_up(ceil_div(rows, ceil_div(rows, most)), block);
}

}  // namespace

const Loops* find_loops(Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::avx512vnni) return &Loops::avx512vnni;
#endif
  return for_isa<Loops>(isa);
}

int64_t panel_width(const Loops& loops, Precision precision) {
  return precision == Precision::f32 ? loops.float_width : loops.integer_width;
}

void Rows::add_axis(int64_t count, int64_t left_stride, int64_t y_stride, int64_t residual_stride) {
  if (count == 1 && !extent.empty()) return;
  extent.push_back(count);
  left_strides.push_back(left_stride);
  y_strides.push_back(y_stride);
  residual_strides.push_back(residual_stride);
}

void multiply(const Weights& weights, int64_t first_column, int64_t columns, const Rows& rows,
              const Finish& finish, const uint8_t* table) {
  static constexpr int64_t one_segment = 0;
  const int64_t row_count = rows.extent.product();
  if (row_count == 0) return;
  Batch batch;  // Its arrays are too large to zero.
  batch.weights = &weights;
  batch.finish = &finish;
  batch.table = table;
  batch.segments = rows.segments ? rows.segments : &one_segment;
  batch.first_column = first_column;
  batch.columns = columns;
  int filled = 0;
  const auto run = [&] {
    batch.rows = filled;
    std::fill_n(batch.left + filled, Batch::spare_rows, batch.left[filled - 1]);
    const bool is_float = weights.layout.precision == Precision::f32;
    (is_float ? weights.loops->multiply_floats : weights.loops->multiply_integers)(batch);
    filled = 0;
  };

  const int64_t capacity = rows_per_batch(weights, columns, row_count);
  const int last = rows.extent.size() - 1;
  for_each_index(rows.extent.slice(0, last), [&](const Dims& index) {
    const std::byte* left = rows.left + dot(index, rows.left_strides.begin());
    std::byte* y = rows.first.y + dot(index, rows.y_strides.begin());
    const std::byte* residual = rows.first.residual + dot(index, rows.residual_strides.begin());
    for (int64_t i = 0; i < rows.extent[last]; ++i) {
      batch.left[filled] = left + i * rows.left_strides[last];
      batch.y[filled] = y + i * rows.y_strides[last];
      batch.residual[filled] = residual + i * rows.residual_strides[last];
      if (++filled == capacity) run();
    }
  });
  if (filled > 0) run();
}

void multiply_vector(const Loops& loops, const void* left, int64_t depth, const Source& source,
                     int64_t columns, const Place& place, const Finish& finish,
                     const uint8_t* table) {
  loops.multiply_vector(left, depth, source, columns, place, finish, table);
}

}  // namespace lamina::packed
