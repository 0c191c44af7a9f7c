#include <algorithm>
#include <cmath>

#include "core/importer/onnx/quantized_constants.hpp"
#include "core/importer/tflite/file.hpp"
#include "core/io/half.hpp"

namespace lamina::core::tflite {
namespace {

using file::TensorType;

// 16-bit floats are widened to f32, and 4-bit integers to int8.
DType dtype_of_stored(TensorType type) {
  switch (type) {
    case TensorType::FLOAT32:
    case TensorType::FLOAT16:
    case TensorType::BFLOAT16: return DType::f32;
    case TensorType::FLOAT64: return DType::f64;
    case TensorType::BOOL: return DType::boolean;
    case TensorType::INT4:
    case TensorType::INT8: return DType::i8;
    case TensorType::UINT8: return DType::u8;
    case TensorType::INT16: return DType::i16;
    case TensorType::UINT16: return DType::u16;
    case TensorType::INT32: return DType::i32;
    case TensorType::UINT32: return DType::u32;
    case TensorType::INT64: return DType::i64;
    case TensorType::UINT64: return DType::u64;
    default: break;
  }
  const std::string name = file::EnumNameTensorType(type);
  fail("has the type {}, which no layer takes",
       name.empty() ? fmt::format("{}", static_cast<int>(type)) : name);
}

Array read_values(TensorType type, const Tensor& tensor, std::string_view data) {
  const int64_t count = tensor.shape.product();
  const bool is_half = type == TensorType::FLOAT16 || type == TensorType::BFLOAT16;
  const int64_t bytes = is_half                    ? 2 * count
                        : type == TensorType::INT4 ? ceil_div(count, 2)
                                                   : tensor.bytes();
  check(std::ssize(data) >= bytes, "is {}, which takes {} bytes, but its buffer has {}",
        tensor.shape, bytes, data.size());
  if (is_half) {
    return widen_halves(data.data(), tensor.shape,
                        type == TensorType::FLOAT16 ? HalfFormat::float16 : HalfFormat::bfloat16);
  }
  Array values = Array::zeros(tensor.dtype, tensor.shape);
  const auto byte = [&](int64_t at) { return static_cast<uint8_t>(data[at]); };
  if (type == TensorType::INT4) {
    int8_t* wide = values.data.as<int8_t>().data();
    for (int64_t i = 0; i < count; ++i) wide[i] = ((byte(i / 2) >> i % 2 * 4 & 15) ^ 8) - 8;
  } else if (type == TensorType::BOOL) {
    for (int64_t i = 0; i < count; ++i) values.data.as<bool>()[i] = byte(i) != 0;
  } else if (bytes > 0) {
    std::memcpy(values.data.data(), data.data(), bytes);
  }
  return values;
}

Blob read_sparse(const file::Tensor& stored, const Tensor& tensor, std::string_view data,
                 Budget& budget) {
  budget.spend(tensor.bytes());
  const std::vector<int64_t> places = sparse_places(*stored.sparsity(), tensor.shape, budget);
  const Array listed = read_values(stored.type(), {"", tensor.dtype, {std::ssize(places)}}, data);
  const Blob dense = Blob::zeros(tensor.bytes());
  const int64_t width = size_of(tensor.dtype);
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    std::memcpy(dense.data() + places[i] * width, listed.data.data() + i * width, width);
  }
  return dense;
}

Quantization read_quantization(const file::QuantizationParameters* stored, const Tensor& tensor) {
  if (stored == nullptr || tensor.dtype == DType::f32 || tensor.dtype == DType::f64 ||
      tensor.dtype == DType::boolean) {
    return {};
  }
  check(stored->details_type() == 0, "is quantized in blocks, or in a way of its own");
  Quantization q{list_of(stored->scale())};
  // A scale of 0 means that the tensor is not quantized, except that converters also give that
  // scale to a recurrent layer's state of zeros.
  const auto is_zero = [](char byte) { return byte == 0; };
  const std::span<const char> bytes = tensor.data.as<const char>();
  const bool is_zero_state = tensor.dtype == DType::i16 && tensor.is_constant() &&
                             std::all_of(bytes.begin(), bytes.end(), is_zero);
  if (q.scales.empty() || (q.scales == std::vector<float>{0} && !is_zero_state)) return {};
  for (const float scale : q.scales) {
    check(scale >= 0 && std::isfinite(scale), "has the scale {:g}", scale);
  }
  const auto [low, high] = onnx::integer_range(tensor.dtype);
  for (const int64_t zero_point : list_of(stored->zero_point())) {
    check(zero_point >= low && zero_point <= high, "has the zero point {}, which {} does not hold",
          zero_point, tensor.dtype);
    q.zero_points.push_back(static_cast<int32_t>(zero_point));
  }
  if (q.zero_points.size() <= 1) q.zero_points.resize(q.scales.size(), q.zero_point());
  check(q.zero_points.size() == q.scales.size(), "has {} scales, but {} zero points",
        q.scales.size(), q.zero_points.size());
  if (q.scales.size() == 1) return q;
  // Converters give a depthwise layer's bias the axis of its weights.
  q.axis = tensor.shape.size() == 1 ? 0 : stored->quantized_dimension();
  check(tensor.is_constant(), "has a scale per channel, but is no constant");
  check(q.axis >= 0 && q.axis < tensor.shape.size() && tensor.shape[q.axis] == std::ssize(q.scales),
        "has {} scales for axis {} of {}", q.scales.size(), q.axis, tensor.shape);
  return q;
}

void make_real(Tensor& tensor, const Quantization& q) {
  const QdqEncoding encoding{tensor.dtype, q};
  if (tensor.is_constant()) tensor.data = onnx::dequantized(tensor.values(), encoding).data;
  const bool has_zero_scale = std::find(q.scales.begin(), q.scales.end(), 0.0F) != q.scales.end();
  if (!has_zero_scale && (size_of(encoding.dtype) <= 2 || encoding.dtype == DType::i32))
    tensor.encoding = encoding;
  tensor.dtype = DType::f32;
}

}  // namespace

void read_tensor(const file::Tensor& stored, std::string_view data, Budget& budget,
                 Tensor& tensor) {
  check(length(stored.shape()) <= max_rank, "has {} axes; the limit is {}", length(stored.shape()),
        max_rank);
  tensor.shape = Dims::of(list_of(stored.shape()));
  tensor.dtype = dtype_of_stored(stored.type());
  check(!stored.is_variable(),
        "is a variable, which may serve only as the state of one fused LSTM: convert the model "
        "with the state as an input and an output, and give that pair to --state");
  if (stored.sparsity() != nullptr) {
    tensor.data = read_sparse(stored, tensor, data, budget);
  } else if (!data.empty()) {
    budget.spend(8 * std::min(tensor.bytes(), std::ssize(data)));
    tensor.data = read_values(stored.type(), tensor, data).data;
  }
  if (stored.quantization() != nullptr) {
    budget.spend(8 * (int64_t{length(stored.quantization()->scale())} +
                      length(stored.quantization()->zero_point())));
  }
  const Quantization q = read_quantization(stored.quantization(), tensor);
  if (size_of(tensor.dtype) > 2 && !tensor.is_constant()) {
    tensor.quantization = q;
  } else if (q) {
    make_real(tensor, q);
  }
}

}  // namespace lamina::core::tflite
