// Every hook of a convolution, on the kernel library. The built-in Conv is this class and a name.
//
// A layer that is much like Conv derives from it, adds its `id`, and replaces the hooks in which it
// differs by declaring them again. Its node has ONNX's attributes for Conv, and as its first three
// inputs the image, the weights and an optional bias. Further inputs are the derived layer's own.
//
// The iteration space is the output's shape. If there is only one group, the input channels follow
// as a reduction, so that a layer of any size fits a small scratchpad.
#pragma once

#include "lamina/abi/arithmetic.h"
#include "lamina/hooks/cost.hpp"
#include "lamina/hooks/shape.hpp"
#include "lamina/hooks/traits.hpp"
#include "lamina/kernels/convolution.hpp"
#include "lamina/kernels/filter_checks.hpp"
#include "lamina/sliding_window.hpp"

namespace lamina {

class ConvLayer {
 public:
  explicit ConvLayer(const Node& node)
      : node_(node),
        x_(node.input(0)),
        weights_(node.input(1)),
        window_(window_of(node)),
        groups_(checked_groups(node)),
        convolution_({window_.stride, window_.dilation, groups_ == 1 ? 0 : group_outputs()}) {
    check_filters(node, 0, 2, weights_.dim(0));
  }
  virtual ~ConvLayer() = default;

  void shape(Shapes& outputs) const { outputs.set(0, x_.dtype(), output_shape()); }

  void quantization(Roles& roles) const {
    if (add_roles(roles)) roles.linear(1).calibrated(0, true);
  }

  void dataflow(Dataflow& flow) const { add_pass(flow); }

  void traits(Traits& traits) const {
    const Dims order = channels_last(x_.rank());
    traits.input_layout(0, Strides::needed, order).output_layout(0, Strides::needed, order);
    traits.accepts_epilogues(LAMINA_EPILOGUE_CLAMP | LAMINA_EPILOGUE_TABLE |
                             LAMINA_EPILOGUE_RESIDUAL | LAMINA_EPILOGUE_WIDE_RESIDUAL);
  }

  Cost cost(int /*pass*/, const Dims& extents) const {
    const int64_t pixels = extents[0] * extents.slice(2, x_.rank()).product();
    const int64_t columns = std::min(extents[1], group_outputs()), inputs = inputs_in(extents);
    // Only the last slice of a reduction finishes the outputs, so the slices share that work.
    const int64_t slices = inputs == 0 ? 1 : ceil_div(group_inputs(), inputs);
    return {.operations = pixels * extents[1] / std::max<int64_t>(slices, 1),
            .products = columns == 0 ? 0 : ceil_div(extents[1], columns),
            .rows = pixels,
            .depth = inputs * window_.size.product(),
            .columns = columns};
  }

  void prepare(Host& host) {
    convolution_.prepare(host, Operands::of(node_));
    host.takes_slices();
  }

  void scratch(Scratch& scratch) const {
    const Dims& extents = scratch.extents();
    convolution_.scratch(scratch, extents.slice(0, x_.rank()), inputs_in(extents));
  }

  // This is virtual so that a layer which replaces it does so in every precision.
  virtual void run(const Tile& tile) const {
    convolution_.run(tile, Operands::of(node_, tile).carry_sums(tile, sum_type()));
  }
  void run_int8(const Tile& tile) const { run(tile); }
  void run_int16(const Tile& tile) const { run(tile); }

 protected:
  int64_t group_inputs() const { return weights_.dim(1); }
  int64_t group_outputs() const { return weights_.dim(0) / groups_; }
  DType sum_type() const { return sum_dtype(node_.precision()); }

  // Writes the factor that takes a raw sum to steps of the output, for each channel of the tile.
  void find_multipliers(const Tile& tile, float* multipliers) const {
    for (int64_t c = 0; c < tile.extent(1); ++c) {
      multipliers[c] = node_.is_quantized()
                           ? lamina_multiplier(x_.scale(), weights_.scale(tile.begin(1) + c),
                                               node_.output().scale())
                           : 1;
    }
  }

  Dims output_shape() const {
    Dims shape{x_.dim(0), weights_.dim(0)};
    for (const int64_t extent : window_.output) shape.push_back(extent);
    return shape;
  }

  // Returns the extents of the input that a tile of those extents reads at most.
  Dims input_extents(const Dims& extents) const {
    const int64_t groups = ceil_div(extents[1] - 1, std::max<int64_t>(group_outputs(), 1)) + 1;
    Dims input{extents[0], std::min(groups, groups_) * inputs_in(extents)};
    for (int axis = 0; axis < window_.rank(); ++axis) {
      const int64_t span = (extents[axis + 2] - 1) * window_.stride[axis] + window_.reach(axis);
      input.push_back(std::min(span, x_.dim(axis + 2)));
    }
    return input;
  }

  // A band is some rows of a tile. A layer whose buffers grow with the tile should work band by
  // band: its buffers then stay in the cache, and Lamina need not cut the layer into small tiles.
  // This returns extents that hold any band of such a tile, for the scratch hook.
  Dims band_extents(Dims extents) const {
    if (!convolution_.is_prepared()) return extents;
    // 512 pixels fill the library's largest blocks. More share a call's cost, so long as their sums
    // take only a quarter of the cache.
    constexpr int64_t fewest_pixels = 512, fewest_rows = 4;
    const int64_t values = convolution_.cache_bytes() / 4 / size_of(sum_type());
    const int64_t channels = std::max<int64_t>({x_.dim(1), weights_.dim(0), 1});
    const int64_t pixels = std::max(fewest_pixels, values / channels);
    const int64_t row_pixels = std::max<int64_t>(window_.output.slice(1).product(), 1);
    const int64_t granule = convolution_.row_granule();
    const int64_t rows = std::max(pixels / row_pixels, fewest_rows);
    extents[2] = std::min(extents[2], std::max<int64_t>(rows / granule, 1) * granule);
    // If narrower tiles needed less scratch, Lamina would cut the rows until the bands were tiny.
    for (int axis = 3; axis < x_.rank(); ++axis) extents[axis] = window_.output[axis - 2];
    return extents;
  }

  // The derived layer's own inputs whose rows follow those of the image, and those of the output.
  struct OwnInputs {
    Dims like_x{}, like_y{};
  };
  // Calls visit(const Tile&) for each band of the tile.
  template <class Visit>
  void for_each_band(const Tile& tile, const OwnInputs& own, Visit&& visit) const {
    const lamina_tile& all = tile.abi();
    const int64_t rows = band_extents(tile.extents())[2];
    if (rows == tile.extent(2)) return visit(tile);
    constexpr int most_inputs = 8;
    require(all.input_count <= most_inputs, "a layer with bands has at most 8 inputs");
    AnyView views[most_inputs], y, residual;
    for (int64_t first = 0; first < tile.extent(2); first += rows) {
      const int64_t count = std::min(rows, tile.extent(2) - first);
      lamina_tile band = all;
      band.box.begin[2] += first;
      band.box.extent[2] = count;

      const lamina_view *inputs[most_inputs], *output = nullptr;
      std::copy_n(all.inputs, all.input_count, inputs);
      inputs[0] = &(views[0] = rows_read(inputs[0], first, count));
      for (const int64_t i : own.like_x)
        inputs[i] = &(views[i] = rows_read(inputs[i], first, count));
      for (const int64_t i : own.like_y)
        inputs[i] = &(views[i] = inputs[i]).narrow(2, first, count);
      if (tile.has_output(0)) output = &(y = all.outputs[0]).narrow(2, first, count);
      if (all.residual != nullptr)
        band.residual = &(residual = all.residual).narrow(2, first, count);
      band.inputs = inputs;
      band.outputs = &output;
      band.output_count = 1;
      if (all.accumulators != nullptr) {
        const int64_t row_points = tile.extents().slice(0, x_.rank()).product() / tile.extent(2);
        band.accumulators =
            tile.accumulators<std::byte>() + first * row_points * size_of(sum_type());
      }
      visit(Tile(band));
    }
  }

  // Gives the image, the weights and the bias their roles. If the weights or the bias are not
  // constant, it keeps the node in f32 and returns false.
  bool add_roles(Roles& roles) const {
    roles.activation(0, 1);
    if (!weights_.is_constant() || (node_.has_input(2) && !node_.input(2).is_constant())) {
      roles.stay_f32();
      return false;
    }
    roles.weight(1, {.channel_axis = 0,
                     .input_channel_axis = 1,
                     .groups = groups_,
                     .wide_bits = wide_bits(),
                     .bundle_mask = gains_by_bundles() ? fast_bundle_mask : 0});
    roles.bias(2);
    return true;
  }

  // Returns the maps of an operand that is read through the same windows as the image.
  AxisMaps window_maps(const AxisMap& channels) const {
    AxisMaps maps{same(0), channels};
    for (int axis = 0; axis < window_.rank(); ++axis)
      maps.push_back(window(axis + 2, window_.along(axis)));
    return maps;
  }

  // Adds the pass, with its accesses to the first three inputs and to the output.
  Pass& add_pass(Dataflow& flow) const {
    const int rank = x_.rank();
    Dims space = output_shape();
    AxisMap channels = same(rank);
    AxisMaps filters(static_cast<size_t>(rank), whole());
    filters[0] = same(1);
    if (reduces()) {
      space.push_back(group_inputs());
      filters[1] = same(rank);
    } else {
      const int64_t inputs = std::max<int64_t>(group_inputs(), 1);
      channels = window(
          1, {.size = inputs, .stride = inputs, .repeat = std::max<int64_t>(group_outputs(), 1)});
    }
    Pass& pass =
        flow.pass(space).reads(0, window_maps(channels)).reads(1, filters).reads(2, {same(1)});
    pass.writes(0, same_axes(rank));
    pass.granule(1, convolution_.channel_granule()).granule(2, convolution_.row_granule());
    return reduces() ? carry_sums(pass.reduction(rank), node_.precision()) : pass;
  }

  Node node_;
  Tensor x_, weights_;
  SlidingWindow window_;
  int64_t groups_;
  Convolution convolution_;

 private:
  static SlidingWindow window_of(const Node& node) {
    const Dims kernel = checked_kernel_shape(node);
    return {node, node.input(0).shape().slice(2), kernel};
  }

  static int64_t checked_groups(const Node& node) {
    const Tensor x = node.input(0), w = node.input(1);
    const auto groups = node.attribute("group", int64_t{1});
    require(groups > 0 && x.dim(1) % groups == 0 && w.dim(0) % groups == 0, "group is ", groups,
            ", which must divide both the ", x.dim(1), " input channels and the ", w.dim(0),
            " output channels");
    require(w.dim(1) == x.dim(1) / groups, "the weights ", w.shape(), " take ", w.dim(1),
            " channels per group, but the input ", x.shape(), " has ", x.dim(1) / groups);
    return groups;
  }

  // Returns the part of a view that `count` rows of the tile read, from its row `first` on.
  AnyView rows_read(AnyView view, int64_t first, int64_t count) const {
    const int64_t span = (count - 1) * window_.stride[0] + window_.reach(0);
    const int64_t top = first * window_.stride[0] - view.pad_before[2];
    const int64_t begin = std::clamp<int64_t>(top, 0, view.extent[2]);
    const int64_t end = std::clamp<int64_t>(top + span, begin, view.extent[2]);
    view.pad_before[2] = std::clamp<int64_t>(-top, 0, span);
    view.pad_after[2] = span - view.pad_before[2] - (end - begin);
    return view.narrow(2, begin, end - begin);
  }

  // An operand's axis can follow just one axis of the iteration space, and with groups the input's
  // channels must follow the output's.
  bool reduces() const { return groups_ == 1; }
  int64_t inputs_in(const Dims& extents) const {
    return reduces() ? extents[x_.rank()] : group_inputs();
  }

  // A depthwise layer is fastest if the whole sum of a filter fits int32.
  int wide_bits() const {
    constexpr int fewest = 11;
    const bool is_depthwise = group_inputs() == 1 && group_outputs() == 1;
    int bits = fast_wide_bits;
    while (is_depthwise && bits > fewest && window_.size.product() << (bits - 1) > 65536) --bits;
    return bits;
  }

  // Limiting bundles costs accuracy, so the layer asks for it only where its speed matters, and not
  // where the CPUs that need bundles would take Winograd. The answer shapes the artifact, so it
  // must not depend on the machine that compiles.
  bool gains_by_bundles() const {
    const int64_t pixels = window_.output.product();
    if (!fills_bundles(pixels, group_inputs())) return false;
    const Dims ones{1, 1};
    if (window_.size != Dims{3, 3} || window_.stride != ones || window_.dilation != ones)
      return true;
    const int64_t patches = ceil_div(window_.output[0], 4) * ceil_div(window_.output[1], 4);
    return group_inputs() < 12 || group_outputs() < 8 ||
           patches < ceil_div(9, std::max<int64_t>(x_.dim(0), 1)) || pixels / 9 < patches;
  }
};

}  // namespace lamina
