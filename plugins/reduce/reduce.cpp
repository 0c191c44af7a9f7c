#include <algorithm>

#include "folds.hpp"
#include "geometry.hpp"
#include "lamina/exact.hpp"
#include "lamina/untyped.hpp"

namespace lamina::reduce {
namespace {

ReducedAxes axes_of(const Node& node) {
  const int rank = node.input(0).rank();
  const Dims given = distinct_axes(find_list(node, "axes", 1).value_or(IndexList{}), rank);
  const bool all = given.empty() && !node.attribute("noop_with_empty_axes", false);
  return {node, all ? Dims::iota(rank) : given};
}

class Reduction {
 public:
  Reduction(const Node& node, Fold fold)
      : node_(node), fold_(fold), reduced_(axes_of(node)), folder_(folder_for(fold, node)) {}

  void shape(Shapes& outputs) const { outputs.set(0, node_.input(0).dtype(), reduced_.output()); }

  // Floats give the same bits in every tiling only if they are summed along a single axis, where
  // the terms come in the same order whatever the layout and the slices.
  bool has_fixed_order() const {
    if (fold_ == Fold::max || fold_ == Fold::min || folder_.accumulator != DType::f64) return true;
    const auto is_long = [&](int64_t axis) { return reduced_.input[axis] > 1; };
    return std::count_if(reduced_.axes.begin(), reduced_.axes.end(), is_long) <= 1;
  }

  void dataflow(Dataflow& flow) const {
    Pass& pass = reduced_.add_pass(flow);
    visit_dtype(folder_.accumulator, [&]<class T>(T) {
      pass.accumulate<T>(std::is_integral_v<T> ? merge_rule() : Merge::never);
    });
  }
  void scratch(Scratch& scratch) const {
    const Dims& extents = scratch.extents();
    const int64_t points = reduced_.is_whole(extents) ? reduced_.points(extents).product() : 0;
    scratch.add<std::byte>(points * size_of(folder_.accumulator));
  }

  void run(const Tile& tile) const {
    std::byte* sums = tile.accumulators<std::byte>();
    if (sums == nullptr) sums = tile.scratch<std::byte>();
    const Dims points = reduced_.points(tile.extents());
    if (tile.first()) folder_.start(sums, points.product());
    if (tile.has_input(0)) accumulate(tile.input<std::byte>().abi(), points, sums);
    if (tile.last()) finish(sums, points, untyped_output(tile, node_.input(0).dtype()));
  }

 private:
  Merge merge_rule() const {
    return fold_ == Fold::max       ? Merge::max
           : fold_ == Fold::min     ? Merge::min
           : fold_ == Fold::product ? Merge::never
                                    : Merge::add;
  }

  // Adds the input to the sums, in the order in which it lies in memory.
  void accumulate(const lamina_view& x, const Dims& points, std::byte* sums) const {
    lamina_view spread = x;
    const Dims strides = dense_strides(points);
    std::copy(strides.begin(), strides.end(), spread.stride);
    for (const int64_t axis : reduced_.axes) spread.stride[axis] = 0;
    const int32_t zero_point = node_.input(0).zero_point();
    const LoopNest<2> nest({&x, &spread});
    const int64_t width = size_of(DType{x.dtype}), sum_width = size_of(folder_.accumulator);
    for_each_index(nest.extent.slice(0, nest.extent.size() - 1), [&](const Dims& row) {
      folder_.add(static_cast<const std::byte*>(x.data) + dot(row, nest.strides[0].begin()) * width,
                  nest.strides[0].back(), zero_point,
                  sums + dot(row, nest.strides[1].begin()) * sum_width, nest.strides[1].back(),
                  nest.extent.back());
    });
  }

  void finish(const std::byte* sums, const Dims& points, const lamina_view& y) const {
    const Dims strides = reduced_.output_strides(y);
    int inner = points.size() - 1;
    while (inner > 0 && points[inner] == 1) --inner;
    const int64_t count = inner < 0 ? 1 : points[inner], terms = reduced_.count();
    for_each_index(points.slice(0, std::max(inner, 0)), [&](const Dims& row) {
      std::byte* results =
          static_cast<std::byte*>(y.data) + dot(row, strides.begin()) * size_of(DType{y.dtype});
      folder_.finish(node_, terms, sums, results, inner < 0 ? 0 : strides[inner], count);
      sums += count * size_of(folder_.accumulator);
    });
  }

  Node node_;
  Fold fold_;
  ReducedAxes reduced_;
  Folder folder_;
};

constexpr const char* operator_of(Fold fold) {
  constexpr const char* names[] = {"ReduceSum",       "ReduceMean", "ReduceL1",  "ReduceL2",
                                   "ReduceSumSquare", "ReduceProd", "ReduceMax", "ReduceMin"};
  return names[static_cast<int>(fold)];
}

template <Fold fold>
struct Reduce : Reduction {
  static constexpr Id id{"", operator_of(fold)};
  static constexpr const char* examples[] = {"f32[2,5,4,3], i64[2] = {1,-1}; keepdims=0",
                                             "f32[3,19]; axes=[1] @opset=11", "i32[4,3]"};

  explicit Reduce(const Node& node) : Reduction(node, fold) {}
};

template <Fold fold>
struct QuantizableReduce : Reduce<fold> {
  using Reduce<fold>::Reduce;

  void quantization(Roles& roles) const {
    roles.activation(0);
    if (fold == Fold::max || fold == Fold::min) roles.same_scale();
  }
  void run_int8(const Tile& tile) const { this->run(tile); }
  void run_int16(const Tile& tile) const { this->run(tile); }
};

// Rewrites a reduction over all spatial axes to a global pool, which has tuned kernels. A reduction
// over a single axis is left alone, since it may be the start of a written-out LayerNorm.
template <Fold fold>
struct ToGlobalPool {
  static constexpr Id anchor{"", operator_of(fold)};
  static constexpr const char* name = fold == Fold::mean ? "mean-to-pool" : "max-to-pool";
  static constexpr const char* examples[] = {"f32[2,5,4,3], i64[2] = {-1,2}; keepdims=0"};

  static bool apply(const Node& node, Editor& graph) {
    const Tensor x = node.input(0);
    const ReducedAxes reduced = axes_of(node);
    if (x.dtype() != DType::f32 || x.count() == 0 || x.rank() < 4 || contains(reduced.axes, 0) ||
        contains(reduced.axes, 1) || reduced.axes.size() != x.rank() - 2) {
      return false;
    }
    Tensor y = fold == Fold::mean
                   ? graph.add({"", "GlobalAveragePool", 1, {x}})
                   : graph.add({"", "GlobalMaxPool", 1, {x}, {{"lamina.keeps_nan", 1}}});
    if (!reduced.keeps) y = graph.add({"", "Flatten", 13, {y}});
    return graph.replace(0, y);
  }
};

}  // namespace

LAMINA_REGISTER(LAMINA_EXACT_IN_F32(QuantizableReduce<Fold::sum>),
                LAMINA_EXACT_IN_F32(QuantizableReduce<Fold::mean>),
                LAMINA_EXACT_IN_F32(QuantizableReduce<Fold::max>),
                LAMINA_EXACT_IN_F32(QuantizableReduce<Fold::min>),
                LAMINA_EXACT_IN_F32(QuantizableReduce<Fold::l1>),
                LAMINA_EXACT_IN_F32(QuantizableReduce<Fold::l2>),
                LAMINA_EXACT_IN_F32(QuantizableReduce<Fold::sum_square>),
                LAMINA_EXACT_IN_F32(Reduce<Fold::product>), ToGlobalPool<Fold::mean>,
                ToGlobalPool<Fold::max>)

}  // namespace lamina::reduce
