// What one tile touches, needs and costs.
#include "core/registry/hook_call.hpp"

namespace lamina::core {
namespace {

struct TileAnswers {
  std::vector<lamina_tile_buffer> tile;
  std::vector<lamina_kept_buffer> kept;

  lamina_scratch_sink sink() {
    return {sizeof(lamina_scratch_sink), this, collect<&TileAnswers::tile, TileAnswers>,
            collect<&TileAnswers::kept, TileAnswers>};
  }
};

// A plugin's range callback knows only the operands that the plugin declared. So a query about the
// residual becomes one about output 0, and a query about scales or zero points one about their
// input.
lamina_range_query query_for(const Dataflow& flow, const Operand& operand, int axis) {
  lamina_range_query query{sizeof query, 0, static_cast<int32_t>(operand.kind), operand.index,
                           axis};
  if (operand.kind == Operand::Kind::residual) query.operand = LAMINA_OPERAND_OUTPUT;
  if (operand.is_parameter()) {
    query.operand = LAMINA_OPERAND_INPUT;
    for (const Operand& owner : flow.operands) {
      if (owner.kind == Operand::Kind::input && owner.index == operand.index) {
        query.operand_axis = owner.quantization.axis;
      }
    }
  }
  return query;
}

}  // namespace

lamina_range Layer::reach(const Dataflow& flow, int pass, const Access& access, int operand_axis,
                          lamina_range tile) const {
  const lamina_axis_map& map = access.axes[operand_axis];
  const Operand& operand = flow.operands[access.operand];
  if (map.kind == LAMINA_MAP_WHOLE) return {0, operand.shape[operand_axis]};
  if (tile.end <= tile.begin) return {0, 0};
  if (map.kind == LAMINA_MAP_SAME) return tile;
  if (map.kind == LAMINA_MAP_WINDOW) {
    const int64_t first = map.repeat == 1 ? tile.begin : tile.begin / map.repeat;
    const int64_t last = map.repeat == 1 ? tile.end - 1 : (tile.end - 1) / map.repeat;
    return {first * map.stride - map.pad,
            last * map.stride - map.pad + (map.size - 1) * map.dilation + 1};
  }
  lamina_range_query query = query_for(flow, operand, operand_axis);
  query.pass = pass;
  query.tile = tile;
  const lamina_range range = type_->dataflow.range(state_.get(), &query);
  if (range.end < range.begin) {
    blame("dataflow",
          fmt::format("its range ends at {}, before it begins at {}", range.end, range.begin));
  }
  return range;
}

Region Layer::region(const Dataflow& flow, int pass, const Access& access, const Box& tile) const {
  const Dims& shape = flow.operands[access.operand].shape;
  Region region{{shape, shape}, shape, shape};
  for (int axis = 0; axis < shape.size(); ++axis) {
    const lamina_axis_map& map = access.axes[axis];
    const lamina_range wanted =
        map.kind == LAMINA_MAP_WHOLE
            ? lamina_range{0, shape[axis]}
            : reach(flow, pass, access, axis, {tile.begin[map.axis], tile.end(map.axis)});
    const int64_t begin = std::clamp<int64_t>(wanted.begin, 0, shape[axis]);
    const int64_t end = std::clamp<int64_t>(wanted.end, 0, shape[axis]);
    region.begin[axis] = begin;
    region.extent[axis] = end - begin;
    // The pads are measured from the clipped region, so that begin - pad_before is where the
    // unclipped range begins. If that range lies wholly in the padding, one of the pads is
    // negative.
    region.pad_before[axis] = begin - wanted.begin;
    region.pad_after[axis] = wanted.end - end;
  }
  return region;
}

std::vector<lamina_tile_buffer> Layer::scratch(int pass, const Dims& extent) const {
  if (type_->scratch.per_tile == nullptr) return {};
  TileAnswers answers;
  call("scratch", [&](lamina_error* error) {
    const lamina_scratch_sink sink = answers.sink();
    const lamina_status status =
        type_->scratch.per_tile(state_.get(), pass, &extent.abi(), &sink, error);
    for (lamina_tile_buffer& buffer : answers.tile) {
      if (buffer.alignment == 0) buffer.alignment = alignment;
      check(buffer.bytes >= 0 && buffer.bytes < int64_t{1} << 56, "it asked for {} bytes",
            buffer.bytes);
      check(buffer.alignment > 0 && alignment % buffer.alignment == 0,
            "it asked for an alignment of {}, not a power of two up to {}", buffer.alignment,
            alignment);
    }
    return status;
  });
  return answers.tile;
}

std::vector<lamina_kept_buffer> Layer::kept_buffers() const {
  if (type_->scratch.kept == nullptr) return {};
  TileAnswers answers;
  call("scratch", [&](lamina_error* error) {
    const lamina_scratch_sink sink = answers.sink();
    const lamina_status status = type_->scratch.kept(state_.get(), &sink, error);
    check(answers.kept.size() <= LAMINA_MAX_KEPT_BUFFERS,
          "it keeps {} buffers, but the limit is {}", answers.kept.size(), LAMINA_MAX_KEPT_BUFFERS);
    for (const lamina_kept_buffer& kept : answers.kept)
      checked_shape(kept.shape, DType{kept.dtype});
    return status;
  });
  return answers.kept;
}

lamina_cost Layer::cost(const Dataflow& flow, int pass, const Dims& extent) const {
  lamina_cost cost{sizeof cost};
  if (type_->cost.cost == nullptr) {
    for (const Access& access : flow.passes[pass].accesses) {
      if (access.is_moved_by_kernel()) continue;
      const int64_t elements = region(flow, pass, access, Box::whole(extent)).extent.product();
      cost.operations = std::max(cost.operations, elements);
    }
    return cost;
  }
  call("cost", [&](lamina_error* error) {
    const lamina_status status = type_->cost.cost(state_.get(), pass, &extent.abi(), &cost, error);
    check(std::min({cost.operations, cost.products, cost.rows, cost.depth, cost.columns,
                    cost.transfers, cost.boxes, cost.transfer_bytes}) >= 0,
          "it gave a negative count");
    return status;
  });
  return cost;
}

}  // namespace lamina::core
