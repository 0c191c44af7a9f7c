// The part of tables-inl.hpp that only AVX-512 has. Its registers hold a table of 256 entries, and
// it looks up 32 indices of 16 bits at once. Where each channel has a table, a piece of the input
// is transposed, so that each vector has a single channel.
#if defined(LAMINA_KERNELS_WORD_TABLES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_KERNELS_WORD_TABLES_INL
#undef LAMINA_KERNELS_WORD_TABLES_INL
#else
#define LAMINA_KERNELS_WORD_TABLES_INL
#endif

#include "lamina/kernels/vectors-inl.hpp"

#if HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace lamina::HWY_NAMESPACE {

// T is uint8 or int16. Only the low 8 bits of an index count.
template <class T>
class WordTable {
 public:
  HWY_INLINE explicit WordTable(const T* table) {
    LAMINA_EACH(i, parts) parts_[i].raw = _mm512_loadu_si512(table + i * 256 / parts);
  }

  HWY_INLINE Shorts operator()(Shorts index) const {
    if constexpr (sizeof(T) == 2) {
      return hn::IfThenElse(has_bit(index, 128), among_128(4, index), among_128(0, index));
    } else {
      const Shorts pair = among_128(0, hn::ShiftRight<1>(index));
      return hn::IfThenElse(has_bit(index, 1), hn::ShiftRight<8>(pair), pair) & hn::Set(words, 255);
    }
  }

 private:
  static constexpr int parts = 4 * sizeof(T);
  static constexpr hn::Full512<int16_t> words{};

  static HWY_INLINE auto has_bit(Shorts index, int16_t bit) {
    return hn::TestBit(index, hn::Set(words, bit));
  }
  // One permutation reaches two registers, and this reaches the four from `first` on.
  HWY_INLINE Shorts among_128(int first, Shorts index) const {
    Shorts halves[2];
    LAMINA_EACH(i, 2) {
      halves[i].raw = _mm512_permutex2var_epi16(parts_[first + 2 * i].raw, index.raw,
                                                parts_[first + 2 * i + 1].raw);
    }
    return hn::IfThenElse(has_bit(index, 64), halves[1], halves[0]);
  }

  Shorts parts_[parts];
};

namespace transposing {

// A block is `height` rows by `side` columns. It is eight vectors of four rows each, or of one
// column.
inline constexpr int side = 8, height = 32;
// With fewer rows, loading the tables takes longer than fetching single entries does.
inline constexpr int fewest_rows = 24;

// Transposes the square that eight vectors have in each 128 bits.
HWY_INLINE void transpose(Shorts (&block)[side]) {
  const hn::Full512<int16_t> words;
  LAMINA_EACH(round, 3) {
    Shorts next[side];
    LAMINA_EACH(i, side / 2) {
      next[2 * i] = hn::InterleaveLower(words, block[i], block[i + side / 2]);
      next[2 * i + 1] = hn::InterleaveUpper(words, block[i], block[i + side / 2]);
    }
    LAMINA_EACH(i, side) block[i] = next[i];
  }
}

// Reads the columns of a block. If it has fewer rows, the last one is repeated.
template <class X>
HWY_INLINE void read_block(const X* from, int64_t pitch, int64_t rows, Shorts* columns) {
  const hn::Full256<int16_t> half;
  Shorts block[side];
  LAMINA_EACH(i, side) {
    hn::Vec128<int16_t> pieces[4];
    LAMINA_EACH(j, 4) {
      const auto piece = hn::LoadU(hn::FixedTag<X, side>(), from);
      if constexpr (sizeof(X) == 1) {
        pieces[j] = hn::PromoteTo(hn::Full128<int16_t>(), piece);
      } else {
        pieces[j] = piece;
      }
      from += 4 * i + j + 1 < rows ? pitch : 0;
      asm("" : "+r"(from));  // Otherwise GCC keeps every row's offset, on the stack.
    }
    block[i] = hn::Combine(hn::Full512<int16_t>(), hn::Combine(half, pieces[3], pieces[2]),
                           hn::Combine(half, pieces[1], pieces[0]));
  }
  transpose(block);
  LAMINA_EACH(i, side) columns[i] = block[i];
}

template <class Y>
HWY_INLINE void write_block(const Shorts* columns, int64_t rows, int64_t pitch, Y* to) {
  Shorts block[side];
  LAMINA_EACH(i, side) block[i] = columns[i];
  transpose(block);
  alignas(64) Y results[height][side];
  LAMINA_EACH(i, side) {
    if constexpr (sizeof(Y) == 1) {
      const hn::Vec256<Y> bytes{_mm512_cvtepi16_epi8(block[i].raw)};
      hn::Store(bytes, hn::Full256<Y>(), results[4 * i]);
    } else {
      hn::Store(block[i], hn::Full512<Y>(), results[4 * i]);
    }
  }
  asm("" : "+m"(results));  // Loading the rows back is cheaper than extracting them.
#pragma GCC unroll 8
  for (int64_t r = 0; r < rows; ++r, to += pitch) std::memcpy(to, results[r], sizeof results[r]);
}

// Looks up an area whose columns are a multiple of `side`, with a table for each column. Kind is
// one of those in tables-inl.hpp.
template <class Kind, class Y>
HWY_NOINLINE HWY_FLATTEN void look_up(Area area, Plane y, Plane x, const Y* tables) {
  using X = typename Kind::X;
  constexpr int64_t most_blocks = 4, width = 32, line = 64 / sizeof(Y);
  Shorts piece[most_blocks][width];
  for (int64_t top = 0; top < area.rows; top += most_blocks * height) {
    const int64_t rows = std::min(most_blocks * height, area.rows - top);
    const int64_t blocks = ceil_div(rows, height);
    for (int64_t left = 0; left < area.columns; left += width) {
      const int64_t columns = std::min(width, area.columns - left);
      const auto for_each_block = [&](auto visit) {
        for (int64_t b = 0; b < blocks; ++b) {
          for (int64_t c = 0; c < columns; c += side) {
            const int64_t count = rows - b * height;
            count >= height ? visit(top + b * height, left + c, height, &piece[b][c])
                            : visit(top + b * height, left + c, count, &piece[b][c]);
          }
        }
      };
      for_each_block([&](int64_t r, int64_t c, int64_t count, Shorts* block) {
        read_block(x.row<X>(r) + c, x.row_stride, count, block);
      });
      for (int64_t c = 0; c < columns; ++c) {
        const Y* table = tables + (left + c) * Kind::entries;
        // The tables are mostly far from the core, since a whole network has run since their last
        // use.
        for (int64_t i = 0; top == 0 && left + c + width < area.columns && i < Kind::entries;
             i += line)
          __builtin_prefetch(table + width * Kind::entries + i, 0, 2);
        const auto function = Kind::of_channel(table);
        for (int64_t b = 0; b < blocks; ++b) piece[b][c] = function(piece[b][c]);
      }
      for_each_block([&](int64_t r, int64_t c, int64_t count, const Shorts* block) {
        write_block(block, count, y.row_stride, y.row<Y>(r) + c);
      });
    }
  }
}

}  // namespace transposing
}  // namespace lamina::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
