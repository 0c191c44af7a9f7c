#include "lamina/kernels/suppression.hpp"
#include "lamina/plugin.hpp"

namespace lamina::detection {
namespace {

// The first pass selects boxes for each batch and class, and the second lists them without gaps.
class NonMaxSuppression {
 public:
  static constexpr Id id{"", "NonMaxSuppression"};
  static constexpr const char* examples[] = {
      "f32[2,30,4], f32[2,3,30], i64[1] = {5}, f32[1] = {0.3}, f32[1] = {0.1}",
      "f32[1,20,4] in 0..1, f32[1,2,20], i64[1], f32[1] in 0..1; center_point_box=1"};
  static constexpr Kernel f32{};

  explicit NonMaxSuppression(const Node& node)
      : scores_(node.input(1).shape()), centred_(node.attribute("center_point_box", false)) {
    const Dims boxes = node.input(0).shape();
    require(scores_.size() == 3 && boxes == Dims{scores_[0], scores_[2], 4}, "boxes ", boxes,
            " and scores ", scores_, " must be [batch, boxes, 4] and [batch, classes, boxes]");
    require(scores_[2] <= INT32_MAX, "there may be at most 2^31 boxes");
    for (int i = 0; i < node.input_count(); ++i) {
      const Tensor input = node.optional_input(i);
      const DType wanted = i == 2 ? DType::i64 : DType::f32;
      require(!input || input.dtype() == wanted, "input ", i, " must be ", wanted);
      require(!input || i < 2 || input.count() == 1, "input ", i, " must be one value");
    }
    const Tensor limit = node.optional_input(2);
    if (limit) bound_ = limit.is_constant() ? limited(limit.ints()[0]) : scores_[2];
  }

  void shape(Shapes& outputs) const {
    outputs.set_bounded(0, DType::i64, {selections().product(), 3}, 0);
    outputs.set(1, DType::i64, {});  // The number of rows, for the layers that need it as a tensor.
  }
  void quantization(Roles& roles) const { roles.precise(0); }
  void kept(Kept& kept) const { kept.add<int32_t>(selections()); }
  void scratch(Scratch& scratch) const {
    if (scratch.pass() == 0) scratch.add<Candidate>(scores_[2]);
  }
  void dataflow(Dataflow& flow) const {
    const AxisMaps per_class{same(0), same(1), whole()};
    Pass& selection = flow.pass(scores_.slice(0, 2)).writes_kept(0, per_class);
    selection.reads(0, {same(0), whole(), whole()}).reads(1, per_class).reads(2).reads(3).reads(4);
    flow.pass({}).reads_kept(0).writes(0).writes(1);
  }

  void run(const Tile& tile) const { tile.pass() == 0 ? select(tile) : list(tile); }

 private:
  static constexpr int32_t none = -1;

  int64_t limited(int64_t count) const { return std::clamp<int64_t>(count, 0, scores_[2]); }
  Dims selections() const { return {scores_[0], scores_[1], bound_}; }

  Corners corners(const Row<const float>& box) const {
    if (centred_) {
      return {box[1] - box[3] / 2, box[0] - box[2] / 2, box[1] + box[3] / 2, box[0] + box[2] / 2};
    }
    return {std::min(box[0], box[2]), std::min(box[1], box[3]), std::max(box[0], box[2]),
            std::max(box[1], box[3])};
  }

  void select(const Tile& tile) const {
    if (bound_ == 0) return;
    const View<const float> boxes = tile.input(0), scores = tile.input(1);
    const View<int32_t> selected = tile.kept<int32_t>();
    const int64_t limit = limited(tile.input<int64_t>(2)());
    const float threshold = tile.has_input(3) ? tile.input(3)() : 0;
    const float least = tile.has_input(4) ? tile.input(4)() : -infinity;
    Candidate* candidates = tile.scratch<Candidate>();
    for_each_index(tile.extents(), [&](const Dims& at) {
      Candidate* end = candidates;
      for (int32_t i = 0; i < scores_[2]; ++i) {
        if (scores(at[0], at[1], i) > least) *end++ = {scores(at[0], at[1], i), i};
      }
      const auto taken = suppress({candidates, end}, limit, threshold, [&](int32_t i) {
        return corners({&boxes(at[0], i), boxes.stride(2)});
      });
      for (int64_t i = 0; i < bound_; ++i) {
        selected(at[0], at[1], i) = i < std::ssize(taken) ? taken[i].index : none;
      }
    });
  }

  void list(const Tile& tile) const {
    const View<int32_t> selected = tile.kept<int32_t>();
    const View<int64_t> y = tile.output<int64_t>();
    for_each_element([](int64_t& value) { value = 0; }, y);
    int64_t count = 0;
    for_each_index(scores_.slice(0, 2), [&](const Dims& at) {
      for (int64_t i = 0; i < bound_ && selected(at[0], at[1], i) != none; ++i, ++count) {
        y(count, 0) = at[0];
        y(count, 1) = at[1];
        y(count, 2) = selected(at[0], at[1], i);
      }
    });
    tile.set_real_extent(count);
    if (tile.has_output(1)) tile.output<int64_t>(1)() = count;
  }

  Dims scores_;
  bool centred_;
  int64_t bound_ = 0;  // The most boxes that one class can have selected.
};

}  // namespace

LAMINA_REGISTER(NonMaxSuppression)

}  // namespace lamina::detection
