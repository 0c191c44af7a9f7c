#include "conv/int8/driver.hpp"

namespace lamina::conv::int8 {
namespace {

// Puts spatial values at the end of the axes.
Numbers spread(int64_t batch_value, const int64_t* spatial, int rank, int64_t absent) {
  Numbers numbers{batch_value, absent, absent, absent};
  for (int axis = 0; axis < rank; ++axis) numbers[axis_count - rank + axis] = spatial[axis];
  return numbers;
}

Numbers spread(const int64_t* of_view, int rank, int64_t absent) {
  return spread(of_view[0], of_view + 2, rank - 2, absent);
}

Numbers spread(int64_t batch_value, const Dims& spatial) {
  return spread(batch_value, spatial.begin(), spatial.size(), 1);
}

Image image_of(const lamina_view& view) {
  Image image{static_cast<uint8_t*>(view.data), spread(view.extent, view.rank, 1),
              spread(view.stride, view.rank, 0)};
  for (int64_t& stride : image.stride) stride *= size_of(DType{view.dtype});
  return image;
}

Bounds bounds_of(const lamina_grid& grid) {
  return {static_cast<uint32_t>(grid.zero_point) * 0x00010001U,
          static_cast<uint32_t>(grid.low) * 0x01010101U,
          static_cast<uint32_t>(grid.high) * 0x01010101U, grid.low > 0 || grid.high < 255};
}

}  // namespace

Geometry::Geometry(const Convolution& conv)
    : size(spread(1, conv.window.size)),
      stride(spread(1, conv.window.stride)),
      dilation(spread(1, conv.window.dilation)),
      output(spread(conv.x.dim(0), conv.window.output)) {}

void TargetList::ask(Scratch& scratch, int64_t pixels) {
  scratch.add<uint8_t*>(pixels);
  scratch.add<uint8_t*>(pixels);
  scratch.add<int16_t>(scratch.extent(1) + LAMINA_OVERREAD_BYTES);
}

TargetList::TargetList(const Work& work, const Tile& tile)
    : work_(work),
      outputs_(tile.scratch<uint8_t*>(0)),
      residuals_(tile.scratch<uint8_t*>(1)),
      void_(tile.scratch<uint8_t>(2)) {}

void TargetList::add(const Numbers& first, int64_t count) {
  list_pointers(outputs_ + size_, work_.y.at(first), work_.y.stride[width], count);
  if (work_.finish.has_residual) {
    list_pointers(residuals_ + size_, work_.residual.at(first), work_.residual.stride[width],
                  count);
  }
  size_ += count;
}

void TargetList::add_void(int64_t count) {
  for (; count > 0; --count, ++size_) outputs_[size_] = residuals_[size_] = void_;
}

Targets TargetList::close(int64_t first, int rows) {
  const int64_t count = size_ - first;
  add_void(round_up(count, rows) - count);
  return {&work_.finish, outputs_ + first, residuals_ + first, count};
}

Driver::Driver(const Candidate& candidate)
    : kernels_(candidate.kernels),
      geometry_(candidate.conv),
      conv_(candidate.conv),
      epilogue_(conv_.node) {
  const int64_t bytes = candidate.conv.input_channels() + LAMINA_OVERREAD_BYTES;
  auto* border = candidate.host.allocate<uint8_t>(bytes);
  std::fill_n(border, bytes, candidate.conv.x.zero_point());
  border_ = border;
}

void Driver::pack_weights(const Candidate& candidate, const Packing& packing) {
  panels_ = pack(candidate.conv, candidate.sums, kernels_, packing, candidate.host);
  const bool is_regular = panels_.back().group == 0 || packing.group_outputs % kernels_.width == 0;
  granule_ = is_regular ? kernels_.width : packing.group_outputs;
}

// A residual whose channels lie apart is left to run().
Finish Driver::finish_for(const Tile& tile) const {
  const lamina_view* residual = tile.abi().residual;
  Finish finish{.grid = bounds_of(epilogue_.grid),
                .sum_grid = bounds_of(epilogue_.sum_grid),
                .has_table = epilogue_.has_table,
                .has_residual = epilogue_.has_residual && !conv_.widens() &&
                                (residual->stride[1] == 1 || residual->extent[1] == 1),
                .widens = conv_.widens(),
                .wide_zero_point = epilogue_.grid.zero_point,
                .addend_zero_point = epilogue_.addend_zero_point,
                .residual_zero_point = epilogue_.residual_zero_point,
                .addend_multiplier = epilogue_.addend_multiplier,
                .residual_multiplier = epilogue_.residual_multiplier};
  if (finish.has_table) {
    kernels_.arrange_table(static_cast<const uint8_t*>(tile.abi().table->data), finish.table);
  }
  return finish;
}

bool Driver::run(const Tile& tile) const {
  const lamina_view &x = *tile.abi().inputs[0], &y = *tile.abi().outputs[0];
  const auto panel_from = [&](int64_t channel) {
    return std::partition_point(panels_.begin(), panels_.end(),
                                [&](const Panel& panel) { return panel.first < channel; });
  };
  const int64_t end = y.origin[1] + y.extent[1];
  const std::span<const Panel> panels(panel_from(y.origin[1]), panel_from(end));
  if (panels.empty() || panels.front().first != y.origin[1] ||
      panels.back().first + panels.back().channels != end) {
    return false;
  }
  Work work{.x = image_of(x),
            .y = image_of(y),
            .pad = spread(x.pad_before, x.rank, 0),
            .first_input = x.origin[1],
            .inputs = x.extent[1],
            .first_output = y.origin[1],
            .panels = panels,
            .finish = finish_for(tile)};
  if (work.finish.has_residual) work.residual = image_of(*tile.abi().residual);
  compute(work, tile);
  if (work.finish.widens) {
    apply_epilogue<int16_t>(conv_.node, tile);
  } else if (epilogue_.has_residual && !work.finish.has_residual) {
    for_each_element([this](uint8_t& q, uint8_t other) { q = epilogue_.add(q, other); },
                     View<uint8_t>(y), View<const uint8_t>(*tile.abi().residual));
  }
  return true;
}

}  // namespace lamina::conv::int8
