// Lowers Fourier transforms to a product with a constant matrix. That is n^2 work where an FFT has
// n log n, but it runs on the matrix kernels, which are quantized and tiled. A complex tensor has a
// last axis of 2, and a real one of 1.
#include <cmath>
#include <numbers>

#include "composite/lowering.hpp"

namespace lamina::composite {
namespace {

constexpr int64_t longest_transform = 4096;

int64_t length_in(const Tensor& given) {
  require(given.count() == 1, "\"", given.name(), "\" must be one value, not ", given.shape());
  return given.ints()[0];
}

struct Transform {
  int64_t length = 0;
  int64_t points = 0;  // How many of the input's points it uses. The others count as zeros.
  int64_t parts = 1;   // 2 if the input is complex.
  bool is_inverse = false;
  bool is_one_sided = false;  // Only the first half of the spectrum is given, or wanted.

  bool gives_reals() const { return is_inverse && is_one_sided; }
  Dims result() const {
    return {is_one_sided && !is_inverse ? length / 2 + 1 : length, gives_reals() ? 1 : 2};
  }
};

// Returns the matrix with a row for each part of each point, and a column for each of the result.
Tensor fourier_matrix(NodeWriter& node, const Transform& transform) {
  const int64_t n = transform.length;
  require(n >= 1 && n <= longest_transform, "the transform's length is ", n,
          ", but must be from 1 to ", longest_transform);
  require(transform.parts == 1 || transform.parts == 2, "the last axis must be 1 or 2, not ",
          transform.parts);
  std::vector<double> cosines, sines;
  for (int64_t k = 0; k < n; ++k) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n);
    // On the axes, the rounding of pi would leave a remainder in place of zero.
    const auto exact = [&](double value) { return 4 * k % n == 0 ? std::round(value) : value; };
    cosines.push_back(exact(std::cos(angle)));
    sines.push_back(exact(transform.is_inverse ? std::sin(angle) : -std::sin(angle)));
  }
  const Dims result = transform.result();
  std::vector<float> matrix;
  for (int64_t point = 0; point < transform.points; ++point) {
    // In half of a spectrum, most points also stand for their mirror images.
    const double copies = transform.gives_reals() && 2 * point % n != 0 ? 2 : 1;
    const double gain = transform.is_inverse ? copies / static_cast<double>(n) : 1;
    for (int64_t part = 0; part < transform.parts; ++part) {
      for (int64_t k = 0; k < result[0]; ++k) {
        const double c = cosines[point * k % n], s = sines[point * k % n];
        matrix.push_back(static_cast<float>(gain * (part == 0 ? c : -s)));
        if (result[1] == 2) matrix.push_back(static_cast<float>(gain * (part == 0 ? s : c)));
      }
    }
  }
  return node.constant({transform.points * transform.parts, result.product()}, matrix);
}

struct Dft : Lowering<Dft> {
  static constexpr Id anchor{"", "DFT"};
  static constexpr const char* examples[] = {
      "input f32[1,4,1] = {1,2,3,4}; onesided=1 -> f32[1,3,2] = {10,0,-2,2,-2,0}"};

  static Tensor lower(NodeWriter& node) {
    Tensor x = node.input(0);
    const int last = x.rank() - 1;
    const int axis = x.axis(node.has_input(2) ? length_in(node.input(2))
                                              : node.attribute("axis", node.opset() < 20 ? 1 : -2));
    require(axis != last, "the last axis holds the parts of a number, and cannot be transformed");
    Transform transform{.parts = x.dim(last),
                        .is_inverse = node.attribute("inverse", false),
                        .is_one_sided = node.attribute("onesided", false)};
    transform.length = node.has_input(1)         ? length_in(node.input(1))
                       : transform.gives_reals() ? 2 * (x.dim(axis) - 1)
                                                 : x.dim(axis);
    transform.points = std::min(
        x.dim(axis), transform.gives_reals() ? transform.length / 2 + 1 : transform.length);
    const Tensor matrix = node.cast(fourier_matrix(node, transform), x.dtype());

    Dims order = Dims::iota(x.rank());
    std::swap(order[axis], order[last - 1]);
    x = node.transpose(node.slice(x, axis, 0, transform.points), order);
    Dims shape = x.shape().slice(0, last - 1);
    const Tensor y =
        node.add("MatMul", {node.reshape(x, {shape.product(), matrix.dim(0)}), matrix});
    for (const int64_t extent : transform.result()) shape.push_back(extent);
    return node.transpose(node.reshape(y, shape), order);
  }
};

// The transforms of overlapping frames are a strided convolution.
struct Stft : Lowering<Stft> {
  static constexpr Id anchor{"", "STFT"};
  static constexpr const char* examples[] = {
      "input f32[1,3,1] = {1,2,4}, i64[] = {1}, f32[2] = {1,2} -> f32[1,2,2,2] = "
      "{5,0,-3,0,10,0,-6,0}"};

  static Tensor lower(NodeWriter& node) {
    Tensor x = node.input(0);
    if (x.rank() == 2) x = node.reshape(x, {x.dim(0), x.dim(1), 1});
    require(x.rank() == 3, "the signal must be [batch, samples, 1 or 2], but it is ", x.shape());
    const Tensor window = node.optional_input(2);
    const int64_t length = node.has_input(3) ? length_in(node.input(3))
                           : window          ? window.count()
                                             : x.dim(1);
    const Transform transform{.length = length,
                              .points = length,
                              .parts = x.dim(2),
                              .is_one_sided = node.attribute("onesided", true)};
    const Tensor matrix = fourier_matrix(node, transform);
    Tensor filters =
        node.transpose(node.reshape(matrix, {length, x.dim(2), matrix.dim(1)}), {2, 1, 0});
    if (window) filters = node.add("Mul", {filters, window});
    const Tensor y = node.add("Conv", {node.transpose(x, {0, 2, 1}), filters},
                              {{"strides", Dims{length_in(node.input(1))}}});
    return node.reshape(node.transpose(y, {0, 2, 1}), {y.dim(0), y.dim(2), matrix.dim(1) / 2, 2});
  }
};

using Terms = std::array<double, 3>;

// A window that is a sum of cosines, whose amplitudes `Derived::terms()` gives.
template <class Derived>
struct CosineWindow : Lowering<CosineWindow<Derived>> {
  static Tensor lower(NodeWriter& node) {
    const int64_t size = length_in(node.input(0));
    require(size >= 1 && size <= 1 << 24, "the size is ", size, ", but must be from 1 to 2^24");
    const auto period = static_cast<double>(node.attribute("periodic", true) ? size : size - 1);
    const auto [a, b, c] = Derived::terms(node);
    std::vector<float> values;
    for (int64_t i = 0; i < size; ++i) {
      const double angle = 2 * std::numbers::pi * static_cast<double>(i) / period;
      values.push_back(static_cast<float>(a - b * std::cos(angle) + c * std::cos(2 * angle)));
    }
    return node.cast(node.constant({size}, values), DType{node.attribute("output_datatype", 1)});
  }
};
struct HannWindow : CosineWindow<HannWindow> {
  static constexpr Id anchor{"", "HannWindow"};
  static constexpr const char* examples[] = {"i64[] = {4} -> f32[4] = {0,0.5,1,0.5}"};
  static Terms terms(const Node&) { return {0.5, 0.5, 0}; }
};
struct HammingWindow : CosineWindow<HammingWindow> {
  static constexpr Id anchor{"", "HammingWindow"};
  static constexpr const char* examples[] = {"i64[] = {2}; @opset=17 -> f32[2] = {0.0869565,1}"};
  static Terms terms(const Node& node) {
    if (node.opset() < 29) return {25.0 / 46, 21.0 / 46, 0};
    return {node.attribute("alpha", 0.54), node.attribute("beta", 0.46), 0};
  }
};
struct BlackmanWindow : CosineWindow<BlackmanWindow> {
  static constexpr Id anchor{"", "BlackmanWindow"};
  static constexpr const char* examples[] = {"i64[] = {4} -> f32[4] = {0,0.34,1,0.34}"};
  static Terms terms(const Node&) { return {0.42, 0.5, 0.08}; }
};

}  // namespace

LAMINA_REGISTER(Dft, Stft, HannWindow, HammingWindow, BlackmanWindow)

}  // namespace lamina::composite
