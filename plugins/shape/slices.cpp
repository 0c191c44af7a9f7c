// The views that take parts of their input, and Concat, which joins parts.
#include <algorithm>

#include "rearrangement.hpp"

namespace lamina::shape {
namespace {

struct Slice : Rearrangement {
  static constexpr Id id{"", "Slice"};
  static constexpr const char* examples[] = {
      "f32[4,9,7], i64[2] = {1,-1}, i64[2] = {8,-100}, i64[2] = {1,2}, i64[2] = {3,-2}",
      "f32[1,8,5,5]; starts=[4] ends=[1000] axes=[1] @opset=9"};

  explicit Slice(const Node& node) : Rearrangement(node) {
    const IndexList starts = required_list(node, "starts", 1);
    const IndexList ends = required_list(node, "ends", 2);
    const IndexList steps = find_list(node, "steps", 4).value_or(IndexList(starts.size(), 1));
    IndexList leading;
    while (leading.size() < starts.size()) leading.push_back(std::ssize(leading));
    const Dims axes = distinct_axes(find_list(node, "axes", 3).value_or(leading), x.rank());
    require(ends.size() == starts.size() && steps.size() == starts.size() &&
                axes.size() == std::ssize(starts),
            "starts, ends, axes and steps must have the same length");

    Dims shape = x.shape(), first = Dims::filled(x.rank(), 0), step = Dims::filled(x.rank(), 1);
    for (int i = 0; i < axes.size(); ++i) {
      const int64_t axis = axes[i], extent = shape[axis];
      require(steps[i] != 0, "the step of axis ", axis, " is 0");
      if (extent == 0) continue;
      const auto place = [&](int64_t index, int64_t low, int64_t high) {
        return std::clamp(index < 0 ? index + extent : index, low, high);
      };
      const bool rises = steps[i] > 0;
      first[axis] = place(starts[i], 0, rises ? extent : extent - 1);
      step[axis] = std::clamp(steps[i], -extent, extent);
      const int64_t span = rises ? place(ends[i], 0, extent) - first[axis]
                                 : first[axis] - place(ends[i], -1, extent - 1);
      shape[axis] = ceil_div(std::max<int64_t>(span, 0), std::abs(step[axis]));
    }
    add_sliced(shape, first, step);
  }
};

struct Split : Rearrangement {
  static constexpr Id id{"", "Split"};
  static constexpr const char* examples[] = {"f32[2,7,3]; axis=1 num_outputs=3 @outputs=3",
                                             "f32[2,3,6], i64[2] = {2,4}; axis=-1 @outputs=2",
                                             "f32[6,2]; split=[1,5] @outputs=2 @opset=11"};

  explicit Split(const Node& node) : Rearrangement(node) {
    const int axis = x.axis(node.attribute<int64_t>("axis", 0));
    const int64_t extent = x.dim(axis), parts = node.output_count();
    IndexList sizes = find_list(node, "split", 1).value_or(IndexList{});
    if (sizes.empty()) {
      require(parts > 0 && node.attribute("num_outputs", parts) == parts,
              "num_outputs must be the number of outputs, ", parts);
      require(extent % parts == 0 || node.opset() >= 18, "axis ", axis, " of ", x.shape(),
              " does not divide into ", parts, " parts");
      const int64_t size = ceil_div(extent, parts);
      for (int64_t i = 0; i < parts; ++i)
        sizes.push_back(std::clamp<int64_t>(extent - i * size, 0, size));
    }
    require(std::ssize(sizes) == parts, "split has ", sizes.size(), " sizes for ", parts,
            " outputs");
    Dims shape = x.shape(), first = Dims::filled(x.rank(), 0);
    for (const int64_t size : sizes) {
      require(size >= 0 && size <= extent - first[axis], "a part of size ", size,
              " does not fit axis ", axis, " of ", x.shape());
      shape[axis] = size;
      add_sliced(shape, first, Dims::filled(x.rank(), 1));
      first[axis] += size;
    }
    require(first[axis] == extent, "the sizes in split add up to ", first[axis], ", not ", extent);
  }
};

class Concat : public Mover<Concat> {
 public:
  static constexpr Id id{"", "Concat"};
  static constexpr const char* examples[] = {"f32[1,3,5,4], f32[1,8,5,4], f32[1,1,5,4]; axis=1",
                                             "i64[2,3], const i64[2,4]; axis=-1"};

  explicit Concat(const Node& node) : node_(node), model_(node.input(0)) {
    // Exporters write an empty part as [0], whatever the rank of the others.
    for (int i = 1; i < node.input_count() && model_.count() == 0; ++i) model_ = node.input(i);
    axis_ = model_.axis(node.attribute<int64_t>("axis"));
    shape_ = model_.shape();
    shape_[axis_] = 0;
    for (int i = 0; i < node.input_count(); ++i) {
      const Tensor input = node.input(i);
      offsets_.push_back(shape_[axis_]);
      if (input.count() == 0 && input.rank() != model_.rank()) continue;
      Dims joined = shape_;
      joined[axis_] = input.shape()[axis_];
      require(input.shape() == joined && input.dtype() == model_.dtype(), "input ", i, " (",
              input.dtype(), input.shape(), ") cannot be joined to ", model_.dtype(),
              model_.shape(), " along axis ", axis_);
      shape_[axis_] += input.dim(axis_);
    }
  }

  void shape(Shapes& outputs) const { outputs.set(0, model_.dtype(), shape_); }
  void traits(Traits& traits) const { traits.concatenation(axis_); }
  void quantization(Roles& roles) const {
    for (int i = 0; i < node_.input_count(); ++i) roles.activation(i);
    roles.same_scale();
  }

  void dataflow(Dataflow& flow) const {
    AxisMaps maps = same_axes(shape_.size());
    Pass& pass = flow.pass(shape_).writes(0, maps);
    for (int i = 0; i < node_.input_count(); ++i) {
      maps[axis_] = window(axis_, {.pad = offsets_[i]});
      if (node_.input(i).count() > 0) pass.reads(i, maps);
    }
  }

  void move(const Tile& tile) const {
    for (int i = 0; i < node_.input_count(); ++i) {
      if (!tile.has_input(i)) continue;
      const Elements& x = input_elements(tile, i);
      if (x.extent[axis_] == 0) continue;
      copy(x,
           part(untyped_output(tile, model_.dtype()), axis_, x.pad_before[axis_], x.extent[axis_]));
    }
  }

 private:
  Node node_;
  Tensor model_;
  int axis_ = 0;
  Dims shape_;
  IndexList offsets_;
};

// Any box of evenly spaced elements: the one at index i is element offset + dot(i, steps) of the
// input, in row-major order. It says in one node what a chain of other views would.
struct StridedView : Rearrangement {
  static constexpr Id id{"lamina", "StridedView"};
  static constexpr const char* examples[] = {
      "f32[1,14,3,5]; offset=60 shape=[3,5,2,3] steps=[5,1,105,15]",
      "i32[6,7]; offset=1 shape=[2,3] steps=[14,2]"};

  explicit StridedView(const Node& node) : Rearrangement(node) {
    const auto shape = node.attribute<Dims>("shape"), steps = node.attribute<Dims>("steps");
    IndexMap map(node.attribute<int64_t>("offset"));
    require(steps.size() == shape.size(), "shape ", shape, " and steps ", steps,
            " differ in length");
    require(map.offset >= 0 && map.offset < x.count(), "offset lies outside ", x.shape());
    int64_t room = x.count() - 1 - map.offset;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const int64_t more = shape[axis] - 1;
      require(shape[axis] > 0 && steps[axis] >= 0 && (more == 0 || steps[axis] <= room / more),
              "shape ", shape, " with steps ", steps, " reaches outside ", x.shape());
      room -= more * steps[axis];
      map.then(shape[axis], more == 0 ? 1 : steps[axis]);
    }
    add_output(shape, map);
  }
};

}  // namespace

LAMINA_REGISTER(StridedView, Slice, Split, Concat)

}  // namespace lamina::shape
