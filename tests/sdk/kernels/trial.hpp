// A convolution to test the kernel library with, and a naive evaluation of its definition.
#pragma once

#include <optional>
#include <random>
#include <vector>

#include "lamina/kernels/any_view.hpp"

namespace lamina::testing {

class Dice {
 public:
  explicit Dice(unsigned seed) : bits_(seed) {}
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(bits_() % static_cast<uint64_t>(high - low + 1));
  }
  template <class T = int64_t>
  T one_of(std::initializer_list<std::type_identity_t<T>> values) {
    return values.begin()[between(0, std::ssize(values) - 1)];
  }
  bool one_in(int64_t count) { return between(1, count) == 1; }

 private:
  std::mt19937_64 bits_;
};

// A tensor inside a larger buffer, which ends as soon after it as a kernel may read.
class Buffer {
 public:
  Buffer() = default;
  // `order` lists the axes from outermost to innermost. Some strides get gaps.
  Buffer(DType dtype, const Dims& shape, const Dims& order, Dice& dice);

  // Fills it with whole numbers. Those keep even sums of floats exact.
  void fill(int64_t low, int64_t high, Dice& dice);
  double get(const Dims& index) const;
  void set(const Dims& index, double value);
  AnyView view() const;

  DType dtype = DType::unknown;
  Dims shape, strides;
  std::vector<std::byte> bytes;
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
};

// A convolution, with all of its operands. Those of unknown type are absent.
struct Trial {
  Buffer x, weights, bias, y, table, residual;
  Dims stride, dilation, pad;
  int64_t groups = 1;
  float alpha = 1;
  bool has_constant_weights = true, exact = false;
  lamina_epilogue epilogue{sizeof epilogue, -infinity, infinity};
  double tolerance = 0;                // For floats whose sums are not exact.
  std::optional<double> known_result;  // If set, this stands in for every result of the definition.

  static constexpr float infinity = std::numeric_limits<float>::infinity();
};

// Returns y with the results that the definition gives.
Buffer by_definition(const Trial& trial);

}  // namespace lamina::testing
