#include "core/io/tensors.hpp"

#include <algorithm>

#include "core/base/files.hpp"
#include "core/base/paths.hpp"
#include "core/io/npy.hpp"
#include "core/io/npz.hpp"
#include "core/io/tensor_proto.hpp"

namespace lamina::core {
namespace {

bool is_float(DType dtype) { return dtype == DType::f32 || dtype == DType::f64; }

}  // namespace

bool is_described_tensor_file(const std::string& path) {
  return extension_of(path) == ".npy" || extension_of(path) == ".pb" ||
         !NpzPath::parse(path).file.empty();
}

Array read_tensor_file(const std::string& path) {
  if (const NpzPath archive = NpzPath::parse(path); !archive.file.empty()) return read_npz(archive);
  const Blob bytes = read_file(path);
  return extension_of(path) == ".pb" ? onnx::read_tensor(as_text(bytes), path)
                                     : parse_npy(bytes, path);
}

std::string array_for(const std::string& path, const std::string& input) {
  const NpzPath archive = NpzPath::parse(path);
  if (archive.file.empty() || !archive.array.empty()) return path;
  const std::vector<std::string> names = npz_names(path);
  return std::find(names.begin(), names.end(), input) != names.end()
             ? fmt::format("{}:{}", path, input)
             : path;
}

bool is_raw_file(const std::string& path) {
  const std::string extension = extension_of(path);
  for (const char* raw : {".bin", ".raw", ".y", ".yuv", ".rgb", ".bgr", ".rgba", ".bgra", ".nv12",
                          ".nv21", ".i420", ".yuyv", ".uyvy"}) {
    if (extension == raw) return true;
  }
  return false;
}

Array read_raw_file(const std::string& path, DType dtype, const Dims& shape) {
  const Blob bytes = read_file(path);
  const int64_t each = byte_count(dtype, shape);
  check(bytes.size() > 0 || each == 0, "{} is empty", path);
  check(each == 0 ? bytes.size() == 0 : bytes.size() % each == 0,
        "{} has {} bytes, which is no multiple of the {} bytes of {} {}", path, bytes.size(), each,
        dtype, shape);
  Dims all = shape.empty() ? Dims{1} : shape;
  all[0] *= each == 0 ? 1 : bytes.size() / each;
  return dtype == DType::boolean ? Array{DType::u8, all, bytes}.cast(dtype)
                                 : Array{dtype, all, bytes};
}

Array converted(const Array& array, DType dtype) {
  if (array.dtype == dtype) {
    return {dtype, array.shape, Blob::copy_of(array.data.data(), array.data.size())};
  }
  Array result = array.cast(dtype);
  if (is_float(array.dtype) && is_float(dtype)) return result;
  const std::vector<double> before = array.to_vector<double>(), after = result.to_vector<double>();
  const auto changed = std::mismatch(before.begin(), before.end(), after.begin()).first;
  if (changed != before.end()) {
    fail("it is {}, and {} cannot hold its value {:g}", array.dtype, dtype, *changed);
  }
  return result;
}

Array join(const std::vector<Array>& samples) {
  if (samples.size() == 1) return samples[0];
  const auto shape_of = [](const Array& part) { return part.shape.empty() ? Dims{1} : part.shape; };
  Dims largest = shape_of(samples.at(0));
  for (const Array& sample : samples) {
    for (int axis = 0; axis < sample.shape.size(); ++axis) {
      largest[axis] = std::max(largest[axis], sample.shape[axis]);
    }
  }
  const DType dtype = samples[0].dtype;
  Dims shape = largest;
  shape[0] *= std::ssize(samples);
  Array all = Array::zeros(dtype, shape);
  std::byte* to = all.data.data();
  for (const Array& sample : samples) {
    copy_strided(shape_of(sample), size_of(dtype), sample.data.data(),
                 dense_strides(shape_of(sample)), to, dense_strides(largest));
    to += byte_count(dtype, largest);
  }
  return all;
}

Array dequantized(const Array& array, const Quantization& quantization) {
  if (!quantization) return array;
  Array real = array.cast(DType::f32);
  const bool per_channel = quantization.scales.size() > 1;
  const int64_t inner = per_channel ? array.shape.slice(quantization.axis + 1).product() : 1;
  int64_t index = 0;
  for (float& value : real.values<float>()) {
    const int64_t channel = per_channel ? index++ / inner % std::ssize(quantization.scales) : 0;
    value = quantization.scale(channel) *
            (value - static_cast<float>(quantization.zero_point(channel)));
  }
  return real;
}

Array random_values(DType dtype, const Dims& shape, uint32_t seed) {
  // Knuth's linear congruential generator: the standard distributions differ between libraries.
  uint64_t state = seed;
  const auto next_byte = [&] {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return static_cast<uint8_t>(state >> 56);
  };
  Array array = Array::zeros(is_float(dtype) ? DType::f32 : dtype, shape);
  if (is_float(dtype)) {
    for (float& value : array.values<float>()) value = static_cast<float>(next_byte()) / 255;
  } else if (dtype == DType::u8 || dtype == DType::i8) {
    for (uint8_t& value : array.data.as<uint8_t>()) value = next_byte();
  }
  return array.cast(dtype);
}

}  // namespace lamina::core
