#include "matmul/product.hpp"

#include <utility>

#include "lamina/epilogue.hpp"
#include "lamina/firmware_limits.hpp"

namespace lamina::matmul {
namespace {

// Sums that meet an addend pass through the stack, in blocks of at most this many rows and columns.
constexpr int64_t block_size = is_firmware ? 8 : 32;

// Returns alpha * sum + beta * addend for an element of that column. `addend` is already broadcast.
template <class Y, class Sum>
Y with_addend(const GemmProblem& problem, const AnyView& right, const AnyView& addend, Sum sum,
              int64_t row, int64_t column) {
  if constexpr (std::is_same_v<Y, float>) {
    return sum * problem.alpha + problem.beta * View<const float>(addend)(row, column);
  } else {
    const Grid<Y> grid(problem.node.output());
    const float multiplier =
        lamina_multiplier(problem.tensor(problem.left).scale(),
                          View<const std::byte>(right).scale(column), grid.scale);
    const int64_t value = visit_dtype(DType{addend.dtype}, [&]<class C>(C) {
      return static_cast<int64_t>(
          static_cast<const C*>(addend.data)[row * addend.stride[0] + column * addend.stride[1]]);
    });
    const View<const std::byte> c(addend);
    const float steps = static_cast<float>(sum) * (multiplier * problem.alpha);
    if (size_of(DType{addend.dtype}) <= 2) {
      const auto centred = static_cast<float>(value - c.zero_point());
      return grid.round(steps + centred * (c.scale() / grid.scale * problem.beta));
    }
    return problem.alpha == problem.beta
               ? grid.requantize(sum + value, multiplier * problem.alpha)
               : grid.round(steps + static_cast<float>(value) * (multiplier * problem.beta));
  }
}

// Calls visit(Y, Sum) with zeros of a node's output type and of the type of its sums.
template <class Visit>
void visit_types(const GemmProblem& problem, Visit visit) {
  const DType dtype = problem.node.output().dtype();
  const auto with_sums = [&](auto y) {
    return problem.sum_dtype() == DType::i32 ? visit(y, int32_t{}) : visit(y, int64_t{});
  };
  if (may_occur(DType::f32) && !problem.node.is_quantized()) return visit(float{}, float{});
  return may_occur(DType::i16) && dtype == DType::i16 ? with_sums(int16_t{}) : with_sums(uint8_t{});
}

}  // namespace

Product::Product(const GemmProblem& problem) : problem_(problem) {
  const Tensor right = problem.tensor(problem.right), addend = problem.tensor(problem.addend);
  has_packed_weights_ =
      right.is_constant() && right.count() == problem.columns(problem.shape) * problem.depth;
  has_other_addend_ = addend && (!problem.takes_bias() || problem.alpha != problem.beta ||
                                 size_of(addend.dtype()) < 4);
  Dims rows;
  for (int axis = 0; axis < problem.batch_rank && !has_other_addend_; ++axis) {
    if (problem.right.axis_along(axis) == no_axis) rows.push_back(axis);
  }
  rows.push_back(problem.row_axis);
  rows = rows.slice(std::max(rows.size() - 1 - LAMINA_MAX_WINDOW_RANK, 0));
  x_axes_ = {rows[0], problem.depth_axis()};
  for (const int64_t axis : rows.slice(1)) x_axes_.push_back(axis);
  y_axes_ = x_axes_;
  y_axes_[1] = problem.column_axis;
}

Operands Product::arranged(const Operands& stacks, const Dims& index) const {
  const GemmProblem& problem = problem_;
  const auto result = [&](const AnyView& view) {
    return view ? problem.result.arranged(view, y_axes_, index) : AnyView();
  };
  const bool is_swapped = problem.left.input != 0;
  return {.x = problem.left.arranged(is_swapped ? stacks.weights : stacks.x, x_axes_, index),
          .weights = problem.right.arranged(is_swapped ? stacks.x : stacks.weights,
                                            {problem.column_axis, problem.depth_axis()}, index),
          .bias = stacks.bias ? problem.addend.arranged(stacks.bias, {problem.column_axis}, index)
                              : AnyView(),
          .y = result(stacks.y),
          .carried = result(stacks.carried),
          .table = stacks.table,
          .residual = result(stacks.residual),
          .epilogue = stacks.epilogue,
          .alpha = stacks.alpha};
}

Dims Product::arranged(const Dims& extents) const {
  Dims y;
  for (const int64_t axis : y_axes_) y.push_back(axis == no_axis ? 1 : extents[axis]);
  return y;
}

void Product::prepare(Host& host) {
  Operands whole = arranged(Operands::of(problem_.node), {});
  whole.alpha = problem_.alpha;
  if (!has_packed_weights_) whole.weights.data = nullptr;
  if (has_other_addend_) whole.store_sums(nullptr, problem_.sum_dtype());
  if (host.planned_tile() == nullptr) return gemm_.prepare(host, whole);
  // The library wants the plan's tile with the axes of its own operands.
  Dims tile = arranged(*host.planned_tile());
  tile.push_back(problem_.depth_of(*host.planned_tile()));
  lamina_host abi = host.abi();
  abi.planned_tile = &tile.abi();
  Host arranged_host(abi);
  gemm_.prepare(arranged_host, whole);
  has_planned_tiles_ = true;
}

void Product::set_granules(Pass& pass) const {
  constexpr int64_t rows_worth_packing_for = 48;
  if (!gemm_.is_prepared() || has_planned_tiles_) return;
  if (problem_.column_axis != no_axis) pass.granule(problem_.column_axis, gemm_.channel_granule());
  if (!has_packed_weights_ && problem_.row_axis != no_axis) {
    pass.granule(problem_.row_axis, rows_worth_packing_for);
  }
}

void Product::scratch(Scratch& scratch) const {
  gemm_.scratch(scratch, arranged(scratch.extents()), problem_.depth_of(scratch.extents()));
}

[[gnu::noinline]] Operands Product::stacks_of(const Tile& tile) const {
  Operands stacks = Operands::of(problem_.node, tile);
  stacks.alpha = problem_.alpha;
  if (void* sums = tile.accumulators<void>()) {
    // The columns must be adjacent, wherever they are among the output's axes.
    Dims order = Dims::iota(stacks.y.rank);
    if (problem_.column_axis != no_axis) std::swap(order[problem_.column_axis], order.back());
    AnyView carried(problem_.sum_dtype(), sums, stacks.y.extents(),
                    dense_strides(stacks.y.extents(), order));
    std::copy_n(stacks.y.origin, carried.rank, carried.origin);
    if (!tile.first()) stacks.carried = carried;
    if (!tile.last())
      stacks = {.x = stacks.x, .weights = stacks.weights, .y = carried, .carried = stacks.carried};
  }
  return stacks;
}

// Operands are large, and firmware's stack is small. So the usual case of a single call holds only
// one set of them while the kernel runs.
void Product::run(const Tile& tile) const {
  Operands stacks = stacks_of(tile);
  if (has_other_addend_ && tile.last()) return run_with_addend(tile, stacks);
  Dims calls = stacks.y.extents();
  for (const int64_t axis : y_axes_) {
    if (axis != no_axis) calls[axis] = 1;
  }
  if (calls.product() != 1) return run_each(tile, stacks, calls);
  [&]() __attribute__((noinline)) { stacks = arranged(stacks, {}); }
  ();
  gemm_.run(tile, stacks);
}

[[gnu::noinline]] void Product::run_each(const Tile& tile, const Operands& stacks,
                                         const Dims& calls) const {
  // The calls differ only in their addresses, and the heads of attention are too small to be worth
  // arranging one by one.
  const GemmProblem& problem = problem_;
  const bool is_swapped = problem.left.input != 0;
  Operands call = arranged(stacks, {});
  for_each_index(calls, [&](const Dims& index) {
    call.x.data = problem.left.address(is_swapped ? stacks.weights : stacks.x, index);
    call.weights.data = problem.right.address(is_swapped ? stacks.x : stacks.weights, index);
    if (call.bias) call.bias.data = problem.addend.address(stacks.bias, index);
    call.y.data = problem.result.address(stacks.y, index);
    if (call.carried) call.carried.data = problem.result.address(stacks.carried, index);
    if (call.residual) call.residual.data = problem.result.address(stacks.residual, index);
    gemm_.run(tile, call);
  });
}

[[gnu::noinline]] void Product::run_with_addend(const Tile& tile, const Operands& stacks) const {
  const GemmProblem& problem = problem_;
  Dims blocks = stacks.y.extents();
  for (const int64_t axis : y_axes_) {
    if (axis != no_axis) blocks[axis] = ceil_div(blocks[axis], block_size);
  }
  visit_types(problem, [&]<class Y, class Sum>(Y, Sum) {
    require(DType{stacks.y.dtype} == dtype_of<Y>(), "the output cannot be ", DType{stacks.y.dtype});
    for_each_index(blocks, [&](Dims index) {
      int64_t first[2] = {};
      for (const int i : {0, 1}) {
        if (y_axes_[i] != no_axis) first[i] = std::exchange(index[y_axes_[i]], 0) * block_size;
      }
      Operands block = arranged(stacks, index);
      const int64_t rows = std::min(block_size, block.y.extent[0] - first[0]);
      const int64_t columns = std::min(block_size, block.y.extent[1] - first[1]);
      const auto cut = [&](AnyView& view) {
        view.narrow(0, first[0], rows).narrow(1, first[1], columns);
      };
      AnyView addend = problem.addend.arranged(stacks.bias, y_axes_, index);
      cut(addend);
      block.for_each_result(cut);
      block.x.narrow(0, first[0], rows);
      block.weights.narrow(0, first[1], columns);
      const View<Y> y(block.y);
      Sum sums[block_size * block_size];
      gemm_.run(tile, block.store_sums(sums, dtype_of<Sum>()));
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column) {
          y(row, column) = with_addend<Y>(problem, block.weights, addend,
                                          sums[row * columns + column], row, column);
        }
      }
    });
    apply_epilogue<Y>(problem.node, tile);
  });
}

}  // namespace lamina::matmul
