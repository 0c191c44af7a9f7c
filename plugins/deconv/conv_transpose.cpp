#include "deconv/phases.hpp"
#include "lamina/plugin.hpp"

namespace lamina::deconv {
namespace {

class ConvTranspose {
 public:
  static constexpr Id id{"", "ConvTranspose"};
  static constexpr const char* examples[] = {
      "f32[1,20,5,6], const f32[20,19,2,2], const f32[19]; strides=[2,2]",
      "f32[2,5,4,5], const f32[5,6,3,3]; strides=[2,2] pads=[1,1,1,0] output_padding=[1,1]",
      ("f32[1,6,5,5], const f32[6,1,4,4], const f32[6]; group=6 strides=[2,2] "
       "auto_pad=\"SAME_UPPER\""),
      "f32[1,4,40], const f32[4,3,3], const f32[3]; strides=[4] dilations=[2] output_shape=[165]",
      "f32[1,3,3,4,3], const f32[3,4,2,3,2]; strides=[1,2,3]",
      "f32[1,6,4,4], const f32[10,3,3,3], const f32[10]; group=2 lamina_weights_by_output=1",
      "f32[1,6,4,4], f32[6,5,3,3], f32[10]; group=2 strides=[2,1]",
  };

  explicit ConvTranspose(const Node& node) : deconv_(node), phases_(deconv_) {}

  void shape(Shapes& outputs) const { outputs.set(0, deconv_.x.dtype(), deconv_.shape); }

  void quantization(Roles& roles) const {
    roles.activation(0, 1);
    if (!deconv_.has_constant_weights() || !deconv_.has_axis_of_outputs()) {
      roles.stay_f32();
      return;
    }
    roles.weight(1, {deconv_.output_axis(), deconv_.input_axis(), deconv_.groups, fast_wide_bits});
    roles.bias(2).linear(1);
  }

  void dataflow(Dataflow& flow) const {
    const int rank = deconv_.shape.size();
    Dims space = deconv_.shape;
    const bool reduces = deconv_.groups == 1;
    if (reduces) space.push_back(deconv_.group_inputs);
    const int64_t count = deconv_.group_inputs;
    const AxisMap inputs =
        reduces ? same(rank)
                : window(1, {.size = count, .stride = count, .repeat = deconv_.group_outputs});
    AxisMaps x{same(0), inputs};
    AxisMaps w = deconv_.is_by_output ? AxisMaps{same(1), reduces ? inputs : whole()}
                                      : AxisMaps{inputs, reduces ? same(1) : whole()};
    for (int axis = 2; axis < rank; ++axis) {
      x.push_back(callback(axis));
      w.push_back(whole());
    }
    Pass& pass = flow.pass(space).reads(0, x).reads(1, w).reads(2, {same(1)});
    pass.writes(0, same_axes(rank));
    pass.granule(1, phases_.channel_granule());
    if (reduces) carry_sums(pass.reduction(rank), deconv_.node.precision());
  }

  Range range(const RangeQuery& query) const {
    return deconv_.axes[query.operand_axis - 2].inputs_of(query.tile);
  }

  void traits(Traits& traits) const {
    const Dims order = channels_last(deconv_.shape.size());
    traits.input_layout(0, Strides::preferred, order).output_layout(0, Strides::needed, order);
    traits.accepts_epilogues();
  }

  Cost cost(int /*pass*/, const Dims& extents) const {
    const int rank = deconv_.shape.size();
    const int64_t columns = std::clamp<int64_t>(extents[1], 1, deconv_.group_outputs);
    Cost cost{.products = ceil_div(extents[1], columns),
              .rows = extents[0] * extents.slice(2, rank).product(),
              .depth = deconv_.groups == 1 ? extents[rank] : deconv_.group_inputs,
              .columns = columns};
    for (const Axis& axis : deconv_.axes) cost.depth *= axis.size;
    for (const Axis& axis : deconv_.axes) cost.depth = ceil_div(cost.depth, axis.stride);
    return cost;
  }

  void prepare(Host& host) {
    phases_.prepare(host);
    host.takes_slices();
  }
  void scratch(Scratch& scratch) const { phases_.scratch(scratch); }

  void run(const Tile& tile) const { phases_.run(tile); }
  void run_int8(const Tile& tile) const { run(tile); }
  void run_int16(const Tile& tile) const { run(tile); }

 private:
  Deconvolution deconv_;
  Phases phases_;
};

// In ONNX's order, no axis of grouped weights runs over all output channels, so the quantizer could
// not give each channel a scale. This rewrite puts them into Conv's order, which has such an axis.
struct OrderGroupedWeights {
  static constexpr Id anchor = ConvTranspose::id;
  static constexpr const char* name = "order grouped weights by output";
  static constexpr const char* examples[] = {
      "f32[1,6,4,4], const f32[6,5,3,2], const f32[10]; group=2 strides=[2,1]"};

  static bool apply(const Node& node, Editor& graph) {
    if (node.attribute("group", int64_t{1}) == 1 || !node.optional_input(1).is_constant())
      return false;
    const Deconvolution deconv(node);
    if (deconv.has_axis_of_outputs()) return false;
    const float* stored = deconv.w.values<float>().data();
    const int64_t taps = deconv.taps();
    std::vector<float> ordered;
    for_each_index({deconv.groups, deconv.group_outputs, deconv.group_inputs}, [&](const Dims& at) {
      const float* filter =
          stored + ((at[0] * deconv.group_inputs + at[2]) * deconv.group_outputs + at[1]) * taps;
      ordered.insert(ordered.end(), filter, filter + taps);
    });
    Dims shape = deconv.w.shape();
    shape[0] = deconv.shape[1];
    shape[1] = deconv.group_inputs;
    return graph.replace(
        0, graph.add({.domain = "",
                      .type = "ConvTranspose",
                      .opset = node.opset(),
                      .inputs = {deconv.x, graph.constant(shape, ordered), deconv.bias},
                      .attributes = {{Deconvolution::by_output_attribute, 1}},
                      .inherits = node}));
  }
};

}  // namespace

LAMINA_REGISTER(ConvTranspose, OrderGroupedWeights)

}  // namespace lamina::deconv
