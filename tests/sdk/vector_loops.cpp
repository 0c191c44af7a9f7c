// Compares the vector headers with scalar definitions, for the instruction set that it is given.
// test_vector_loops.py builds it for this machine and for Arm. It prints what differs.
#include <cmath>
#include <cstdio>
#include <random>
#include <string_view>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sdk/vector_loops.cpp"
#include "lamina/kernels/simd.hpp"

#include "lamina/kernels/exponential-inl.hpp"
#include "lamina/kernels/map-inl.hpp"
#include "lamina/kernels/reductions-inl.hpp"
#include "lamina/kernels/tables-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::loops::HWY_NAMESPACE {

using namespace lamina::HWY_NAMESPACE;

int failures = 0;

void expect(bool holds, const char* what, DType dtype, int64_t where) {
  if (!holds && ++failures < 20)
    std::puts(text(what, " of ", dtype, " differs at ", where).c_str());
}

template <class T>
std::vector<T> random_integers(int64_t count) {
  std::minstd_rand random(count);
  std::vector<T> values(count + LAMINA_OVERREAD_BYTES);
  for (T& value : values) value = static_cast<T>(random() >> 8);
  return values;
}

template <class T>
Plane plane_of(const std::vector<T>& values, int64_t row_stride, int64_t stride = 1) {
  return {const_cast<T*>(values.data()), dtype_of<T>(), row_stride, stride};
}

// The values lie at and beside ties, where a product with the reciprocal would round otherwise.
template <class T>
void check_quantizing(int32_t zero_point) {
  const Grid<T> grid = Grid<T>(0.0371F, zero_point).clamped(-3, 900);
  std::vector<float> x;
  for (int steps = -300; steps < 30000; steps += steps < 300 ? 1 : 97) {
    const float tie = (static_cast<float>(steps) + 0.5F) * grid.scale;
    x.insert(x.end(), {std::nextafter(tie, -infinity), tie, std::nextafter(tie, infinity)});
  }
  for (const float odd : {NAN, -NAN, infinity, -infinity, 3e38F, -3e38F, 3e5F, -3e5F, -0.0F}) {
    x.insert(x.end(), 9, odd);
  }
  for (int i = 0; i < 400; ++i) x.push_back(0.01F * static_cast<float>(i));
  for (const int64_t stride : {1, 2}) {
    for (const int64_t columns : {3, 21, 100, 1100}) {
      const Area area{std::ssize(x) / columns, columns};
      std::vector<T> y(2 * x.size(), 77);
      map<T, float>(area, Limits::of(grid), Division(grid.scale),
                    plane_of(y, columns * stride, stride), plane_of(x, columns));
      for (int64_t i = 0; i < std::ssize(y); ++i) {
        const bool is_written = i % stride == 0 && i / stride < area.rows * columns;
        expect(y[i] == (is_written ? grid.quantize(x[i / stride]) : 77), "a quotient",
               dtype_of<T>(), i);
      }
    }
  }
}

// One input is the output too, and the other has one value for each row.
template <class T>
void check_in_place() {
  const Grid<T> grid(1, 3);
  for (const int64_t columns : {1, 19, 83, 515}) {
    const std::vector<T> x = random_integers<T>(5 * columns), b = random_integers<T>(5);
    std::vector<T> y = x;
    map<T, T, T>(
        {5, columns}, Limits::of(grid), [](Floats p, Floats q) { return p * 0.75F - q * 0.25F; },
        plane_of(y, columns), plane_of(y, columns), plane_of(b, 1, 0));
    for (int64_t i = 0; i < 5 * columns; ++i) {
      expect(y[i] == grid.round(x[i] * 0.75F - b[i / columns] * 0.25F), "a sum", dtype_of<T>(), i);
    }
  }
}

template <class T>
void check_reductions(const std::vector<T>& x, Area area, int64_t row_stride, int64_t stride) {
  std::vector<int64_t> sums(area.rows), squares(area.rows), sums_alone(area.rows);
  add_rows<true>(area, plane_of(x, row_stride, stride), sums.data(), squares.data());
  add_rows<false>(area, plane_of(x, row_stride, stride), sums_alone.data(), nullptr);
  for (int64_t r = 0; r < area.rows; ++r) {
    int64_t sum = 0, square = 0, most = INT64_MIN;
    for (int64_t c = 0; c < area.columns; ++c) {
      const int64_t value = x[r * row_stride + c * stride];
      sum += value;
      square += value * value;
      most = std::max(most, value);
    }
    expect(sums[r] == sum && sums_alone[r] == sum, "a row's sum", dtype_of<T>(), r);
    expect(squares[r] == square, "a row's squares", dtype_of<T>(), r);
    expect(maximum_of(&x[r * row_stride], stride, area.columns) == static_cast<float>(most),
           "a row's maximum", dtype_of<T>(), r);
  }
}

template <class T>
void check_reductions() {
  using Range = std::numeric_limits<T>;
  constexpr int64_t count = 140000;
  for (const auto& x : {random_integers<T>(count), std::vector<T>(count + 64, Range::min()),
                        std::vector<T>(count + 64, Range::max())}) {
    for (const Area area : {Area{2, 70000}, Area{75, 300}, Area{40, 5}}) {
      check_reductions(x, area, area.columns, 1);
      check_reductions(x, area, 1, area.rows);
    }
  }
}

template <class Y>
void check_tables(Area area) {
  const std::vector<Y> tables = random_integers<Y>(area.columns * LAMINA_WIDE_TABLE_SIZE);
  const std::vector<int16_t> words(tables.begin(), tables.end());
  std::vector<Y> y(area.rows * area.columns);
  const auto bytes = random_integers<uint8_t>(std::ssize(y));
  const auto wide = random_integers<int16_t>(std::ssize(y));
  const Plane to = plane_of(y, area.columns);
  const auto expect_each = [&](const char* what, int64_t pitch, auto entry) {
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      expect(y[i] == entry(&words[i % area.columns * pitch], i), what, dtype_of<Y>(), i);
    }
  };
  for (const int64_t own : {0, 1}) {
    look_up_each<Y>(area, to, plane_of(bytes, area.columns), plane_of(tables, 0, own * 256));
    expect_each("an entry", own * 256, [&](const int16_t* t, int64_t i) { return t[bytes[i]]; });
    interpolate<Y, 256>(area, to, plane_of(wide, area.columns), plane_of(tables, 0, own * 257));
    expect_each("a short table", own * 257, [&](const int16_t* t, int64_t i) {
      return lamina_interpolate_by(t, 256, wide[i]);
    });
    if constexpr (sizeof(Y) == 2) {
      std::copy_n(wide.begin(), y.size(), y.begin());
      interpolate<Y, 256>(area, to, to, plane_of(tables, 0, own * 257));
      expect_each("in place", own * 257, [&](const int16_t* t, int64_t i) {
        return lamina_interpolate_by(t, 256, wide[i]);
      });
    }
    interpolate<Y, 64>(area, to, plane_of(wide, area.columns), plane_of(tables, 0, own * 1025));
    expect_each("a wide table", own * 1025,
                [&](const int16_t* t, int64_t i) { return lamina_interpolate(t, wide[i]); });
  }
  if constexpr (sizeof(Y) == 1) {
    look_up_bytes(area, tables.data(), to, plane_of(bytes, area.columns));
    expect_each("a byte", 0, [&](const int16_t* t, int64_t i) { return t[bytes[i]]; });
  }
}

void check_int_table() {
  const auto entry_of = [](int i) { return static_cast<int32_t>(0x9E3779B9U * (i + 1)); };
  const IntTable table(entry_of);
  const auto x = random_integers<uint8_t>(2048);
  for (int c = 0; c < 2048; c += 2 * lanes) {
    Ints entries[2];
    table.look_up(&x[c], c % 251, entries);
    for (int i = 0; i < 2 * lanes; ++i) {
      expect(hn::ExtractLane(entries[i / lanes], i % lanes) == entry_of((x[c + i] + c % 251) % 256),
             "an entry", DType::i32, c + i);
    }
  }
}

void check_exponential() {
  std::vector<float> x;
  for (int i = -8700; i < 8800; i += 7) x.push_back(0.01F * static_cast<float>(i));
  std::vector<float> y(x.size());
  map<float, float>(
      {1, std::ssize(x)}, {}, [](auto v) { return exponential(v); }, plane_of(y, 0),
      plane_of(x, 0));
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    const bool is_as_alone = y[i] == hn::GetLane(exponential(splat(x[i])));
    expect(is_as_alone && std::abs(y[i] / std::exp(double{x[i]}) - 1) < 3e-7, "e^x", DType::f32, i);
  }
}

int check_all() {
  check_quantizing<uint8_t>(101);
  check_quantizing<int8_t>(-7);
  check_quantizing<uint16_t>(40001);
  check_quantizing<int16_t>(-5);
  check_in_place<uint8_t>();
  check_in_place<int8_t>();
  check_in_place<uint16_t>();
  check_in_place<int16_t>();
  check_reductions<uint8_t>();
  check_reductions<int16_t>();
  for (const Area area : {Area{9, 253}, Area{25, 8}, Area{64, 32}, Area{197, 77}}) {
    check_tables<uint8_t>(area);
    check_tables<int16_t>(area);
  }
  check_int_table();
  check_exponential();
  std::printf("%d lanes, %d failures\n", lanes, failures);
  return failures;
}

}  // namespace lamina::loops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::loops {

int check(std::string_view name) {
  const Isa isa = name == "avx512" ? Isa::avx512 : name == "avx2" ? Isa::avx2 : Isa::scalar;
  return LAMINA_DISPATCH(isa, check_all)();
}

}  // namespace lamina::loops

int main(int count, char** arguments) {
  return lamina::loops::check(count > 1 ? arguments[1] : "") != 0;
}
#endif
