#include "kernels/problem.hpp"

#include <algorithm>

#include "lamina/arithmetic.hpp"

namespace lamina::kernels {
namespace {

bool is_one_of(const lamina_view& view, DType one, DType other) {
  return DType{view.dtype} == one || DType{view.dtype} == other;
}

bool has_extents_of(const lamina_view& view, const lamina_view& y) {
  return view.rank == y.rank && std::equal(y.extent, y.extent + y.rank, view.extent);
}

int32_t zero_point_of(const lamina_view& view) {
  return view.quantization.zero_points == nullptr ? 0 : view.quantization.zero_points[0];
}

bool is_rounded(const lamina_view& y) { return is_one_of(y, DType::u8, DType::i16); }

const char* check_shapes(const lamina_convolution& call) {
  const lamina_view &x = *call.x, &w = *call.weights, &y = *call.y;
  if (x.rank < 2 || x.rank > 2 + LAMINA_MAX_WINDOW_RANK) return "x must have 2 to 5 axes";
  if (y.rank != x.rank || y.extent[0] != x.extent[0]) return "y must have the rank and batch of x";
  if (w.rank != 2 && w.rank != x.rank) return "the weights must have 2 axes, or as many as x";
  if (w.extent[0] != y.extent[1]) return "the weights must have a filter for each channel of y";
  for (int axis = 0; axis < x.rank - 2; ++axis) {
    if (call.stride[axis] < 0 || call.dilation[axis] < 0) return "a stride or dilation is negative";
  }
  if (call.group_outputs < 0) return "group_outputs is negative";
  if (call.group_outputs == 0) {
    if (x.extent[1] != w.extent[1]) return "x and the weights must have the same input channels";
  } else if (y.extent[1] > 0) {
    const int64_t first = y.origin[1] / call.group_outputs;
    const int64_t last = (y.origin[1] + y.extent[1] - 1) / call.group_outputs;
    if (first * w.extent[1] < x.origin[1] || (last + 1) * w.extent[1] > x.origin[1] + x.extent[1]) {
      return "x lacks input channels of the groups that y holds";
    }
  }
  if (call.bias && (call.bias->rank != 1 || call.bias->extent[0] != y.extent[1])) {
    return "the bias must have one value for each channel of y";
  }
  if (call.carried && !has_extents_of(*call.carried, y)) {
    return "the carried sums must have the extents of y";
  }
  return nullptr;
}

const char* check_types(const lamina_convolution& call) {
  const lamina_view &x = *call.x, &w = *call.weights, &y = *call.y;
  const auto is_sums = [&](const lamina_view* view) {
    return view == nullptr || (x.dtype == LAMINA_F32 ? view->dtype == LAMINA_F32
                                                     : is_one_of(*view, DType::i32, DType::i64));
  };
  if (x.dtype != LAMINA_F32 && !is_rounded(x)) return "x must be float32, uint8 or int16";
  const bool has_bytes = is_one_of(w, DType::i8, DType::u8);
  if (x.dtype == LAMINA_U8 ? !has_bytes
                           : w.dtype != LAMINA_I16 &&
                                 (x.dtype == LAMINA_I16 || (!has_bytes && w.dtype != LAMINA_F32))) {
    return "the type of the weights does not go with that of x";
  }
  if (!is_sums(call.bias)) return "the type of the bias does not go with that of x";
  if (!is_sums(call.carried)) return "the type of the carried sums does not go with that of x";
  if (!is_sums(&y) && !(is_rounded(x) && is_rounded(y))) {
    return "the type of y does not go with that of x";
  }
  const lamina_quantization& scales = w.quantization;
  if (scales.count > 1 && (scales.axis != 0 || scales.count < w.extent[0])) {
    return "the weights must have one scale, or one for each output channel";
  }
  if (x.quantization.count > 1) return "x must have one scale";
  bool are_held = holds(DType{x.dtype}, zero_point_of(x));
  for (int64_t channel = 0; scales.zero_points && channel < scales.count; ++channel) {
    are_held = are_held && holds(DType{w.dtype}, scales.zero_points[channel]);
  }
  if (!are_held) return "a zero point lies outside the type of its operand";
  if (is_rounded(y) &&
      (x.quantization.count != 1 || y.quantization.count != 1 || scales.count < 1)) {
    return "a quantized y needs one scale, and so does x, and the weights need scales";
  }
  return nullptr;
}

// The whole operands of `prepare` come without a table and a residual, and have no data.
const char* check_epilogue(const lamina_convolution& call) {
  const lamina_view &y = *call.y, *table = call.table, *residual = call.residual;
  if (!call.epilogue || !y.data || is_one_of(y, DType::i32, DType::i64)) return nullptr;
  if (call.epilogue->has_residual &&
      (!residual || residual->dtype != y.dtype || !has_extents_of(*residual, y))) {
    return "the residual must have the extents and the type of y";
  }
  if (!call.epilogue->has_table || y.dtype != LAMINA_U8) return nullptr;
  const bool is_table =
      table && table->dtype == LAMINA_U8 &&
      (table->rank == 1 || (table->rank == 2 && table->extent[0] == y.extent[1])) &&
      table->extent[table->rank - 1] == 256 && table->stride[table->rank - 1] == 1;
  return is_table ? nullptr : "the table must be 256 adjacent bytes, or that for each channel of y";
}

Image image_of(const lamina_view* view) {
  if (view == nullptr) return {};
  const int64_t bytes = size_of(DType{view->dtype});
  Image image{static_cast<uint8_t*>(view->data),
              DType{view->dtype},
              view->extent[1],
              view->stride[1] * bytes,
              per_axis(view->extent, view->rank, 1),
              per_axis(view->stride, view->rank, 0)};
  for (int64_t& stride : image.stride) stride *= bytes;
  return image;
}

Filters filters_of(const lamina_view& view) {
  Filters filters{view.data,
                  DType{view.dtype},
                  view.extent[1],
                  view.stride[0],
                  view.stride[1],
                  per_axis(view.extent, view.rank, 1),
                  per_axis(view.stride, view.rank, 0),
                  view.quantization,
                  view.origin[1]};
  filters.size[batch] = 1;
  return filters;
}

PerAxis of_window(const int64_t* values, int rank) {
  PerAxis spread{1, 1, 1, 1};
  for (int axis = 2; axis < rank; ++axis) {
    spread[axis_count - rank + axis] = std::max<int64_t>(values[axis - 2], 1);
  }
  return spread;
}

template <class T>
void describe_grids(const lamina_view& y, const lamina_epilogue* fused, Epilogue& epilogue) {
  const Grid<T> grid(y.quantization.scales[0], zero_point_of(y));
  epilogue.grid = fused ? grid.clamped(fused->low, fused->high) : grid;
  if (!fused || !fused->has_residual) return;
  epilogue.sum_grid =
      Grid<T>(fused->sum_scale, fused->sum_zero_point).clamped(fused->sum_low, fused->sum_high);
  epilogue.addend_zero_point = fused->addend_zero_point;
  epilogue.residual_zero_point = fused->residual_zero_point;
  epilogue.addend_multiplier = fused->addend_scale / fused->sum_scale;
  epilogue.residual_multiplier = fused->residual_scale / fused->sum_scale;
}

}  // namespace

PerAxis per_axis(const int64_t* values, int rank, int64_t absent) {
  PerAxis spread{values[0], absent, absent, absent};
  for (int axis = 2; axis < rank; ++axis) spread[axis_count - rank + axis] = values[axis];
  return spread;
}

const char* Problem::check(const lamina_convolution& call) {
  if (!call.x || !call.weights || !call.y) return "x, the weights and y are all needed";
  for (const auto part : {check_shapes, check_types, check_epilogue}) {
    if (const char* fault = part(call)) return fault;
  }
  return nullptr;
}

Problem::Problem(const lamina_convolution& checked)
    : x(image_of(checked.x)),
      y(image_of(checked.y)),
      carried(image_of(checked.carried)),
      w(filters_of(*checked.weights)),
      bias(checked.bias),
      stride(of_window(checked.stride, checked.x->rank)),
      dilation(of_window(checked.dilation, checked.x->rank)),
      pad(per_axis(checked.x->pad_before, checked.x->rank, 0)),
      group_outputs(checked.group_outputs),
      first_input(checked.x->origin[1]),
      first_output(checked.y->origin[1]),
      x_zero_point(is_quantized() ? zero_point_of(*checked.x) : 0),
      alpha(checked.alpha),
      is_exact(checked.exact) {
  pad[batch] = 0;
  if (stores_sums()) return;
  const lamina_epilogue* fused = checked.epilogue;
  if (fused && fused->has_residual) residual = image_of(checked.residual);
  if (!is_quantized()) {
    epilogue = fused ? Epilogue{fused->low, fused->high, fused->sum_low, fused->sum_high}
                     : Epilogue{-infinity, infinity};
    return;
  }
  x_scale = checked.x->quantization.scales[0];
  y_scale = checked.y->quantization.scales[0];
  if (y.dtype == DType::i16) {
    describe_grids<int16_t>(*checked.y, fused, epilogue);
    return;
  }
  describe_grids<uint8_t>(*checked.y, fused, epilogue);
  if (fused && fused->has_table && checked.table) {
    epilogue.table = static_cast<const uint8_t*>(checked.table->data);
    epilogue.table_pitch = checked.table->rank == 2 ? checked.table->stride[0] : 0;
  }
}

bool Problem::is_unpadded() const {
  for (int axis = depth; axis < axis_count; ++axis) {
    if (pad[axis] > 0 || span(axis, y.extent[axis]) - pad[axis] > x.extent[axis]) return false;
  }
  return true;
}

int64_t Problem::rest_of_group(int64_t channel) const {
  const int64_t rest = y.channels - channel;
  if (group_outputs == 0) return rest;
  return std::min(rest, group_outputs - (first_output + channel) % group_outputs);
}

float Problem::float_bias(int64_t channel) const {
  return bias ? static_cast<const float*>(bias->data)[channel * bias->stride[0]] : 0;
}

int64_t Problem::integer_bias(int64_t channel) const {
  if (bias == nullptr) return 0;
  const int64_t index = channel * bias->stride[0];
  return bias->dtype == LAMINA_I32 ? static_cast<const int32_t*>(bias->data)[index]
                                   : static_cast<const int64_t*>(bias->data)[index];
}

}  // namespace lamina::kernels
