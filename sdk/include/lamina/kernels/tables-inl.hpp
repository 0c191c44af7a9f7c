// Table lookups over planes, with one table for a tensor or one for each channel. Include it after
// simd.hpp.
//
// One table of 256 bytes fits the vector registers. With AVX-512 so does the table of each channel
// in turn, if a block of the input is transposed first. The entries of all other tables are loaded
// one by one, straight into their lanes, which is faster than any CPU's gather instruction.
//
// Where `tables` is a plane, it holds the first entry of each element's table, in the type of `y`.
// So its strides are 0 for one table, and a table's length along the channels for one per channel.
#if defined(LAMINA_KERNELS_TABLES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_KERNELS_TABLES_INL
#undef LAMINA_KERNELS_TABLES_INL
#else
#define LAMINA_KERNELS_TABLES_INL
#endif

#include "lamina/kernels/byte_table-inl.hpp"
#include "lamina/kernels/vectors-inl.hpp"
#include "lamina/kernels/word_tables-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::HWY_NAMESPACE {

// Returns the vector of load(0), load(1), ..., which it calls in that order.
template <class Tag, class Load>
HWY_INLINE hn::Vec<Tag> load_lanes(Tag tag, Load load) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(tag, load(0));
#else
  using T = hn::TFromD<Tag>;
  constexpr int count = hn::MaxLanes(Tag());
#if HWY_ARCH_X86
  if constexpr (std::is_same_v<T, int32_t> && count == 8) {
    // A broadcast from memory and a blend leave the shuffle unit alone, which an insertion needs.
    __m256i values = _mm256_set1_epi32(load(0));
    values = _mm256_blend_epi32(values, _mm256_set1_epi32(load(1)), 2);
    values = _mm256_blend_epi32(values, _mm256_set1_epi32(load(2)), 4);
    values = _mm256_blend_epi32(values, _mm256_set1_epi32(load(3)), 8);
    values = _mm256_blend_epi32(values, _mm256_set1_epi32(load(4)), 16);
    values = _mm256_blend_epi32(values, _mm256_set1_epi32(load(5)), 32);
    values = _mm256_blend_epi32(values, _mm256_set1_epi32(load(6)), 64);
    return {_mm256_blend_epi32(values, _mm256_set1_epi32(load(7)), 128)};
  }
#elif HWY_ARCH_ARM_A64
  if constexpr (std::is_same_v<T, int32_t> && count == 4) {
    // A load into a lane waits for the one before it, and cannot index. Whole registers can.
    hn::Vec128<uint64_t> pairs[2];
    LAMINA_EACH(i, 2) {
      const int32_t even = load(2 * i), odd = load(2 * i + 1);
      asm("zip1 %0.4s, %1.4s, %2.4s" : "=w"(pairs[i].raw) : "w"(even), "w"(odd));
    }
    return hn::BitCast(tag, hn::InterleaveLower(pairs[0], pairs[1]));
  }
#endif
  if constexpr (count * sizeof(T) > 16) {
    const hn::Half<Tag> half;
    const auto lower = load_lanes(half, load);
    return hn::Combine(tag, load_lanes(half, [&](int i) { return load(count / 2 + i); }), lower);
  } else {
    hn::Vec<Tag> vector;
    typedef T Native __attribute__((vector_size(sizeof vector.raw)));
    Native values{};
    LAMINA_EACH(i, count) {
      values[i] = load(i);
#if HWY_ARCH_X86
      asm("" : "+x"(values));  // Otherwise GCC moves each value through a scalar register.
#endif
    }
    vector.raw = reinterpret_cast<decltype(vector.raw)>(values);
    return vector;
  }
#endif
}

namespace looking_up {

// Returns how many columns to process at a time. Where each column has a table of its own, that
// many tables stay in the L1 cache while all rows pass.
inline int64_t cached_columns(Area area, const Plane& tables) {
  constexpr int64_t cached_bytes = 17 << 10;
  const int64_t table_bytes = tables.stride * size_of(tables.dtype);
  return table_bytes == 0 ? area.columns
                          : std::max<int64_t>(cached_bytes / table_bytes / 16 * 16, 16);
}

// Hides a value's origin from the optimiser. Otherwise GCC splits a word into single loads again,
// or indexes tables through 16-bit registers, whose writes wait for one another.
template <class T>
HWY_INLINE T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

// Gives x[i] >> shift, for an `i` that rises from 0. Lookups are bound by their loads, so it reads
// four bytes at once.
template <class X, int shift>
class Indices {
 public:
  HWY_INLINE explicit Indices(const X* x) : x_(x) {}

  HWY_INLINE intptr_t operator()(int i) {
    if constexpr (lanes == 1) return x_[i] >> shift;
    if (i % (4 / sizeof(X)) == 0) {
      std::memcpy(&word_, x_ + i, sizeof word_);
      word_ = opaque(word_);
    }
    if constexpr (sizeof(X) == 2) {
      const intptr_t word = static_cast<int32_t>(word_);
      if (i % 2 == 1) return opaque(word >> (16 + shift));
      return opaque<intptr_t>(shift == 8 ? static_cast<int8_t>(word >> 8)
                                         : intptr_t{static_cast<int16_t>(word)} >> shift);
    } else {
#if HWY_ARCH_X86  // It can name the two lowest bytes of a register.
      if (i % 4 == 2) word_ = opaque(word_ >> 16);
      return opaque<intptr_t>(word_ >> i % 2 * 8 & 255);
#else
      return opaque<intptr_t>(word_ >> i % 4 * 8 & 255);
#endif
    }
  }

 private:
  const X* x_;
  uint32_t word_ = 0;
};

// The two kinds of lookup. one() looks up an element, and several<N, pitch>() looks up N adjacent
// ones, whose tables lie `pitch` entries apart. of_channel() returns the function of
// vectors that one table stands for.
template <class Y>
struct Direct {
  using X = uint8_t;
  static constexpr int entries = 256;

  static HWY_INLINE Y one(const Y* table, X q) { return table[q]; }

#if HWY_TARGET == HWY_AVX3
  static HWY_INLINE WordTable<Y> of_channel(const Y* table) { return WordTable<Y>(table); }
#endif

  template <int N, int pitch>
  static HWY_INLINE void several(const Y* table, Y* y, const X* x) {
    Indices<X, 0> index(x);
#if HWY_ARCH_ARM  // It stores single elements faster than it loads them into lanes.
    LAMINA_EACH(i, N) { y[i] = opaque(opaque(table + index(i))[i * pitch]); }
#else
    const hn::CappedTag<Y, std::min<int>(N, 16 / sizeof(Y))> tag;
    constexpr int width = hn::MaxLanes(tag);
    LAMINA_EACH(part, N / width) {
      const int first = part * width;
      const auto entry = [&](int i) { return (table + (first + i) * pitch)[index(first + i)]; };
      hn::StoreU(load_lanes(tag, entry), tag, y + first);
    }
#endif
  }
};

template <class Y, int step>
struct Interpolating {
  using X = int16_t;
  static constexpr int entries = 65536 / step + 1, shift = std::countr_zero(unsigned{step});

  static HWY_INLINE Y one(const Y* table, X q) {
    const Y* const ends = table + entries / 2 + (q >> shift);
    return static_cast<Y>(ends[0] + (((ends[1] - ends[0]) * (q & (step - 1)) + step / 2) >> shift));
  }

#if HWY_TARGET == HWY_AVX3
  static HWY_INLINE auto of_channel(const Y* table) {
    return [below = WordTable<Y>(table), above = WordTable<Y>(table + 1)](Shorts q) {
      const hn::Full512<int16_t> words;
      const Shorts index = hn::ShiftRight<shift>(q) + hn::Set(words, 128);
      const Shorts start = below(index), end = above(index),
                   fraction = q & hn::Set(words, step - 1);
      if constexpr (sizeof(Y) == 1) {
        return between_bytes(start, end, fraction);
      } else {
        return between_pairs(words, hn::InterleaveLower(words, start, end),
                             hn::InterleaveUpper(words, start, end), fraction);
      }
    };
  }
#endif

#if HWY_TARGET != HWY_SCALAR
  template <class V>
  static HWY_INLINE V between_bytes(V start, V end, V fraction) {
    return start + hn::MulFixedPoint15(end - start, hn::ShiftLeft<15 - shift>(fraction));
  }

  // start * (step - fraction) + end * fraction is one multiplication of pairs. Of each block of
  // eight elements, `lower` has the pairs of the first four, and `upper` the others.
  template <class Words, class V>
  static HWY_INLINE V between_pairs(Words words, V lower, V upper, V fraction) {
    const hn::Repartition<int32_t, Words> ints;
    const V rest = hn::Set(words, step) - fraction;
    hn::Vec<decltype(ints)> halves[2];
    LAMINA_EACH(half, 2) {
      const V weights = half == 0 ? hn::InterleaveLower(words, rest, fraction)
                                  : hn::InterleaveUpper(words, rest, fraction);
      auto others = hn::Zero(ints);
      const auto some = hn::ReorderWidenMulAccumulate(ints, half == 0 ? lower : upper, weights,
                                                      hn::Zero(ints), others);
      halves[half] =
          hn::ShiftRight<shift>(hn::RearrangeToOddPlusEven(some, others) + hn::Set(ints, step / 2));
    }
    return hn::ReorderDemote2To(words, halves[0], halves[1]);
  }

  template <int N, int pitch>
  static HWY_INLINE void several(const Y* table, Y* y, const X* x) {
    const hn::CappedTag<int16_t, N> words;
    constexpr int width = hn::MaxLanes(words);
    LAMINA_EACH(part, N / width) {
      const int first = part * width;
      Indices<X, shift> index(x + first);
      // Loads the entries on either side of an element at once. The first is in the lower bits.
      const auto ends_of = [&](int i) {
        std::conditional_t<sizeof(Y) == 1, int16_t, int32_t> ends;
        std::memcpy(&ends, table + (first + i) * pitch + entries / 2 + index(i), sizeof ends);
        return ends;
      };
      const auto fraction = hn::LoadU(words, x + first) & hn::Set(words, step - 1);
      if constexpr (sizeof(Y) == 1) {
        const hn::RebindToUnsigned<decltype(words)> unsigned_words;
        const auto ends = load_lanes(words, ends_of);
        const auto start = ends & hn::Set(words, 255);
        const auto end = hn::BitCast(words, hn::ShiftRight<8>(hn::BitCast(unsigned_words, ends)));
        const hn::Rebind<Y, decltype(words)> bytes;
        hn::StoreU(hn::DemoteTo(bytes, between_bytes(start, end, fraction)), bytes, y + first);
      } else {
        const auto pairs = [&](int half) __attribute__((always_inline)) {
          const auto pair = [&](int i) { return ends_of(i / 4 * 8 + half * 4 + i % 4); };
          return hn::BitCast(words, load_lanes(hn::Repartition<int32_t, decltype(words)>(), pair));
        };
        const auto lower = pairs(0);
        hn::StoreU(between_pairs(words, lower, pairs(1), fraction), words, y + first);
      }
    }
  }
#endif
};

// Looks up all rows of one block of cached columns after another. Tables are read in no order that
// a CPU could foresee, so those of the next block are prefetched, a part with each row. A `pitch`
// of -1 stands for any strides.
template <class Kind, int pitch, class Y>
HWY_NOINLINE HWY_FLATTEN void look_up_blocks(Area area, Plane y, Plane x, Plane tables) {
  using X = typename Kind::X;
  constexpr int64_t line = 64, rows_ahead = 6;
  const int64_t width = cached_columns(area, tables), table_bytes = tables.stride * sizeof(Y);
  // Nor does a CPU follow short runs that lie far apart.
  const bool skips_far = area.columns > 3 * width;
  for (int64_t first = 0; first < area.columns; first += width) {
    const int64_t count = std::min(width, area.columns - first);
    const int64_t ahead = std::min(width, area.columns - first - count) * table_bytes;
    const int64_t with_each_row = ceil_div(ahead, std::max<int64_t>(area.rows, 1) * line) * line;
    const Y* table = tables.row<Y>(0) + first * tables.stride;
    Y* to = y.row<Y>(0) + first * y.stride;
    const X* from = x.row<X>(0) + first * x.stride;
    const char* next = reinterpret_cast<const char*>(table + count * tables.stride);
    const char* const last = next + ahead;
    for (int64_t r = 0; r < area.rows; ++r) {
      for (int64_t i = 0; pitch != 0 && i < with_each_row && next < last; i += line, next += line) {
        __builtin_prefetch(next, 0, 2);
      }
      if (pitch > 0 && skips_far && r + rows_ahead < area.rows) {
        __builtin_prefetch(from + rows_ahead * x.row_stride);
        __builtin_prefetch(from + rows_ahead * x.row_stride + count - 1);
        __builtin_prefetch(to + rows_ahead * y.row_stride + count - 1);
      }
      int64_t c = 0;
      if constexpr (pitch >= 0) {
        for (; c + 16 <= count; c += 16) {
          Kind::template several<16, pitch>(table + c * pitch, to + c, from + c);
        }
        if (c + 8 <= count) {
          Kind::template several<8, pitch>(table + c * pitch, to + c, from + c);
          c += 8;
        }
#pragma GCC unroll 1
        for (; c < count; ++c) to[c] = Kind::one(table + opaque(c) * pitch, from[c]);
      } else {
        for (; c < count; ++c) {
          to[c * y.stride] = Kind::one(table + c * tables.stride, from[c * x.stride]);
        }
      }
      table += tables.row_stride;
      to += y.row_stride;
      from += x.row_stride;
    }
  }
}

template <class Kind, class Y>
void look_up_plane(Area area, Plane y, Plane x, Plane tables) {
  if constexpr (lanes > 1) {
    if (y.stride == 1 && x.stride == 1) {
      if (tables.stride == 0) return look_up_blocks<Kind, 0, Y>(area, y, x, tables);
      if (tables.stride == Kind::entries) {
#if HWY_TARGET == HWY_AVX3
        if constexpr (sizeof(Y) <= 2 && Kind::entries <= 257) {
          if (tables.row_stride == 0 && area.rows >= transposing::fewest_rows) {
            const int64_t done = area.columns / transposing::side * transposing::side;
            transposing::look_up<Kind, Y>({area.rows, done}, y, x, tables.row<Y>(0));
            if ((area.columns -= done) == 0) return;
            for (Plane* plane : {&y, &x, &tables}) *plane = plane->from(0, done);
          }
        }
#endif
        return look_up_blocks<Kind, Kind::entries, Y>(area, y, x, tables);
      }
    }
  }
  look_up_blocks<Kind, -1, Y>(area, y, x, tables);
}

}  // namespace looking_up

// y = table[x], for planes of uint8 and one table. It may read up to a vector past a row of `x`.
inline void look_up_bytes(Area area, const uint8_t* table, Plane y, Plane x) {
  constexpr int64_t width = sizeof(Bytes);
  if (width == 1 || x.stride != 1 || y.stride != 1) {
    const auto y_stride = static_cast<ptrdiff_t>(y.stride),
               x_stride = static_cast<ptrdiff_t>(x.stride);
    for (int64_t r = 0; r < area.rows; ++r) {
      uint8_t *const to = y.row<uint8_t>(r), *const from = x.row<uint8_t>(r);
      const auto columns = static_cast<ptrdiff_t>(area.columns);
      for (ptrdiff_t c = 0; c < columns; ++c) to[c * y_stride] = table[from[c * x_stride]];
    }
    return;
  }
  const hn::ScalableTag<uint8_t> tag;
  // Arm loads the table anew for each call of look_up(), so it takes several vectors at once.
  constexpr int together = HWY_TARGET == HWY_NEON ? 4 : 1;
  alignas(64) uint8_t arranged[256];
  arrange_table(table, arranged);
  for (int64_t r = 0; r < area.rows; ++r) {
    const uint8_t* const from = x.row<uint8_t>(r);
    uint8_t* const to = y.row<uint8_t>(r);
    int64_t c = 0;
    for (; c + together * width <= area.columns; c += together * width) {
      Bytes q[together];
      LAMINA_EACH(i, together) q[i] = hn::LoadU(tag, from + c + i * width);
      look_up(q, arranged);
      LAMINA_EACH(i, together) hn::StoreU(q[i], tag, to + c + i * width);
    }
    for (; c < area.columns; c += width) {
      Bytes q[] = {hn::LoadU(tag, from + c)};
      look_up(q, arranged);
      store_some(q[0], to + c, 1, area.columns - c);
    }
  }
}

// y = table[x], where `x` is uint8, and the tables have 256 entries of type Y.
template <class Y>
void look_up_each(Area area, Plane y, Plane x, Plane tables) {
  looking_up::look_up_plane<looking_up::Direct<Y>, Y>(area, y, x, tables);
}

// Interpolates as lamina_interpolate_by() does, where `x` is int16 and Y is uint8 or int16.
template <class Y, int step>
void interpolate(Area area, Plane y, Plane x, Plane tables) {
  looking_up::look_up_plane<looking_up::Interpolating<Y, step>, Y>(area, y, x, tables);
}

// One table of 256 entries of 32 bits, for loops that go on to compute with the entries.
class IntTable {
 public:
  // It takes the entries as entry_of(0), entry_of(1), ...
  template <class EntryOf>
  HWY_INLINE explicit IntTable(EntryOf entry_of) {
    for (int i = 0; i < 256; ++i) {
#if HWY_TARGET == HWY_AVX3
      halves_[0][i] = static_cast<int16_t>(entry_of(i));
      halves_[1][i] = static_cast<int16_t>(entry_of(i) >> 16);
#else
      entries_[i] = entries_[256 + i] = entry_of(i);
#endif
    }
  }

  // Gives the entries (x[i] + offset) % 256 of two vectors of elements. `offset` is below 256.
  HWY_INLINE void look_up(const uint8_t* x, int offset, Ints (&entries)[2]) const {
#if HWY_TARGET == HWY_AVX3
    // The upper and the lower halves of the entries each fill eight registers. The indices are put
    // in the order that interleaving within blocks undoes.
    const hn::ScalableTag<int16_t> words;
    const __m512i order = _mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7);
    auto index = hn::PromoteTo(words, hn::LoadU(hn::Full256<uint8_t>(), x));
    index.raw = _mm512_permutexvar_epi64(order, index.raw);
    index = index + hn::Set(words, static_cast<int16_t>(offset));
    hn::Vec<decltype(words)> found[2];
    LAMINA_EACH(half, 2) found[half] = WordTable<int16_t>(halves_[half])(index);
    entries[0] = hn::BitCast(LanesOf<int32_t>(), hn::InterleaveLower(words, found[0], found[1]));
    entries[1] = hn::BitCast(LanesOf<int32_t>(), hn::InterleaveUpper(words, found[0], found[1]));
#else
    const int32_t* const table = looking_up::opaque(entries_ + offset);
    looking_up::Indices<uint8_t, 0> index(x);
    LAMINA_EACH(v, 2) {
      entries[v] =
          load_lanes(LanesOf<int32_t>(), [&](int i) { return table[index(v * lanes + i)]; });
    }
#endif
  }

 private:
#if HWY_TARGET == HWY_AVX3
  alignas(64) int16_t halves_[2][256];
#else
  int32_t entries_[512];
#endif
};

}  // namespace lamina::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
