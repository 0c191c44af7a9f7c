#include "runner.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace lamina::testing {
namespace {

Memory allocate(int64_t bytes, int fill) {
  void* memory = ::operator new (static_cast<size_t>(bytes), std::align_val_t{64});
  return Memory(static_cast<std::byte*>(std::memset(memory, fill, static_cast<size_t>(bytes))));
}

struct Views {
  AnyView x, weights, bias, y, carried, table, residual;
};

Views views_of(const Trial& trial, const Buffer& y) {
  return {trial.x.view(),     trial.weights.view(), trial.bias.view(), y.view(), {},
          trial.table.view(), trial.residual.view()};
}

void cut_channels(const Trial& trial, Views& tile, int64_t first, int64_t count) {
  const int64_t outputs = trial.y.shape[1] / trial.groups, inputs = trial.weights.shape[1];
  tile.x.narrow(1, first / outputs * inputs,
                ((first + count - 1) / outputs - first / outputs + 1) * inputs);
  tile.weights.narrow(0, first, count);
  if (tile.bias) tile.bias.narrow(0, first, count);
  if (tile.table.rank == 2) tile.table.narrow(0, first, count);
}

Views tile_of(const Trial& trial, const Buffer& y, const Dims& index, const Dims& extent) {
  Views tile = views_of(trial, y);
  for (int axis = 0; axis < extent.size(); ++axis) {
    const int64_t first = index[axis] * extent[axis],
                  count = std::min(extent[axis], y.shape[axis] - first);
    tile.y.narrow(axis, first, count);
    if (tile.residual) tile.residual.narrow(axis, first, count);
    if (axis == 0) tile.x.narrow(0, first, count);
    if (axis == 1) cut_channels(trial, tile, first, count);
    if (axis < 2) continue;
    const int i = axis - 2;
    const int64_t begin = first * trial.stride[i] - trial.pad[i];
    const int64_t end = begin + (count - 1) * trial.stride[i] +
                        (tile.weights.extent[axis] - 1) * trial.dilation[i] + 1;
    const int64_t inside = std::clamp<int64_t>(begin, 0, trial.x.shape[axis]);
    tile.x.narrow(axis, inside, std::clamp(end, inside, trial.x.shape[axis]) - inside);
    tile.x.pad_before[axis] = inside - begin;
  }
  return tile;
}

void cut_slice(const Trial& trial, Views& tile, int64_t first, int64_t count, bool is_last,
               void* sums) {
  const DType x = trial.x.dtype;
  const bool is_wide = x == DType::i16 || trial.y.dtype == DType::i64;
  const AnyView carried = tile.y.stored_in(sums, x == DType::f32 ? x
                                                 : is_wide       ? DType::i64
                                                                 : DType::i32);
  tile.x.narrow(1, first, count);
  tile.weights.narrow(1, first, count);
  if (first > 0) tile.carried = carried;
  if (!is_last)
    tile = {.x = tile.x, .weights = tile.weights, .y = carried, .carried = tile.carried};
}

lamina_convolution described(const Trial& trial, const Views& views, bool finishes) {
  lamina_convolution call{.size = sizeof call,
                          .x = &views.x,
                          .weights = &views.weights,
                          .bias = views.bias.or_null(),
                          .y = &views.y,
                          .carried = views.carried.or_null(),
                          .group_outputs = trial.groups == 1 ? 0 : trial.y.shape[1] / trial.groups,
                          .alpha = finishes ? trial.alpha : 1,
                          .exact = trial.exact,
                          .epilogue = finishes ? &trial.epilogue : nullptr,
                          .table = views.table.or_null(),
                          .residual = views.residual.or_null()};
  std::ranges::copy(trial.stride, call.stride);
  std::ranges::copy(trial.dilation, call.dilation);
  return call;
}

std::string difference(Buffer actual, const Buffer& expected, double tolerance) {
  if (actual.bytes == expected.bytes) return "";
  std::string fault;
  for_each_index(expected.shape, [&](const Dims& index) {
    if (fault.empty() && !(std::abs(actual.get(index) - expected.get(index)) <= tolerance)) {
      fault = text("at ", index, " it is ", actual.get(index), ", not ", expected.get(index));
    }
    actual.set(index, expected.get(index));
  });
  return fault.empty() && actual.bytes != expected.bytes ? "it wrote outside y" : fault;
}

Cuts random_cuts(const Trial& trial, int64_t channel_granule, Dice& dice) {
  Cuts cuts{trial.y.shape, trial.weights.shape[1]};
  for (int axis = 0; axis < cuts.tile.size(); ++axis) {
    int64_t& extent = cuts.tile[axis];
    if (dice.one_in(2)) continue;
    extent = std::min(extent, round_up(dice.between(1, extent), axis == 1 ? channel_granule : 1));
  }
  if (trial.groups == 1 && dice.one_in(3))
    cuts.slice = dice.between(ceil_div(cuts.slice, 3), cuts.slice);
  return cuts;
}

}  // namespace

Runner::Runner(const Trial& trial, const lamina_kernel_library& library, Isa isa,
               int64_t cache_bytes, const Cuts* planned)
    : trial_(trial), library_(library), isa_(isa) {
  const auto take = [](void* context, int64_t bytes) -> void* {
    return static_cast<std::vector<Memory>*>(context)->emplace_back(allocate(bytes, 0)).get();
  };
  lamina_host host{sizeof host, static_cast<lamina_isa>(isa), cache_bytes, &memory_, take};
  Dims planned_tile;
  if (planned != nullptr) {
    planned_tile = planned->tile;
    planned_tile.push_back(planned->slice);
    host.planned_tile = &planned_tile.abi();
  }
  Views whole = views_of(trial, trial.y);
  whole.x.data = whole.y.data = nullptr;
  if (!trial.has_constant_weights) whole.weights.data = nullptr;
  const lamina_convolution call = described(trial, whole, true);
  lamina_error error{};
  if (library.prepare(&call, &host, &prepared_, &error) != LAMINA_OK) {
    fault_ = error.text;
  } else if (!trial.exact && (prepared_ == nullptr) != (isa == Isa::scalar)) {
    fault_ = prepared_ ? "it packed for the portable kernel" : "it found no tuned kernel";
  }
}

std::string Runner::fault_with(const Cuts& cuts, const Buffer& expected) const {
  Buffer y = trial_.y;
  Dims tiles = y.shape;
  for (int axis = 0; axis < tiles.size(); ++axis)
    tiles[axis] = ceil_div(y.shape[axis], cuts.tile[axis]);
  const int64_t inputs = trial_.weights.shape[1], slice = cuts.slice;
  const int64_t bytes = library_.scratch_bytes(prepared_, &cuts.tile.abi(), slice);
  const Memory scratch = allocate(bytes, 0xFF),
               sums = allocate(8 * cuts.tile.product() + LAMINA_OVERREAD_BYTES, 0xFF);
  std::string fault = fault_;
  for_each_index(tiles, [&](const Dims& index) {
    for (int64_t first = 0; first < inputs && fault.empty(); first += slice) {
      Views tile = tile_of(trial_, y, index, cuts.tile);
      const bool is_last = first + slice >= inputs;
      if (slice < inputs)
        cut_slice(trial_, tile, first, std::min(slice, inputs - first), is_last, sums.get());
      const lamina_convolution call = described(trial_, tile, is_last);
      lamina_error error{};
      std::memset(scratch.get(), 0xFF, static_cast<size_t>(std::min<int64_t>(bytes, 1 << 14)));
      const lamina_status status = library_.run(&call, prepared_, static_cast<lamina_isa>(isa_),
                                                scratch.get(), bytes, &error);
      // The portable kernel is right too, but it leaves the scratch alone.
      const auto is_used = [](std::byte value) { return value != std::byte{0xFF}; };
      const bool is_one_row =
          trial_.x.dtype == DType::f32 && tile.y.extents().product() == tile.y.extent[1];
      if (status != LAMINA_OK) {
        fault = error.text;
      } else if (prepared_ && !is_one_row && !trial_.exact &&
                 std::none_of(scratch.get(), scratch.get() + bytes, is_used)) {
        fault = "the portable kernel ran";
      }
    }
  });
  if (fault.empty()) fault = difference(std::move(y), expected, trial_.tolerance);
  if (fault.empty()) return "";
  return text(trial_.x.dtype, trial_.x.shape, " by ", trial_.weights.dtype, trial_.weights.shape,
              " to ", trial_.y.dtype, trial_.y.shape, ", stride ", trial_.stride, ", dilation ",
              trial_.dilation, ", in tiles of ", cuts.tile, " and slices of ", slice, ": ", fault);
}

std::string fault_in(const Trial& trial, const Buffer& expected,
                     const lamina_kernel_library& library, Isa isa, Dice& dice) {
  const int64_t cache_bytes = dice.one_of({1 << 12, 1 << 19});
  const Runner runner(trial, library, isa, cache_bytes);
  std::string fault =
      runner.fault_with(random_cuts(trial, runner.channel_granule(), dice), expected);
  if (!fault.empty() || isa == Isa::scalar) return fault;
  if (dice.one_in(3)) {
    const Cuts planned = random_cuts(trial, 1, dice);
    // Now and then the tiles are not those that were announced, as in a layer with its own axes.
    fault = Runner(trial, library, isa, cache_bytes, &planned)
                .fault_with(dice.one_in(5) ? random_cuts(trial, 1, dice) : planned, expected);
    if (!fault.empty()) return "planned: " + fault;
  }
  return runner.fault_with({trial.y.shape, trial.weights.shape[1]}, expected);
}

}  // namespace lamina::testing
