#pragma once

#include "lamina/tile.hpp"

namespace lamina::camera {

// Gives the same columns of one row after another of a fetched plane, whose shape is [N, rows,
// columns, bytes]. Where the kernel can address the plane and its rows have no gaps, they are read
// in place. Otherwise they are fetched into two buffers, so that one is filled while the other is
// read, and a row that is still in either is not fetched again.
class PlaneReader {
 public:
  PlaneReader() = default;
  // `buffers` has room for two rows.
  PlaneReader(const Tile& tile, int input, int64_t image, int64_t first_column, int64_t columns,
              uint8_t* buffers)
      : tile_(&tile),
        input_(input),
        image_(image),
        first_column_(first_column),
        columns_(columns),
        buffers_(buffers) {
    const View<const uint8_t> plane = tile.input<uint8_t>(input);
    column_bytes_ = plane.extent(3);
    pitch_ = plane.stride(1);
    const bool has_gaps =
        plane.stride(2) != column_bytes_ || (column_bytes_ > 1 && plane.stride(3) != 1);
    if (plane.data() != nullptr && !has_gaps) in_place_ = &plane(image, 0, first_column);
  }

  // Announces the row that take() will be asked for next.
  void request(int64_t row) {
    if (rows_[0] == row || rows_[1] == row) return;
    const int other = 1 - taken_;
    rows_[other] = row;
    if (in_place_ != nullptr) {
      // Rows are skipped and may be short, so the CPU's own prefetcher comes too late.
      constexpr int64_t cache_line = 64;
      for (int64_t at = 0; at < columns_ * column_bytes_; at += cache_line)
        __builtin_prefetch(in_place_ + row * pitch_ + at);
      return;
    }
    ticket_ = tile_->fetch(input_, {image_, row, first_column_, 0}, {1, 1, columns_, column_bytes_},
                           buffer(other));
    is_pending_ = true;
  }

  // The bytes stay valid until the next call.
  const uint8_t* take(int64_t row) {
    if (is_pending_) tile_->wait(ticket_);
    is_pending_ = false;
    taken_ = rows_[0] == row ? 0 : 1;
    return in_place_ != nullptr ? in_place_ + row * pitch_ : buffer(taken_);
  }

 private:
  uint8_t* buffer(int index) const { return buffers_ + index * columns_ * column_bytes_; }

  const Tile* tile_ = nullptr;
  int input_ = 0;
  int64_t image_ = 0, first_column_ = 0, columns_ = 0, column_bytes_ = 0, pitch_ = 0;
  const uint8_t* in_place_ = nullptr;
  uint8_t* buffers_ = nullptr;
  int64_t rows_[2] = {-1, -1};  // What each buffer holds.
  int taken_ = 0;
  int64_t ticket_ = 0;
  bool is_pending_ = false;
};

}  // namespace lamina::camera
