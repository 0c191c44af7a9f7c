#include "convert/micro_kernels.hpp"
#include "lamina/plugin.hpp"

namespace lamina::convert {
namespace {

// A gain and an offset for each channel. See LAMINA_SERVICE_AFFINE.
class ChannelAffine {
 public:
  static constexpr Id id{"lamina", "ChannelAffine"};
  static constexpr Service service = Service::affine;
  static constexpr Kernel f32{};
  static constexpr const char* examples[] = {
      "f32[2,19,4,5], const f32[1,19,1,1], const f32[1,19,1,1]",
      "f32[3,21], const f32[1,21], const f32[1,21]"};

  explicit ChannelAffine(const Node& node)
      : node_(node),
        x_(activation_input(node)),
        gains_(require_dtype(node.input(1), DType::f32)),
        offsets_(require_dtype(node.input(2), DType::f32)) {
    require(gains_.is_constant() && offsets_.is_constant() && gains_.shape() == offsets_.shape(),
            "the gains and the offsets must be constants of one shape");
    require(gains_.rank() == x_.rank(), "the gains ", gains_.shape(), " must have the axes of ",
            x_.shape());
    for (int axis = 0; axis < x_.rank(); ++axis) {
      if (gains_.dim(axis) == 1) continue;
      require(gains_.count() == x_.dim(axis) && gains_.count() == gains_.dim(axis), "the gains ",
              gains_.shape(), " must follow one axis of ", x_.shape());
      axis_ = axis;
    }
  }

  void shape(Shapes& outputs) const {
    outputs.set(0, (node_.is_quantized() ? node_.output() : x_).dtype(), x_.shape());
  }
  void quantization(Roles& roles) const { roles.activation(0).calibrated(0, true); }
  void dataflow(Dataflow& flow) const { flow.elementwise(node_); }
  void traits(Traits& traits) const {
    traits.in_place();
    if (!node_.is_quantized())
      traits.affine(gains_.values<float>(), offsets_.values<float>(), axis_);
  }
  void run(const Tile& tile) const {
    for_each_plane(micro_kernels_for(tile).affine, output_of(tile), input_of(tile),
                   broadcast_input(tile, 1), broadcast_input(tile, 2));
  }
  void run_int8(const Tile& tile) const {
    const Rescaling from{static_cast<float>(x_.zero_point()), x_.scale(), Limits::of(node_)};
    const auto kernel = micro_kernels_for(tile).quantized_affine;
    for_each_plane([&](auto... planes) { kernel(from, 1 / node_.output().scale(), planes...); },
                   output_of(tile), input_of(tile), broadcast_input(tile, 1),
                   broadcast_input(tile, 2));
  }
  void run_int16(const Tile& tile) const { run_int8(tile); }

 private:
  Node node_;
  Tensor x_, gains_, offsets_;
  int axis_ = 0;
};

}  // namespace

LAMINA_REGISTER(ChannelAffine)

}  // namespace lamina::convert
