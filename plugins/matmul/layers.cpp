#include "lamina/firmware_limits.hpp"
#include "lamina/plugin.hpp"
#include "matmul/product.hpp"

namespace lamina::matmul {
namespace {

// Gemm, MatMul and ScaledMatMul differ only in their attributes.
template <class Operator>
class GemmLayer : public Operator {
 public:
  explicit GemmLayer(const Node& node)
      : problem_(node, Operator::options(node)), product_(problem_) {}

  void shape(Shapes& outputs) const {
    const bool is_quantized = problem_.node.is_quantized();
    outputs.set(0, (is_quantized ? problem_.node.output() : problem_.node.input(0)).dtype(),
                problem_.shape);
  }

  void quantization(Roles& roles) const {
    const Operand &left = problem_.left, &right = problem_.right;
    if (problem_.node.input(0).dtype() != DType::f32) {
      roles.stay_f32();
      return;
    }
    roles.activation(left.input, left.axis_along(problem_.depth_axis()));
    if (problem_.has_weights()) {
      const bool is_one_matrix = right.along.size() == 2;
      const int64_t rows =
          problem_.shape.product() / std::max<int64_t>(problem_.columns(problem_.shape), 1);
      roles.weight(
          right.input,
          {.channel_axis = right.axis_along(problem_.column_axis),
           .input_channel_axis = is_one_matrix ? right.axis_along(problem_.depth_axis()) : no_axis,
           .wide_bits = fast_wide_bits,
           .bundle_mask =
               is_one_matrix && fills_bundles(rows, problem_.depth) ? fast_bundle_mask : 0});
    } else {
      roles.activation(right.input, no_axis, fast_wide_bits);
    }
    // Logits that are a step apart in 8 bits would tie.
    roles.calibrated(0, true);
    if (!problem_.takes_bias()) {
      roles.activation(2);
      return;
    }
    roles.bias(2);
    if (problem_.beta == 1) roles.linear(problem_.column_axis);
  }

  void dataflow(Dataflow& flow) const {
    Dims space = problem_.shape;
    if (problem_.splits_depth()) space.push_back(problem_.depth);
    const auto maps = [&](const Operand& operand) {
      AxisMaps each;
      for (const int64_t axis : operand.along) {
        each.push_back(axis == no_axis || axis == space.size() ? whole()
                                                               : same(static_cast<int>(axis)));
      }
      return each;
    };
    Pass& pass = flow.pass(space).writes(0, maps(problem_.result));
    for (const Operand& operand : {problem_.left, problem_.right, problem_.addend}) {
      pass.reads(operand.input, maps(operand));
    }
    product_.set_granules(pass);
    if (!problem_.splits_depth()) return;
    pass.reduction(problem_.depth_axis());
    if (problem_.node.is_quantized()) {
      visit_dtype(problem_.sum_dtype(), [&]<class T>(T) { pass.accumulate<T>(Merge::add); });
    } else {
      visit_dtype(problem_.node.input(0).dtype(),
                  [&]<class T>(T) { pass.accumulate<T>(Merge::never); });
    }
  }

  void traits(Traits& traits) const {
    Dims order = Dims::iota(problem_.shape.size());
    if (problem_.column_axis != no_axis) std::swap(order[problem_.column_axis], order.back());
    if (!order.empty()) traits.output_layout(0, Strides::needed, order);
    if (problem_.is_real()) {
      traits.accepts_epilogues(LAMINA_EPILOGUE_CLAMP | LAMINA_EPILOGUE_TABLE |
                               LAMINA_EPILOGUE_RESIDUAL | LAMINA_EPILOGUE_WIDE_RESIDUAL);
    }
  }

  Cost cost(int /*pass*/, const Dims& extents) const {
    return {.products = extents.slice(0, problem_.batch_rank).product(),
            .rows = problem_.rows(extents),
            .depth = problem_.depth_of(extents),
            .columns = problem_.columns(extents)};
  }

  void prepare(Host& host) {
    if (problem_.is_real()) product_.prepare(host);
    host.takes_slices();
  }

  void scratch(Scratch& scratch) const { product_.scratch(scratch); }

  void run(const Tile& tile) const {
    if (problem_.is_real()) return product_.run(tile);
    require(may_compute_wide, "the code for plain integers was not linked");
    run_plain(problem_, tile);
  }
  void run_int8(const Tile& tile) const { run(tile); }
  void run_int16(const Tile& tile) const { run(tile); }

 private:
  GemmProblem problem_;
  Product product_;
};

struct Gemm {
  static constexpr Id id{"", "Gemm"};
  static constexpr const char* examples[] = {
      "f32[1,70], const f32[37,70], const f32[37]; transB=1",
      "f32[35,9], const f32[9,20]",
      "f32[9,5], const f32[9,20], const f32[1,20]; transA=1 alpha=0.5 beta=-2.0",
      "f32[5,9], const f32[9,6], const f32[5,1]",
      "f32[5,9], f32[6,9], f32[5,6]; transB=1 alpha=0.25 beta=0.5",
      "const f32[9,18], f32[9,6]; transA=1",
      "f32[5,9], const f32[9,6], f32[] = {0.5}",
  };

  static GemmProblem::Options options(const Node& node) {
    constexpr int first_opset_with_batches = 29;
    for (int input = node.opset() < first_opset_with_batches ? 0 : 1; input < 2; ++input) {
      require(node.input(input).rank() == 2, "input ", input, " must be a matrix, but it is ",
              node.input(input).shape());
    }
    return {node.attribute("transA", false), node.attribute("transB", false),
            node.attribute("alpha", 1.0F), node.attribute("beta", 1.0F)};
  }
};

// Unlike ONNX's it takes a bias as input 2, so that an Add after it can be folded in.
struct MatMul {
  static constexpr Id id{"", "MatMul"};
  static constexpr const char* examples[] = {
      "f32[2,13,67], const f32[67,35]",
      "f32[2,7,9], const f32[9,5], const f32[5]",
      "f32[2,3,7,10], f32[2,3,10,19]",
      "f32[2,1,4,6], f32[3,6,5]",
      "f32[3,4,6], const f32[3,6,5]",
      "const f32[18,6], f32[2,6,5]",
      "f32[9], const f32[2,9,4]",
      "f32[2,4,9], const f32[9]",
      "f32[9], f32[9]",
      "i64[3,4], i64[4,2]",
  };

  static GemmProblem::Options options(const Node& /*node*/) { return {}; }
};

// MatMul times `alpha`. The rewrites in scaling.cpp make it.
struct ScaledMatMul {
  static constexpr Id id{"lamina", "ScaledMatMul"};
  static constexpr const char* examples[] = {"f32[2,3,7,10], f32[2,3,10,19]; alpha=0.125",
                                             "f32[9], f32[2,9,4]; alpha=-3.0"};

  static GemmProblem::Options options(const Node& node) {
    require(!node.has_input(2), "it takes no bias");
    return {.alpha = node.attribute("alpha", 1.0F)};
  }
};

}  // namespace

LAMINA_REGISTER(GemmLayer<Gemm>, GemmLayer<MatMul>, GemmLayer<ScaledMatMul>)

}  // namespace lamina::matmul
