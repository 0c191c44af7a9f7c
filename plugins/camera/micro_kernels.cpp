#include "camera/micro_kernels.hpp"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "camera/micro_kernels.cpp"
#define LAMINA_SIMD_TAKES_ARMV7_NEON
#include "lamina/kernels/simd.hpp"

#include "lamina/kernels/byte_table-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::camera::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
namespace sdk = lamina::HWY_NAMESPACE;

constexpr hn::ScalableTag<int16_t> i16;
constexpr hn::ScalableTag<uint8_t> u8;
constexpr hn::Rebind<uint8_t, decltype(i16)> narrow_u8;
using Words = hn::Vec<decltype(i16)>;
constexpr int64_t word_lanes = HWY_LANES(int16_t), byte_lanes = HWY_LANES(uint8_t);
constexpr int line_fraction = 6;

HWY_INLINE Words words(int value) { return hn::Set(i16, static_cast<int16_t>(value)); }
HWY_INLINE Words load_words(const uint8_t* bytes) {
  return hn::PromoteTo(i16, hn::LoadU(narrow_u8, bytes));
}

// The bytes that two pixels have in each plane.
constexpr std::array<int, 3> bytes_of_pair(Packing packing) {
  switch (packing) {
    case Packing::luma: return {2, 0, 0};
    case Packing::planar: return {2, 2, 2};
    case Packing::rgb: return {6, 0, 0};
    case Packing::rgba: return {8, 0, 0};
    case Packing::semi_planar: return {2, 2, 0};
    case Packing::planar_chroma: return {2, 1, 1};
    default: return {4, 0, 0};
  }
}

// Luma from 0 to 255, and the two chromas as (byte - 128) * 256.
struct Yuv {
  Words luma, first, second;
};

#if HWY_TARGET == HWY_SCALAR

template <Packing packing>
HWY_INLINE Yuv load_yuv(const FrameRow& row, int64_t x) {
  const auto make = [](int luma, int first, int second) {
    return Yuv{words(luma), words((first - 128) * 256), words((second - 128) * 256)};
  };
  const int64_t pair = x / 2;
  if constexpr (packing == Packing::semi_planar) {
    return make(row[0][x], row[1][2 * pair], row[1][2 * pair + 1]);
  } else if constexpr (packing == Packing::planar_chroma) {
    return make(row[0][x], row[1][pair], row[2][pair]);
  } else {
    constexpr int at = packing == Packing::yuyv ? 1 : 0;
    return make(row[0][2 * x + 1 - at], row[0][4 * pair + at], row[0][4 * pair + 2 + at]);
  }
}

void spread(Lines lines, int line_count, const TapTable& columns, int64_t count,
            ColourRows<uint8_t> bytes) {
  const TapTable table = columns;
  for (int line = 0; line < line_count; ++line) {
    for (int64_t x = 0; x < count; ++x) {
      const int16_t* levels = lines[line] + table.first[x];
      int32_t sum = whole_weight << (line_fraction - 1);
      for (int64_t pair = 0; pair < table.pairs; ++pair) {
        const int16_t* weights = &table.weight(x, 2 * pair);
        sum += levels[2 * pair] * weights[0] + levels[2 * pair + 1] * weights[1];
      }
      bytes[line][x] =
          static_cast<uint8_t>(std::clamp<int32_t>(sum >> (14 + line_fraction), 0, 255));
    }
  }
}

#else

constexpr hn::ScalableTag<int32_t> i32;

// Takes byte `at` of every four as the chroma of two pixels.
template <int at, class Vector>
HWY_INLINE Words chroma_in(Vector quads) {
  alignas(16) static constexpr std::array<uint8_t, 16> picks = [] {
    std::array<uint8_t, 16> indices{};
    for (int i = 0; i < 16; ++i) indices[i] = i % 2 == 0 ? 0x80 : i / 4 * 4 + at;
    return indices;
  }();
  const auto picked =
      hn::TableLookupBytesOr0(hn::BitCast(u8, quads), hn::LoadDup128(u8, picks.data()));
  return hn::BitCast(i16, picked) ^ words(INT16_MIN);
}

template <Packing packing>
HWY_INLINE Yuv load_yuv(const FrameRow& row, int64_t x) {
  if constexpr (packing == Packing::semi_planar) {
    const Words pairs = load_words(row[1] + x);
    return {load_words(row[0] + x), chroma_in<0>(pairs), chroma_in<2>(pairs)};
  } else if constexpr (packing == Packing::planar_chroma) {
    const auto load_quads = [x](const uint8_t* plane) HWY_ATTR {
      return hn::PromoteTo(i32, hn::LoadU(hn::Rebind<uint8_t, decltype(i32)>(), plane + x / 2));
    };
    return {load_words(row[0] + x), chroma_in<0>(load_quads(row[1])),
            chroma_in<0>(load_quads(row[2]))};
  } else {
    constexpr int at = packing == Packing::yuyv ? 1 : 0;
    const Words quads = hn::BitCast(i16, hn::LoadU(u8, row[0] + 2 * x));
    const Words luma = (at == 1 ? quads : hn::ShiftRight<8>(quads)) & words(255);
    return {luma, chroma_in<at>(quads), chroma_in<at + 2>(quads)};
  }
}

// Fills each block of 16 bytes from a place of its own: the first from line + first[0], the next
// from line + first[4], and so on.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const int16_t* line, const int32_t* first) {
  constexpr int64_t blocks = hn::MaxLanes(Tag()) / block_levels;
  if constexpr (blocks == 1) {
    return hn::LoadU(tag, line + first[0]);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_blocks(half, line, first + 2 * blocks),
                       load_blocks(half, line, first));
  }
}

// Gives each pixel of a vector the two levels at line + first[pixel]. A gather takes several times
// as long as loads and shuffles, so it serves only where pixels lie far apart.
template <int neighbours>
class LevelPairs {
 public:
  HWY_INLINE explicit LevelPairs(const int32_t* first) : first_(first) {
    const auto own = hn::LoadU(i32, first);
    if constexpr (neighbours == 1) {
      picks_ = hn::ShiftLeft<1>(own);
    } else {
      const auto leader = neighbours == 4 ? hn::Broadcast<0>(own) : hn::DupEven(own);
      picks_ = (own - leader) * hn::Set(i32, 0x02020202) + hn::Set(i32, 0x03020100);
    }
  }

  HWY_INLINE Words operator()(const int16_t* line) const {
    if constexpr (neighbours == 1) {
      const auto* base = reinterpret_cast<const int32_t*>(line);
      return hn::BitCast(i16, hn::GatherOffset(i32, base, picks_));
    } else if constexpr (neighbours == 4) {
      return hn::BitCast(i16, picked(line, 0));
    } else {
      return hn::BitCast(i16, hn::OddEven(picked(line, 2), picked(line, 0)));
    }
  }

 private:
  HWY_INLINE hn::Vec<hn::ScalableTag<uint64_t>> picked(const int16_t* line, int leader) const {
    const auto blocks = hn::BitCast(u8, load_blocks(i16, line, first_ + leader));
    return hn::BitCast(hn::ScalableTag<uint64_t>(),
                       hn::TableLookupBytes(blocks, hn::BitCast(u8, picks_)));
  }

  const int32_t* first_;
  hn::Vec<decltype(i32)> picks_;
};

template <int neighbours, int line_count>
HWY_INLINE void spread_pairs(Lines lines, const TapTable table, int64_t pairs, int64_t count,
                             ColourRows<uint8_t> bytes) {
  const hn::Rebind<uint8_t, decltype(i32)> quarter;
  const auto half = hn::Set(i32, whole_weight << (line_fraction - 1));
  for (int64_t x = 0; x < count; x += word_lanes / 2) {
    const LevelPairs<neighbours> pairs_in(table.first + x);
    hn::Vec<decltype(i32)> sums[line_count], other_sums[line_count];
    LAMINA_EACH(c, line_count) sums[c] = other_sums[c] = hn::Zero(i32);
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const Words weights = hn::LoadU(i16, table.weights + (pair * table.pitch + x) * 2);
      LAMINA_EACH(c, line_count) {
        sums[c] = hn::ReorderWidenMulAccumulate(i32, pairs_in(lines[c] + 2 * pair), weights,
                                                sums[c], other_sums[c]);
      }
    }
    LAMINA_EACH(c, line_count) {
      const auto sum = hn::RearrangeToOddPlusEven(sums[c], other_sums[c]) + half;
      hn::StoreU(hn::DemoteTo(quarter, hn::ShiftRight<14 + line_fraction>(sum)), quarter,
                 bytes[c] + x);
    }
  }
}

// The bilinear filter has one pair, and its loop is faster where the compiler knows that.
template <int neighbours, int line_count>
void spread_by(Lines lines, const TapTable& table, int64_t count, ColourRows<uint8_t> bytes) {
  if (table.pairs == 1) return spread_pairs<neighbours, line_count>(lines, table, 1, count, bytes);
  spread_pairs<neighbours, line_count>(lines, table, table.pairs, count, bytes);
}

void spread(Lines lines, int line_count, const TapTable& columns, int64_t count,
            ColourRows<uint8_t> bytes) {
  static constexpr decltype(&spread_by<1, 1>) loops[3][2] = {{spread_by<1, 1>, spread_by<1, 3>},
                                                             {spread_by<2, 1>, spread_by<2, 3>},
                                                             {spread_by<4, 1>, spread_by<4, 3>}};
  loops[columns.neighbours / 2][line_count / 2](lines, columns, count, bytes);
}

#endif

// Gives the levels of the pixels from column x on, with 7 bits of fraction.
template <Packing packing>
HWY_INLINE void decode(const Decoding& how, const FrameRow& row, int64_t x, Words (&levels)[3]) {
  if constexpr (packing == Packing::planar) {
    LAMINA_EACH(c, 3) levels[c] = hn::ShiftLeft<7>(load_words(row[c] + x));
  } else if constexpr (packing == Packing::rgb || packing == Packing::rgba) {
    hn::Vec<decltype(narrow_u8)> bytes[4];
    if constexpr (packing == Packing::rgb) {
      hn::LoadInterleaved3(narrow_u8, row[0] + 3 * x, bytes[0], bytes[1], bytes[2]);
    } else {
      hn::LoadInterleaved4(narrow_u8, row[0] + 4 * x, bytes[0], bytes[1], bytes[2], bytes[3]);
    }
    LAMINA_EACH(c, 3) levels[c] = hn::ShiftLeft<7>(hn::PromoteTo(i16, bytes[c]));
    if (how.lines == 3) return;
    Words grey = words(0);
    LAMINA_EACH(c, 3) grey = grey + hn::MulFixedPoint15(levels[c], words(how.grey_weights[c]));
    levels[0] = grey;
  } else {
    Yuv yuv{words(0), words(0), words(0)};
    if constexpr (packing == Packing::luma) {
      yuv.luma = load_words(row[0] + x);
    } else {
      yuv = load_yuv<packing>(row, x);
    }
    // Luma below black counts as black, as in OpenCV, so that it does not darken the colour.
    const Words above_black = hn::Max(yuv.luma - words(how.black), words(0));
    const Words luma = hn::MulFixedPoint15(hn::ShiftLeft<7>(above_black), words(how.luma_gain));
    const Words shifts[3] = {hn::MulFixedPoint15(yuv.first, words(how.chroma_gains[0])),
                             hn::MulFixedPoint15(yuv.first, words(how.green_gains[0])) +
                                 hn::MulFixedPoint15(yuv.second, words(how.green_gains[1])),
                             hn::MulFixedPoint15(yuv.second, words(how.chroma_gains[1]))};
    // Colours are clamped before they are blended, as they are where a frame is first converted and
    // then resized. Blending YUV would differ by many levels at the edges of strong colours.
    LAMINA_EACH(c, 3) {
      const Words level = hn::Max(hn::SaturatedAdd(luma, shifts[c]), words(0));
      levels[c] = hn::ShiftLeft<1>(hn::Min(level, words(255 << line_fraction)));
    }
  }
}

template <Packing packing>
HWY_NOINLINE void add_vectors(const Decoding how, const FrameRow row, int64_t count, int16_t weight,
                              bool is_first, Lines lines) {
  for (int64_t x = 0; x < count; x += word_lanes) {
    Words levels[3];
    decode<packing>(how, row, x, levels);
    LAMINA_EACH(c, 3) {
      if (c > 0 && (packing == Packing::luma || how.lines == 1)) break;
      int16_t* line = lines[c] + x;
      const Words part = hn::MulFixedPoint15(levels[c], words(weight));
      hn::StoreU(is_first ? part : hn::LoadU(i16, line) + part, i16, line);
    }
  }
}

template <Packing packing>
void add_packed(const Decoding& how, const FrameRow& row, int64_t count, int16_t weight,
                bool is_first, Lines lines) {
  const int64_t whole = count - count % word_lanes;
  add_vectors<packing>(how, row, whole, weight, is_first, lines);
  if (whole == count) return;
  // The frame may end with this row, so the last pixels are decoded from a copy.
  constexpr std::array<int, 3> sizes = bytes_of_pair(packing);
  uint8_t copies[3][word_lanes * sizes[0] / 2];
  for (int plane = 0; plane < 3 && sizes[plane] > 0; ++plane) {
    std::memset(copies[plane], 0, sizeof copies[plane]);
    std::memcpy(copies[plane], row[plane] + whole * sizes[plane] / 2,
                (count - whole) * sizes[plane] / 2);
  }
  add_vectors<packing>(how, {copies[0], copies[1], copies[2]}, word_lanes, weight, is_first,
                       {lines.data + whole, lines.pitch});
}

void add_row(const Decoding& how, const FrameRow& row, int64_t count, int16_t weight, bool is_first,
             Lines lines) {
  using enum Packing;
  static constexpr decltype(&add_row) by_packing[] = {
      add_packed<luma>,        add_packed<planar>,        add_packed<rgb>,  add_packed<rgba>,
      add_packed<semi_planar>, add_packed<planar_chroma>, add_packed<yuyv>, add_packed<uyvy>};
  by_packing[static_cast<int>(how.packing)](how, row, count, weight, is_first, lines);
}

void round_line(const int16_t* line, int64_t count, uint8_t* bytes) {
  for (int64_t x = 0; x < count; x += word_lanes) {
    const Words raised = hn::LoadU(i16, line + x) + words(1 << (line_fraction - 1));
    hn::StoreU(hn::DemoteTo(narrow_u8, hn::ShiftRight<line_fraction>(raised)), narrow_u8,
               bytes + x);
  }
}

HWY_INLINE sdk::Bytes entries_at(const uint8_t* bytes, const uint8_t* table) {
  sdk::Bytes entries[1] = {hn::LoadU(u8, bytes)};
  if (table != nullptr) sdk::look_up(entries, table);
  return entries[0];
}

void store(const PerChannel& all_bytes, const PerChannel& all_tables, const ByteRow& output) {
  const PerChannel bytes = all_bytes, tables = all_tables;
  const ByteRow row = output;
  const bool is_interleaved =
      row.channels == 3 && row.channel_stride == 1 && row.column_stride == 3;
  for (int64_t begin = 0; begin < row.width; begin += byte_lanes) {
    // The last vector overlaps the one before it, unless the row is shorter than a vector.
    const int64_t x = std::max<int64_t>(std::min(begin, row.width - byte_lanes), 0);
    const int64_t count = std::min(row.width, byte_lanes);
    if (is_interleaved && count == byte_lanes) {
      hn::StoreInterleaved3(entries_at(bytes[0] + x, tables[0]),
                            entries_at(bytes[1] + x, tables[1]),
                            entries_at(bytes[2] + x, tables[2]), u8, row.data + 3 * x);
      continue;
    }
    for (int64_t c = 0; c < row.channels; ++c) {
      uint8_t* to = row.data + c * row.channel_stride + x * row.column_stride;
      const bool is_direct = row.column_stride == 1 && count == byte_lanes;
      uint8_t spilled[byte_lanes];
      hn::StoreU(entries_at(bytes[c] + x, tables[c]), u8, is_direct ? to : spilled);
      for (int64_t i = 0; !is_direct && i < count; ++i) to[i * row.column_stride] = spilled[i];
    }
  }
}

constexpr MicroKernels compiled{add_row, spread, round_line, sdk::arrange_table, store};

}  // namespace
}  // namespace lamina::camera::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::camera {

const MicroKernels& micro_kernels_for(Isa isa) { return LAMINA_DISPATCH(isa, compiled); }

}  // namespace lamina::camera
#endif
