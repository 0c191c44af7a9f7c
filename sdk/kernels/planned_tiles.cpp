// Packs constant weights for tiles that a stored plan has fixed.
//
// Such tiles may begin in the middle of a panel, and may be slices of the reduction. So the weights
// are cut as the tiles cut them, and each part is packed as a convolution of its own. A tile that
// is no such part is left to the driver that packs in each call.
#include "kernels/driver.hpp"
#include "lamina/kernels/any_view.hpp"

namespace lamina::kernels {
namespace {

// Tells whether a tile's output channels are whole groups, or lie within one group.
bool can_stand_alone(const Problem& tile) {
  const int64_t group = tile.group_outputs;
  return tile.rest_of_group(0) == tile.y.channels ||
         (tile.first_output % group == 0 && tile.y.channels % group == 0);
}

// Returns the tile as a problem that has no other channels.
Problem standing_alone(Problem tile) {
  const bool has_one_group = tile.rest_of_group(0) == tile.y.channels;
  if (tile.x.data != nullptr) tile.x.data += tile.input_of(0) * tile.x.channel_stride;
  tile.x.channels = tile.w.inputs * (has_one_group ? 1 : tile.y.channels / tile.group_outputs);
  if (has_one_group) tile.group_outputs = 0;
  tile.first_input = tile.first_output = 0;
  return tile;
}

class PlannedTilesDriver final : public Driver {
 public:
  PlannedTilesDriver(const Problem& whole, const Extents& tile)
      : tile_(tile),
        first_output_(whole.first_output),
        first_input_(whole.w.first_input),
        columns_(ceil_div(whole.y.channels, tile.channels)),
        slices_(ceil_div(whole.w.inputs, tile.inputs)) {}

  // Returns false if the parts are too small to be worth their padding and their drivers.
  bool pack(const lamina_convolution& whole, const MicroKernels& kernels, HostMemory& host) {
    constexpr int64_t few_parts = 64, fewest_weights = 256;
    const int64_t count = columns_ * slices_;
    const int64_t weights = AnyView(whole.weights).extents().product();
    if (count > std::max(few_parts, weights / fewest_weights)) return false;
    parts_ = host.take<Part>(count);
    for (int64_t i = 0; i < count && !host.is_exhausted(); ++i) {
      parts_[i] =
          pack_part(whole, i / slices_ * tile_.channels, i % slices_ * tile_.inputs, kernels, host);
    }
    return !host.is_exhausted();
  }

  int64_t scratch_bytes(const Extents& extents) const override {
    int64_t bytes = 0;
    for (const Part& part : std::span(parts_, static_cast<size_t>(columns_ * slices_))) {
      if (part.driver == nullptr) continue;
      bytes =
          std::max(bytes, part.driver->scratch_bytes({extents.pixels, part.channels, part.inputs}));
    }
    return bytes;
  }

  bool run(const Problem& problem, Arena scratch) const override {
    const int64_t output = problem.first_output - first_output_, column = output / tile_.channels;
    const int64_t input = problem.w.first_input - first_input_, slice = input / tile_.inputs;
    if (output != column * tile_.channels || column < 0 || column >= columns_ ||
        input != slice * tile_.inputs || slice < 0 || slice >= slices_) {
      return false;
    }
    const Part& part = parts_[column * slices_ + slice];
    return part.driver != nullptr && part.channels == problem.y.channels &&
           part.inputs == problem.w.inputs && part.y == problem.y.dtype &&
           part.has_bias == (problem.bias != nullptr) &&
           part.driver->run(standing_alone(problem), scratch);
  }

 private:
  struct Part {
    const Driver* driver;
    int64_t channels, inputs;
    DType y;
    bool has_bias;
  };

  Part pack_part(lamina_convolution call, int64_t first_output, int64_t first_input,
                 const MicroKernels& kernels, HostMemory& host) const {
    AnyView weights(call.weights), bias(call.bias), y(call.y);
    const int64_t channels = std::min(tile_.channels, y.extent[1] - first_output);
    const int64_t inputs = std::min(tile_.inputs, weights.extent[1] - first_input);
    const bool is_last = first_input + inputs == weights.extent[1];
    call.weights = &weights.narrow(0, first_output, channels).narrow(1, first_input, inputs);
    call.y = &y.narrow(1, first_output, channels);
    call.bias = bias && is_last ? &bias.narrow(0, first_output, channels) : nullptr;
    if (!is_last) {
      const bool is_wide = call.x->dtype == LAMINA_I16 || y.dtype == LAMINA_I64;
      y.dtype = call.x->dtype == LAMINA_F32 ? LAMINA_F32 : is_wide ? LAMINA_I64 : LAMINA_I32;
      call.alpha = 1;
      call.epilogue = nullptr;
    }
    Problem part(call);
    if (!can_stand_alone(part)) return {};
    part.y.extent = tile_.pixels;
    return {pack_constant_weights(standing_alone(part), kernels, host), channels, inputs,
            part.y.dtype, call.bias != nullptr};
  }

  Extents tile_;
  int64_t first_output_, first_input_;  // The origin of the whole weights.
  int64_t columns_, slices_;
  Part* parts_ = nullptr;
};

// Reads the plan's tile as the axes of y, followed by the input channels if they are cut.
Extents extents_of(const lamina_shape& tile, const lamina_view& y, const Problem& whole) {
  Extents extents = Extents::of(whole);
  if (tile.rank < y.rank) return extents;
  const auto limit = [](int64_t& extent, int64_t planned) {
    extent = std::clamp<int64_t>(planned, 1, extent);
  };
  const PerAxis pixels = per_axis(tile.dims, y.rank, 1);
  for (int axis = batch; axis < axis_count; ++axis) limit(extents.pixels[axis], pixels[axis]);
  limit(extents.channels, tile.dims[1]);
  if (tile.rank > y.rank && whole.group_outputs == 0) limit(extents.inputs, tile.dims[y.rank]);
  return extents;
}

}  // namespace

const Driver* pack_for_planned_tiles(const lamina_convolution& whole, const lamina_shape& tile,
                                     const MicroKernels& kernels, HostMemory& host) {
  const Problem problem(whole);
  PlannedTilesDriver driver(problem, extents_of(tile, *whole.y, problem));
  return driver.pack(whole, kernels, host) ? host.make(driver) : nullptr;
}

}  // namespace lamina::kernels
