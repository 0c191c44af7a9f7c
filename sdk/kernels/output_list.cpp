#include "kernels/output_list.hpp"

#include <cmath>
#include <limits>

#include "lamina/arithmetic.hpp"

namespace lamina::kernels {
namespace {

Bounds bounds_of(const lamina_grid& grid, DType dtype) {
  const auto repeated = [](int32_t value, uint32_t mask) {
    return (static_cast<uint32_t>(value) & mask) * (UINT32_MAX / mask);
  };
  if (dtype == DType::u8) {
    return {repeated(grid.zero_point, 0xFFFF), repeated(grid.low, 0xFF), repeated(grid.high, 0xFF),
            0x1.8p23F + static_cast<float>(grid.zero_point & ~1),
            grid.low > 0 || grid.high < UINT8_MAX};
  }
  return {static_cast<uint32_t>(grid.zero_point), repeated(grid.low, 0xFFFF),
          repeated(grid.high, 0xFFFF), 0, grid.low > INT16_MIN || grid.high < INT16_MAX};
}

}  // namespace

bool is_tunable(const Problem& problem) {
  const Image &y = problem.y, &carried = problem.carried;
  if (!y.has_adjacent_channels() || !carried.has_adjacent_channels()) return false;
  if (!problem.is_quantized()) return true;
  // Wide sums meet only int64, and int32 never meets int64.
  const bool has_int32 = y.dtype == DType::i32 || carried.dtype == DType::i32;
  const bool has_int64 = y.dtype == DType::i64 || carried.dtype == DType::i64;
  if (has_int32 && (has_int64 || problem.x.dtype == DType::i16)) return false;
  if (problem.stores_sums()) return true;
  const Epilogue& epilogue = problem.epilogue;
  if (!holds(y.dtype, epilogue.grid.zero_point)) return false;
  // The sum with the residual is rounded before it is clamped, and so must fit int32.
  return !problem.residual ||
         (holds(y.dtype, epilogue.sum_grid.zero_point) &&
          holds(y.dtype, epilogue.addend_zero_point) &&
          holds(y.dtype, epilogue.residual_zero_point) &&
          std::abs(epilogue.addend_multiplier) + std::abs(epilogue.residual_multiplier) < 0x1p14F);
}

OutputList::OutputList(Arena& scratch, int64_t pixels, int64_t channels)
    : stage_(scratch.take<OutputStage>(1)),
      outputs_(scratch.take<uint8_t*>(pixels)),
      residuals_(scratch.take<uint8_t*>(pixels)),
      carried_(scratch.take<uint8_t*>(pixels)),
      discarded_(scratch.take<uint8_t>(channels * 8 + LAMINA_OVERREAD_BYTES)) {}

void OutputList::begin(const Problem& problem, const MicroKernels& kernels) {
  problem_ = &problem;
  kernels_ = &kernels;
  const Epilogue& epilogue = problem.epilogue;
  OutputStage& stage = *stage_;
  stage.dtype = problem.y.dtype;
  stage.carried = problem.carried.dtype;
  stage.has_residual = static_cast<bool>(problem.residual);
  stage.first_channel = static_cast<ptrdiff_t>(problem.first_output);
  stage.alpha = problem.alpha;
  stage.epilogue = epilogue;
  if (!problem.is_quantized()) {
    stage.has_only_table = stage.has_only_residual = false;
    stage.is_plain = !problem.carried && problem.alpha == 1;
    stage.bounds.clamps = epilogue.low > -infinity || epilogue.high < infinity;
    return;
  }
  stage.is_plain =
      !problem.stores_sums() && !problem.carried && !problem.residual && !epilogue.table;
  const bool gives_bytes = stage.dtype == DType::u8 && !problem.carried;
  stage.has_only_table =
      gives_bytes && epilogue.table && epilogue.table_pitch == 0 && !problem.residual;
  stage.has_only_residual = gives_bytes && problem.residual && !epilogue.table &&
                            epilogue.addend_zero_point == epilogue.grid.zero_point;
  stage.least_addend = epilogue.grid.low - epilogue.grid.zero_point;
  stage.most_addend = epilogue.grid.high - epilogue.grid.zero_point;
  stage.has_small_sum =
      std::abs(epilogue.addend_multiplier) + std::abs(epilogue.residual_multiplier) < 125;
  stage.bounds = bounds_of(epilogue.grid, stage.dtype);
  stage.sum_bounds = bounds_of(epilogue.sum_grid, stage.dtype);
  stage.permutes_bytes = kernels.permutes_bytes;
  if (!epilogue.table || epilogue.table_pitch != 0) return;
  if (kernels.permutes_bytes) {
    std::copy_n(epilogue.table, sizeof stage.table, stage.table);
  } else {
    kernels.arrange_table(epilogue.table, stage.table);
  }
}

void OutputList::add(const PerAxis& first, int64_t count, int64_t rows) {
  const auto list = [&](uint8_t** pointers, const Image& image) {
    if (image)
      kernels_->list_pointers(const_cast<const uint8_t**>(pointers) + size_, image.at(first),
                              series(count, image.stride[width]),
                              series(rows, image.stride[height]));
  };
  list(outputs_, problem_->y);
  list(residuals_, problem_->residual);
  list(carried_, problem_->carried);
  size_ += count * rows;
}

void OutputList::add_discarded(int64_t count) {
  for (; count > 0; --count, ++size_) {
    outputs_[size_] = residuals_[size_] = carried_[size_] = discarded_;
  }
}

int64_t OutputList::pad(int64_t first, int mr) {
  const auto count = static_cast<int>(size_ - first);
  add_discarded((mr - count % mr) % mr);
  return count;
}

}  // namespace lamina::kernels
