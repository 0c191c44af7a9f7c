// The views that keep the order of the elements.
#include "rearrangement.hpp"

namespace lamina::shape {
namespace {

struct Identity : Rearrangement {
  static constexpr Id id{"", "Identity"};
  static constexpr const char* examples[] = {"f32[2,3,4]", "i64[]"};

  explicit Identity(const Node& node) : Rearrangement(node) { add_reshaped(x.shape()); }
};

struct Reshape : Rearrangement {
  static constexpr Id id{"", "Reshape"};
  static constexpr const char* examples[] = {"f32[2,6,5], i64[3] = {0,-1,3}",
                                             "u8[1,4,3,3], i64[2] = {6,6}; allowzero=1"};

  explicit Reshape(const Node& node) : Rearrangement(node) {
    const Dims given = Dims::of(required_list(node, "shape", 1));
    const bool keeps_zeros = node.attribute("allowzero", false);
    Dims shape = given;
    int open = -1;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (given[axis] == 0 && !keeps_zeros) shape[axis] = x.dim(axis);
      if (given[axis] != -1) continue;
      require(open < 0, "the shape ", given, " has more than one -1");
      open = axis;
      shape[axis] = 1;
    }
    require_addressable(shape);
    if (open >= 0) {
      require(shape.product() > 0 && x.count() % shape.product() == 0, "the shape ", given,
              " cannot hold the ", x.count(), " elements of ", x.shape());
      shape[open] = x.count() / shape.product();
    }
    add_reshaped(shape);
  }
};

struct Flatten : Rearrangement {
  static constexpr Id id{"", "Flatten"};
  static constexpr const char* examples[] = {"f32[2,3,4,5]", "f32[2,3,4]; axis=-1"};

  explicit Flatten(const Node& node) : Rearrangement(node) {
    const auto given = node.attribute<int64_t>("axis", 1);
    const int axis = given == x.rank() ? x.rank() : x.axis(given);
    add_reshaped({x.shape().slice(0, axis).product(), x.shape().slice(axis).product()});
  }
};

struct Squeeze : Rearrangement {
  static constexpr Id id{"", "Squeeze"};
  static constexpr const char* examples[] = {"f32[1,3,1,5]", "f32[1,3,1,5], i64[1] = {-2}",
                                             "f32[1,3,1]; axes=[0] @opset=11"};

  explicit Squeeze(const Node& node) : Rearrangement(node) {
    const Dims axes = distinct_axes(find_list(node, "axes", 1).value_or(IndexList{}), x.rank());
    Dims shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const bool goes = axes.empty() ? x.dim(axis) == 1 : contains(axes, axis);
      require(!goes || x.dim(axis) == 1, "axis ", axis, " of ", x.shape(), " has not the extent 1");
      if (!goes) shape.push_back(x.dim(axis));
    }
    add_reshaped(shape);
  }
};

struct Unsqueeze : Rearrangement {
  static constexpr Id id{"", "Unsqueeze"};
  static constexpr const char* examples[] = {"f32[3,5], i64[2] = {-1,0}",
                                             "f32[3,5]; axes=[1] @opset=11"};

  explicit Unsqueeze(const Node& node) : Rearrangement(node) {
    const IndexList given = required_list(node, "axes", 1);
    require(x.rank() + std::ssize(given) <= max_rank, "a tensor may have at most 8 axes");
    const int rank = x.rank() + static_cast<int>(given.size());
    const Dims axes = distinct_axes(given, rank);
    Dims shape;
    for (int axis = 0, old = 0; axis < rank; ++axis) {
      shape.push_back(contains(axes, axis) ? 1 : x.dim(old++));
    }
    add_reshaped(shape);
  }
};

// At inference nothing is dropped, so the mask is all ones.
class Dropout : public Rearrangement {
 public:
  static constexpr Id id{"", "Dropout"};
  static constexpr const char* examples[] = {"f32[2,3,4]", "f32[5,4], f32[] = {0.5}; @outputs=2"};

  explicit Dropout(const Node& node)
      : Rearrangement(node), mask_dtype_(node.opset() < 10 ? DType::f32 : DType::boolean) {
    require(!node.has_input(2) || node.input(2).ints() == IndexList{0},
            "training_mode is set: export the model for inference");
    add_reshaped(x.shape());
  }

  void shape(Shapes& outputs) const {
    outputs.set(0, x);
    outputs.set(1, mask_dtype_, x.shape());
  }
  void dataflow(Dataflow& flow) const {
    const AxisMaps all = same_axes(x.rank());
    flow.pass(x.shape()).reads(0, all).writes(0, all).writes(1, all);
  }

  void run(const Tile& tile) const {
    copy(input_elements(tile), untyped_output(tile, x.dtype()));
    if (!tile.has_output(1)) return;
    const float one = 1;
    const bool yes = true;
    fill(untyped_output(tile, mask_dtype_, 1),
         mask_dtype_ == DType::f32 ? &one : static_cast<const void*>(&yes));
  }
  void run_int8(const Tile& tile) const { run(tile); }
  void run_int16(const Tile& tile) const { run(tile); }

 private:
  DType mask_dtype_;
};

// Old exporters give Dropout a mask output that nothing reads. Replacing the mask by a constant
// leaves the Dropout a pure view.
struct DetachDropoutMask {
  static constexpr Id anchor{"", "Dropout"};
  static constexpr const char* name = "detach-dropout-mask";

  static bool apply(const Node& dropout, Editor& graph) {
    if (!dropout.has_output(0) || !dropout.has_output(1)) return false;
    const Tensor x = dropout.input(0);
    Tensor one = graph.constant<float>({}, {1});
    if (dropout.opset() >= 10) one = graph.add({"", "Cast", 13, {one}, {{"to", int{LAMINA_BOOL}}}});
    graph.replace(1, graph.add({"", "Expand", 13, {one, graph.constant(x.shape())}}));
    return graph.replace(0, graph.add({"", "Dropout", 13, {x, {}, dropout.optional_input(2)}}));
  }
};

}  // namespace

LAMINA_REGISTER(Identity, Reshape, Flatten, Squeeze, Unsqueeze, Dropout, DetachDropoutMask)

}  // namespace lamina::shape
