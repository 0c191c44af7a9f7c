#pragma once

#include <bit>
#include <cstdint>

namespace lamina::norm {

// ln(x) for a positive x, to 1e-11. Unlike libm's it gives the same bits on every machine.
inline double logarithm(double x) {
  // x = 2^n * m with m between sqrt(1/2) and sqrt(2), and ln(m) = 2 * atanh((m - 1) / (m + 1)).
  const auto bits = std::bit_cast<uint64_t>(x);
  const int64_t n = static_cast<int64_t>(bits - std::bit_cast<uint64_t>(0.7071067811865476)) >> 52;
  const auto m = std::bit_cast<double>(bits - (static_cast<uint64_t>(n) << 52));
  const double t = (m - 1) / (m + 1);
  double series = 0;
  for (int power = 13; power > 0; power -= 2) series = series * (t * t) + 1.0 / power;
  return static_cast<double>(n) * 0.6931471805599453 + 2 * t * series + (x - x);  // Keeps NaN.
}

}  // namespace lamina::norm
