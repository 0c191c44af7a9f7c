// On Helium the compiler vectorizes the SDK's loops of one lane. These must keep the bits of
// lamina/abi/arithmetic.h, and leave the elements after a row alone.
#include "vector_loops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "vector_loops.cpp"
#include "lamina/kernels/simd.hpp"

#include "lamina/kernels/map-inl.hpp"
#include "lamina/kernels/reductions-inl.hpp"

namespace lamina::testing {
namespace {

using namespace lamina::HWY_NAMESPACE;

constexpr int64_t longest = 70, room = 3 * longest;

bool adds_bytes(Dice& dice) {
  const int64_t count = dice.between(1, longest), stride = dice.one_of({1, 1, 0, 3});
  std::vector<uint8_t> a(room), b(room);
  for (uint8_t& value : a) value = static_cast<uint8_t>(dice.between(0, 255));
  for (uint8_t& value : b) value = static_cast<uint8_t>(dice.between(0, 255));
  // Half of these sums are ties, and the zero point may be odd.
  const lamina_grid grid{static_cast<int32_t>(dice.between(0, 255)), 9, 240};
  std::vector<uint8_t> expected = a;
  for (int64_t i = 0; i < count; ++i)
    expected[i] = static_cast<uint8_t>(lamina_add(a[i] - 100, 0.5F, b[i * stride] - 7, -1, grid));
  const Plane in_place{a.data(), DType::u8, 0, 1};
  map<uint8_t, uint8_t, uint8_t>({1, count}, Limits::of(grid),
                                 [](Floats p, Floats q) { return (p - 100) * 0.5F - (q - 7); },
                                 in_place, in_place, {b.data(), DType::u8, 0, stride});
  return a == expected;
}

bool takes_extreme_floats() {
  constexpr int count = 5;
  float x[count] = {std::numeric_limits<float>::quiet_NaN(), infinity, -infinity, 0x1p-140F, 2.5F};
  float doubled[count];
  int16_t rounded[count];
  const lamina_grid grid{1, -300, 300};
  const auto twice = [](Floats value) { return value * 2; };
  map<int16_t, float>({1, count}, Limits::of(grid), twice, {rounded, DType::i16, 0, 1},
                      {x, DType::f32, 0, 1});
  map<float, float>({1, count}, {}, twice, {doubled, DType::f32, 0, 1}, {x, DType::f32, 0, 1});
  return std::ranges::equal(rounded, std::array{-300, 300, -300, 1, 6}) && doubled[3] == 0x1p-139F;
}

bool adds_channels(Dice& dice) {
  const int64_t channels = dice.between(2, longest), pixels = dice.between(1, 300);
  std::vector<uint8_t> x(channels * pixels + LAMINA_OVERREAD_BYTES);
  for (uint8_t& value : x) value = static_cast<uint8_t>(dice.between(0, 255));
  std::vector<int64_t> sums(room, 5), expected = sums;
  for (int64_t i = 0; i < channels * pixels; ++i) expected[i % channels] += x[i];
  add_rows<false>({channels, pixels}, {x.data(), DType::u8, 1, channels}, sums.data(), nullptr);
  return sums == expected;
}

}  // namespace

const char* fault_in_vector_loops(Dice& dice) {
  if (!adds_bytes(dice)) return "map() adds bytes wrongly";
  if (!takes_extreme_floats()) return "map() mistakes NaN, an infinity or a subnormal float";
  return adds_channels(dice) ? nullptr : "add_rows() gives wrong sums";
}

}  // namespace lamina::testing
