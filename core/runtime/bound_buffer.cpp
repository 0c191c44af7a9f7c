#include "core/runtime/bound_buffer.hpp"

#include "core/base/address_space.hpp"
#include "core/base/saturating.hpp"

namespace lamina::core {
namespace {

constexpr int64_t largest_stride = int64_t{1} << 40;

Dims element_strides(const lamina_io& io, DType dtype, const int64_t* strides, bool is_input) {
  const Dims shape = io.shape;
  Dims result = dense_strides(shape);
  for (int axis = 0; strides != nullptr && axis < shape.size(); ++axis) {
    if (shape[axis] <= 1) continue;
    const int64_t stride = strides[axis];
    const char* fault =
        stride % size_of(dtype) != 0 ? "which is no multiple of an element's size"
        : stride <= 0 && !is_input   ? "but an output's must be positive"
        : stride > largest_stride / shape[axis] || stride < -largest_stride / shape[axis]
            ? "which spans more than 1 TiB"
            : nullptr;
    if (fault != nullptr) {
      fail("axis {} of {} has a stride of {} bytes, {}", axis, in_quotes(io.name), stride, fault);
    }
    result[axis] = stride / size_of(dtype);
  }
  return result;
}

}  // namespace

void check_io_index(int index, size_t count, const char* kind) {
  check(index >= 0 && index < count, "there is no {} {}: the model has {}", kind, index, count);
}

void check_frame(const lamina_io& io, Preprocessing::Format format, const BoundBuffer& buffer) {
  const Dims& steps = buffer.strides;
  if (format == Preprocessing::Format::i420 && buffer.data != nullptr && steps.size() == 3 &&
      steps[1] != io.shape.dims[2] * steps[2]) {
    fail("the rows of {} have gaps, so its i420 frame must be bound plane by plane",
         in_quotes(io.name));
  }
}

BoundBuffer checked_buffer(const lamina_io& io, Storage::Kind kind, const void* data,
                           const int64_t* strides) {
  const DType dtype{kind == Storage::Kind::raw_output ? io.raw_dtype : io.dtype};
  if (dtype == DType::unknown) fail("output {} has no integers behind it", in_quotes(io.name));
  if (reinterpret_cast<uintptr_t>(data) % size_of(dtype) != 0) {
    fail("the buffer of {} is not aligned to its {} elements", in_quotes(io.name), dtype);
  }
  BoundBuffer buffer{static_cast<std::byte*>(const_cast<void*>(data)),
                     element_strides(io, dtype, strides, kind == Storage::Kind::input)};
  if (data == nullptr || io.bytes == 0) return buffer;
  Reach reach(0);
  for (int axis = 0; axis < io.shape.rank; ++axis)
    reach.add_axis(io.shape.dims[axis], buffer.strides[axis]);
  const int64_t bytes = (reach.highest - reach.lowest + 1) * size_of(dtype);
  // The name is quoted only for a refusal, since binding a frame should not allocate.
  if (bytes > largest_object_bytes) {
    check_addressable(bytes, "with these strides, the buffer of {}", in_quotes(io.name));
  }
  buffer.begin = reinterpret_cast<uintptr_t>(buffer.data + reach.lowest * size_of(dtype));
  buffer.end = buffer.begin + bytes;
  return buffer;
}

}  // namespace lamina::core
