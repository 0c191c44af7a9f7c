#include "core/registry/tile_frame.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/library.hpp"

namespace lamina::core {

int64_t scratch_bytes(std::span<const lamina_tile_buffer> buffers) {
  int64_t end = 0;
  for (const lamina_tile_buffer& buffer : buffers)
    end = round_up(end, buffer.alignment) + buffer.bytes;
  return end;
}

void TileFrame::make_room(const Dataflow& flow, size_t scratch_count) {
  const size_t pointer_count = flow.input_count + flow.output_count + flow.kept_count;
  if (views_.size() < flow.operands.size()) views_.resize(flow.operands.size());
  if (pointers_.size() < pointer_count) pointers_.resize(pointer_count);
  if (scratch_.size() < scratch_count) {
    scratch_.resize(scratch_count);
    scratch_bytes_.resize(scratch_count);
  }
}

void TileFrame::begin(const Layer& layer, const Dataflow& flow, int pass, const Box& box) {
  make_room(flow);
  layer_ = &layer;
  flow_ = &flow;
  scratch_buffers_ = {};
  std::fill_n(pointers_.begin(), flow.input_count + flow.output_count + flow.kept_count, nullptr);
  engine_ = nullptr;
  last_ticket_ = -1;
  tile_ = {.size = sizeof tile_,
           .pass = pass,
           .rank = box.extent.size(),
           .isa = static_cast<lamina_isa>(layer.isa()),
           .first = true,
           .last = true,
           .input_count = flow.input_count,
           .output_count = flow.output_count,
           .kept_count = flow.kept_count,
           .inputs = pointers_.data(),
           .outputs = pointers_.data() + flow.input_count,
           .kept = pointers_.data() + flow.input_count + flow.output_count,
           .real_extent = &real_extent_,
           .dma = &dma_,
           .kernel_library = &kernels::library()};
  const Pass& space = flow.passes[pass];
  for (int axis = 0; axis < tile_.rank; ++axis) {
    tile_.box.begin[axis] = box.begin[axis];
    tile_.box.extent[axis] = box.extent[axis];
    if (space.is_parallel(axis)) continue;
    tile_.first = tile_.first && box.begin[axis] == 0;
    tile_.last = tile_.last && box.end(axis) == space.extent[axis];
  }
}

void TileFrame::bind(const Access& access, const Region& region, std::byte* data,
                     const Dims& strides) {
  const Operand& operand = flow_->operands[access.operand];
  if (operand.is_parameter()) {
    lamina_quantization& q = const_cast<lamina_view*>(pointers_[operand.index])->quantization;
    q.count = region.extent[0];
    if (operand.kind == Operand::Kind::scales) {
      q.scales = reinterpret_cast<const float*>(data);
    } else {
      q.zero_points = reinterpret_cast<const int32_t*>(data);
    }
    return;
  }
  lamina_view& view = views_[access.operand];
  view.size = sizeof view;
  view.dtype = static_cast<lamina_dtype>(operand.dtype);
  view.rank = operand.shape.size();
  view.data = data;
  view.quantization = operand.quantization;
  const auto copy = [](int64_t(&to)[max_rank], const Dims& from) {
    std::memcpy(to, from.begin(), sizeof to);
  };
  copy(view.extent, region.extent);
  copy(view.stride, strides);
  copy(view.origin, region.begin);
  copy(view.pad_before, region.pad_before);
  copy(view.pad_after, region.pad_after);
  switch (operand.kind) {
    case Operand::Kind::input: pointers_[operand.index] = &view; break;
    case Operand::Kind::output: pointers_[flow_->input_count + operand.index] = &view; break;
    case Operand::Kind::table: tile_.table = &view; break;
    case Operand::Kind::residual: tile_.residual = &view; break;
    default: pointers_[flow_->input_count + flow_->output_count + operand.index] = &view;
  }
}

void TileFrame::bind_in(const Access& access, const Box& box, std::byte* tensor,
                        const Dims& strides) {
  const Region region = layer_->region(*flow_, tile_.pass, access, box);
  const int64_t element_bytes = size_of(flow_->operands[access.operand].dtype);
  const bool is_empty =
      std::find(region.extent.begin(), region.extent.end(), 0) != region.extent.end();
  bind(access, region,
       is_empty ? tensor : tensor + dot(region.begin, strides.begin()) * element_bytes, strides);
}

void TileFrame::prefetch() const {
  const auto fetch = [](const void* first, size_t bytes) {
    constexpr size_t line = 64;
    for (size_t i = 0; i < bytes; i += line)
      __builtin_prefetch(static_cast<const char*>(first) + i);
  };
  fetch(layer_, sizeof *layer_);
  fetch(pointers_.data(), pointers_.size() * sizeof(void*));
  fetch(views_.data(), views_.size() * sizeof(lamina_view));
}

void TileFrame::set_scratch(std::span<const lamina_tile_buffer> buffers, std::byte* memory) {
  make_room(*flow_, buffers.size());
  scratch_buffers_ = buffers;
  int64_t offset = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    offset = round_up(offset, buffers[i].alignment);
    scratch_[i] = memory + offset;
    scratch_bytes_[i] = buffers[i].bytes;
    offset += buffers[i].bytes;
  }
  tile_.scratch_count = static_cast<int32_t>(buffers.size());
  tile_.scratch = scratch_.data();
  tile_.scratch_bytes = scratch_bytes_.data();
}

}  // namespace lamina::core
