// Strided copies as shuffles of 16-byte vectors. The last vector of a row overlaps the one before
// it, so nothing outside the block is touched.
#include "convert/micro_kernels.hpp"

#define LAMINA_SIMD_TAKES_ARMV7_NEON  // Nothing here computes with floats.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "convert/copy_micro_kernels.cpp"
#include "lamina/kernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::convert::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using PieceOf = hn::CappedTag<T, 16 / sizeof(T)>;
template <class T>
using Piece = hn::Vec<PieceOf<T>>;
template <class T>
constexpr int width = 16 / sizeof(T);

// Calls visit(start) for pieces of `size` elements that cover `count` elements. `count` must be at
// least `size`, and the last piece may overlap the one before it.
template <class Visit>
HWY_INLINE void cover(int64_t count, int64_t size, Visit visit) {
  for (int64_t i = 0; i < count - size; i += size) visit(i);
  visit(count - size);
}

#if HWY_TARGET != HWY_SCALAR

// Planes become pixels of `ways` elements.
template <class T, int ways>
void interleave(Loop rows, Loop columns, T* to, const T* from) {
  const PieceOf<T> tag;
  cover(rows.count, width<T>, [&](int64_t r) {
    Piece<T> p[4];
    LAMINA_EACH(c, ways) p[c] = hn::LoadU(tag, from + c * columns.from + r);
    if constexpr (ways == 2) hn::StoreInterleaved2(p[0], p[1], tag, to + r * ways);
    if constexpr (ways == 3) hn::StoreInterleaved3(p[0], p[1], p[2], tag, to + r * ways);
    if constexpr (ways == 4) hn::StoreInterleaved4(p[0], p[1], p[2], p[3], tag, to + r * ways);
  });
}

// Pixels of `ways` elements become planes.
template <class T, int ways>
void deinterleave(Loop rows, Loop columns, T* to, const T* from) {
  const PieceOf<T> tag;
  cover(columns.count, width<T>, [&](int64_t c) {
    Piece<T> p[4];
    if constexpr (ways == 2) hn::LoadInterleaved2(tag, from + c * ways, p[0], p[1]);
    if constexpr (ways == 3) hn::LoadInterleaved3(tag, from + c * ways, p[0], p[1], p[2]);
    if constexpr (ways == 4) hn::LoadInterleaved4(tag, from + c * ways, p[0], p[1], p[2], p[3]);
    LAMINA_EACH(r, ways) hn::StoreU(p[r], tag, to + r * rows.to + c);
  });
}

// Interleaving the two halves of a square, once per bit of its side, transposes it.
template <class T>
void transpose_square(T* to, int64_t to_stride, const T* from, int64_t from_stride) {
  const PieceOf<T> tag;
  constexpr int side = width<T>;
  Piece<T> square[side], next[side];
  LAMINA_EACH(i, side) square[i] = hn::LoadU(tag, from + i * from_stride);
#pragma GCC unroll 4
  for (int bit = 1; bit < side; bit *= 2) {
    LAMINA_EACH(i, side / 2) {
      next[2 * i] = hn::InterleaveLower(tag, square[i], square[i + side / 2]);
      next[2 * i + 1] = hn::InterleaveUpper(tag, square[i], square[i + side / 2]);
    }
    LAMINA_EACH(i, side) square[i] = next[i];
  }
  LAMINA_EACH(i, side) hn::StoreU(square[i], tag, to + i * to_stride);
}

template <class T>
void transpose(Loop rows, Loop columns, T* to, const T* from) {
  cover(rows.count, width<T>, [&](int64_t r) {
    cover(columns.count, width<T>, [&](int64_t c) {
      transpose_square(to + r * rows.to + c, rows.to, from + c * columns.from + r, columns.from);
    });
  });
}

// The second piece begins one element early, so as to end on the last one that is wanted.
template <class T>
void take_every_second(Loop rows, Loop columns, T* to, const T* from) {
  const PieceOf<T> tag;
  for (int64_t r = 0; r < rows.count; ++r, to += rows.to, from += rows.from) {
    cover(columns.count, width<T>, [&](int64_t c) {
      const Piece<T> second = hn::LoadU(tag, from + 2 * c + width<T> - 1);
      const Piece<T> aligned = hn::ShiftRightLanes<1>(tag, second);
      hn::StoreU(hn::ConcatEven(tag, aligned, hn::LoadU(tag, from + 2 * c)), tag, to + c);
    });
  }
}

#endif

// Copies dense rows of at least `least` elements. Short rows are not worth a call of memmove.
template <class T, int least>
void copy_rows(Loop rows, Loop columns, T* to, const T* from) {
  for (int64_t r = 0; r < rows.count; ++r, to += rows.to, from += rows.from) {
    if (columns.count * sizeof(T) > 256) {
      std::memmove(to, from, columns.count * sizeof(T));
    } else {
      cover(columns.count, least,
            [&](int64_t c) { std::memmove(to + c, from + c, least * sizeof(T)); });
    }
  }
}

template <class T>
void copy_elements(Loop rows, Loop columns, T* to, const T* from) {
  if (columns.count < 8 && rows.count > columns.count) std::swap(rows, columns);
  for (int64_t r = 0; r < rows.count; ++r, to += rows.to, from += rows.from) {
    for (int64_t c = 0; c < columns.count; ++c) {
      std::memcpy(to + c * columns.to, from + c * columns.from, sizeof(T));
    }
  }
}

template <class T, void (*copy_layer)(Loop, Loop, T*, const T*)>
[[gnu::noinline]] void copy_layers(const Block& block, void* to, const void* from) {
  // Without this copy, the compiler must assume that any store of a byte changes the block.
  const Block b = block;
  for (int64_t i = 0; i < b.layers.count; ++i) {
    copy_layer(b.rows, b.columns, static_cast<T*>(to) + i * b.layers.to,
               static_cast<const T*>(from) + i * b.layers.from);
  }
}

template <class T>
auto choose_copy([[maybe_unused]] Loop rows, Loop columns) {
  const bool is_wide = columns.count >= width<T>;
  if (columns.to != 1) return copy_layers<T, copy_elements<T>>;
  if (!is_firmware && columns.from == 1 && is_wide) return copy_layers<T, copy_rows<T, width<T>>>;
  if (columns.from == 1 && columns.count >= 4) return copy_layers<T, copy_rows<T, 4>>;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(T) < 8) {
    const bool is_tall = rows.count >= width<T>;
    if (rows.from == 1 && is_tall && rows.to == columns.count) {
      if (columns.count == 2) return copy_layers<T, interleave<T, 2>>;
      if (columns.count == 3) return copy_layers<T, interleave<T, 3>>;
      if (columns.count == 4) return copy_layers<T, interleave<T, 4>>;
    }
    if (rows.from == 1 && is_wide && columns.from == rows.count) {
      if (rows.count == 2) return copy_layers<T, deinterleave<T, 2>>;
      if (rows.count == 3) return copy_layers<T, deinterleave<T, 3>>;
      if (rows.count == 4) return copy_layers<T, deinterleave<T, 4>>;
    }
    if (rows.from == 1 && is_wide && is_tall) return copy_layers<T, transpose<T>>;
    if (columns.from == 2 && is_wide) return copy_layers<T, take_every_second<T>>;
  }
#endif
  return copy_layers<T, copy_elements<T>>;
}

constexpr bool may_have_size(int64_t bytes) {
  for (int number = LAMINA_F32; number <= LAMINA_U64; ++number) {
    if (may_occur_here(DType{number}) && size_of(DType{number}) == bytes) return true;
  }
  return false;
}

void copy(const Block& block, int64_t element_bytes, void* to, const void* from) {
  const auto copy_as = [&]<class T>(T) {
    if constexpr (may_have_size(sizeof(T))) {
      if (element_bytes == sizeof(T)) choose_copy<T>(block.rows, block.columns)(block, to, from);
    }
  };
  copy_as(uint8_t{});
  copy_as(uint16_t{});
  copy_as(uint32_t{});
  copy_as(uint64_t{});
}

}  // namespace
}  // namespace lamina::convert::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::convert {

void copy_block(const Tile& tile, const Block& block, int64_t element_bytes, void* to,
                const void* from) {
  LAMINA_DISPATCH(tile.isa(), copy)(block, element_bytes, to, from);
}

}  // namespace lamina::convert
#endif
