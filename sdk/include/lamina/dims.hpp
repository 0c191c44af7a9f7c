#pragma once

#include <cstdint>
#include <initializer_list>
#include <stdexcept>

#include "lamina/abi/tensor.h"

namespace lamina {

inline constexpr int max_rank = LAMINA_MAX_RANK;

namespace detail {

[[noreturn, gnu::cold, gnu::noinline]] inline void refuse_axis() {
  throw std::length_error(max_rank == 8 ? "a tensor may have at most 8 axes"
                                        : "it needs more axes than the firmware's MAX_RANK");
}
[[noreturn, gnu::cold, gnu::noinline]] inline void refuse_product() {
  throw std::overflow_error("a shape has more than 2^63 elements");
}

}  // namespace detail

// One integer per axis: a shape, strides, an index or an order of axes. It never allocates, so
// kernels may use it.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(of(values)) {}
  Dims(const lamina_shape& shape) : shape_(shape) {}

  template <class Range>
  static Dims of(const Range& values) {
    Dims dims;
    for (const auto value : values) dims.push_back(static_cast<int64_t>(value));
    return dims;
  }
  static Dims of(const int64_t* values, int count) {
    Dims dims;
    for (int i = 0; i < count; ++i) dims.push_back(values[i]);
    return dims;
  }
  static Dims filled(int count, int64_t value) {
    Dims dims;
    for (int i = 0; i < count; ++i) dims.push_back(value);
    return dims;
  }
  // 0, 1, ..., count - 1
  static Dims iota(int count) {
    Dims dims;
    for (int i = 0; i < count; ++i) dims.push_back(i);
    return dims;
  }

  int size() const { return shape_.rank; }
  bool empty() const { return shape_.rank == 0; }
  int64_t& operator[](int64_t axis) { return shape_.dims[axis]; }
  int64_t operator[](int64_t axis) const { return shape_.dims[axis]; }
  int64_t& back() { return shape_.dims[shape_.rank - 1]; }
  int64_t back() const { return shape_.dims[shape_.rank - 1]; }
  int64_t* begin() { return shape_.dims; }
  int64_t* end() { return shape_.dims + shape_.rank; }
  const int64_t* begin() const { return shape_.dims; }
  const int64_t* end() const { return shape_.dims + shape_.rank; }
  const lamina_shape& abi() const { return shape_; }

  void push_back(int64_t value) {
    if (shape_.rank >= max_rank) detail::refuse_axis();
    shape_.dims[shape_.rank++] = value;
  }
  // The axes first <= a < last.
  Dims slice(int first, int last) const { return of(begin() + first, last - first); }
  Dims slice(int first) const { return slice(first, size()); }

  // For a shape, its number of elements.
  int64_t product() const {
    int64_t product = 1;
    for (const int64_t value : *this) {
      if (__builtin_mul_overflow(product, value, &product)) detail::refuse_product();
    }
    return product;
  }

  friend bool operator==(const Dims& a, const Dims& b) {
    if (a.size() != b.size()) return false;
    for (int axis = 0; axis < a.size(); ++axis) {
      if (a[axis] != b[axis]) return false;
    }
    return true;
  }

 private:
  lamina_shape shape_{};
};

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

// Returns the strides of a tensor that has no gaps. `order` lists its axes from outermost to
// innermost.
inline Dims dense_strides(const Dims& shape, const Dims& order) {
  Dims strides = shape;
  int64_t stride = 1;
  for (int i = order.size() - 1; i >= 0; --i) {
    strides[order[i]] = stride;
    stride *= shape[order[i]];
  }
  return strides;
}
inline Dims dense_strides(const Dims& shape) {
  return dense_strides(shape, Dims::iota(shape.size()));
}

// The order of axes that puts axis 1 innermost: 0, 2, 3, 1 for four.
inline Dims channels_last(int rank) {
  Dims order;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis != 1) order.push_back(axis);
  }
  if (rank > 1) order.push_back(1);
  return order;
}

inline int64_t dot(const Dims& index, const int64_t* strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

// Steps to the next index in row-major order. After the last one it returns false, back at zero.
inline bool advance(Dims& index, const Dims& extent) {
  for (int axis = extent.size() - 1; axis >= 0; --axis) {
    if (++index[axis] < extent[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

template <class Visit>
void for_each_index(const Dims& extent, Visit&& visit) {
  if (extent.product() == 0) return;
  Dims index = Dims::filled(extent.size(), 0);
  do {
    visit(static_cast<const Dims&>(index));
  } while (advance(index, extent));
}

}  // namespace lamina
