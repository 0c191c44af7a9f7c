// The output stage, from sums in registers to results in memory, for every algorithm and
// instruction set. A micro-tile is an array of MR * V vectors: V for each of MR pixels.
//
// The plain cases are inlined into each micro-kernel. The others share one function, to which the
// sums pass through memory. Each operation is applied to the whole micro-tile before the next
// begins, so that the CPU has independent work.
//
// In this file a variable named `steps` holds results that count quantization steps of the output,
// as in lamina_round().
#if defined(LAMINA_MICRO_OUTPUT_STAGE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_MICRO_OUTPUT_STAGE_INL
#undef LAMINA_MICRO_OUTPUT_STAGE_INL
#else
#define LAMINA_MICRO_OUTPUT_STAGE_INL
#endif

#include <algorithm>

#include "kernels/micro/ops-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {

// Where a micro-tile lies: its panel, and the first of its pixels in the lists.
struct Place {
  const Panel& panel;
  const OutputPointers& pointers;
  ptrdiff_t pixel;

  const OutputStage& stage() const { return *pointers.stage; }
  // Returns the panel's first channel, counted from the one that the lists point at.
  ptrdiff_t channel() const { return panel.first - stage().first_channel; }
  // Returns the address of a pixel's first channel in the panel, for elements of type T.
  template <class T, class Byte>
  Byte* in(Byte* const* list, int row) const {
    return list[pixel + row] + channel() * ptrdiff_t{sizeof(T)};
  }
};

// The number of vectors of T that hold the results of N vectors of sums.
template <class T, int N>
constexpr int vectors_of = (N * sizeof(T) + 3) / 4;

// Holds the compiler to one operation at a time, which it needs except with 32 registers on x86.
template <class V>
HWY_INLINE void finish_phase(V& vector) {
  if constexpr (HWY_TARGET != HWY_AVX3) settle(vector);
}

// Copies fewer than 2 * Half bytes, as two pieces that overlap.
template <int Half>
HWY_INLINE void copy_few(uint8_t* to, const uint8_t* from, ptrdiff_t count) {
  if (count >= Half) {
    std::memcpy(to, from, Half);
    std::memcpy(to + count - Half, from + count - Half, Half);
  } else if constexpr (Half > 1) {
    copy_few<Half / 2>(to, from, count);
  }
}

template <class V, int N>
HWY_INLINE void spill(const V (&vectors)[N], uint8_t (&bytes)[N * vector_bytes]) {
  LAMINA_EACH(i, N) store(bytes + i * vector_bytes, vectors[i]);
  asm("" : "+m"(bytes));  // Loading them back is cheaper than the shuffles that GCC would use.
}

// Copies the bytes of a micro-tile's results from `at` on.
template <class V, int N>
HWY_INLINE void copy_from(const V (&results)[N], int at, void* to, int bytes) {
  const auto vector = results[at / vector_bytes].raw;
  std::memcpy(to, reinterpret_cast<const uint8_t*>(&vector) + at % vector_bytes, bytes);
}

template <class T, int MR, int V>
HWY_INLINE void store_rows(const Vector<T> (&results)[vectors_of<T, MR * V>], const Place& place) {
  constexpr int row_bytes = V * lanes * sizeof(T), piece = std::min(row_bytes, vector_bytes);
  // A store of bytes may alias anything, so all that says where they go is read first.
  uint8_t* const* rows = place.pointers.outputs + place.pixel;
  const ptrdiff_t first = place.channel() * ptrdiff_t{sizeof(T)};
  const ptrdiff_t channels = place.panel.channels;
  if (channels == V * lanes) [[likely]] {
    LAMINA_EACH(r, MR) {
      uint8_t* to = rows[r] + first;
      LAMINA_EACH(i, row_bytes / piece) {
        copy_from(results, r * row_bytes + i * piece, to + i * piece, piece);
      }
    }
    return;
  }
#if HWY_TARGET == HWY_AVX3
  if constexpr (sizeof(T) == 1) {
    const hn::FixedTag<uint8_t, row_bytes> tag;
    const auto mask = hn::FirstN(tag, static_cast<size_t>(channels));
    LAMINA_EACH(r, MR) {
      hn::Vec<decltype(tag)> row;
      copy_from(results, r * row_bytes, &row.raw, row_bytes);
      hn::BlendedStore(row, mask, tag, rows[r] + first);
    }
    return;
  }
#endif
  uint8_t bytes[sizeof results];
  spill(results, bytes);
#pragma GCC unroll 1
  for (int r = 0; r < MR; ++r) {
    copy_few<row_bytes / 2>(place.in<T>(place.pointers.outputs, r), bytes + r * row_bytes,
                            place.panel.channels * sizeof(T));
  }
}

template <class T, int N>
HWY_INLINE void clamp_to(const Bounds& bounds, Vector<T> (&q)[N]) {
  if (!bounds.clamps) [[likely]] {
    return;
  }
  const Vector<T> low = repeated<T>(&bounds.low), high = repeated<T>(&bounds.high);
  LAMINA_EACH(i, N) q[i] = hn::Min(hn::Max(q[i], low), high);
}

// Gives the bits of lamina_round(), for steps of up to 2^30. Rounding first and letting the
// narrowing saturate saves two instructions in six.
template <class T, int N>
HWY_INLINE void round_to(const Bounds& bounds, const Floats (&steps)[N],
                         Vector<T> (&q)[vectors_of<T, N>]) {
  constexpr int count = vectors_of<T, N>, joined = 4 / sizeof(T);
  Ints rounded[count][joined];
  LAMINA_EACH(i, count * joined) {
    rounded[i / joined][i % joined] = i < N ? nearest(steps[i]) : hn::Zero(i32);
    finish_phase(rounded[i / joined][i % joined]);
  }
  LAMINA_EACH(i, count) {
    if constexpr (sizeof(T) == 1) {
      q[i] = narrow_group<T>(rounded[i], repeated<int16_t>(&bounds.zero_point));
    } else {
      const Ints zero_point = repeated<int32_t>(&bounds.zero_point);
      q[i] = in_order(narrow_in_blocks<T>(rounded[i][0] + zero_point, rounded[i][1] + zero_point));
    }
  }
  clamp_to<T>(bounds, q);
}

// Arm's conversions between integers and floats are slow, and small numbers need none. Adding
// no_fraction rounds them, and leaves the result in the low 16 bits. The zero point is added with
// it, except for its lowest bit, which would change the way that ties go.
template <int N, int Count>
HWY_INLINE void round_small(const Bounds& bounds, const Floats (&steps)[N], Bytes (&q)[Count]) {
  const Floats rounder = hn::Set(f32, bounds.rounder);
  Shorts rounded[2 * Count];
  LAMINA_EACH(i, 2 * Count) {
    rounded[i] = hn::ConcatEven(i16, hn::BitCast(i16, steps[(2 * i + 1) % N] + rounder),
                                hn::BitCast(i16, steps[2 * i % N] + rounder));
  }
  if (bounds.zero_point % 2 != 0) {
    LAMINA_EACH(i, 2 * Count) rounded[i] += hn::Set(i16, 1);
  }
  LAMINA_EACH(i, Count) q[i] = narrow_in_blocks<uint8_t>(rounded[2 * i], rounded[2 * i + 1]);
  clamp_to<uint8_t>(bounds, q);
}

// The other way round: below the upper half of no_fraction, a byte makes a float that is too large
// by just that number. This takes vectors of 128 bits.
HWY_INLINE void rescale_small(Bytes q, int32_t zero_point, float multiplier, Floats (&steps)[4]) {
  const Shorts upper = hn::Set(i16, no_fraction_bits >> 16);
  const Shorts halves[2] = {hn::PromoteTo(i16, hn::LowerHalf(q)),
                            hn::BitCast(i16, hn::InterleaveUpper(u8, q, hn::Zero(u8)))};
  LAMINA_EACH(i, 4) {
    const Shorts bits = i % 2 == 0 ? hn::InterleaveLower(i16, halves[i / 2], upper)
                                   : hn::InterleaveUpper(i16, halves[i / 2], upper);
    steps[i] =
        (hn::BitCast(f32, bits) - hn::Set(f32, no_fraction + static_cast<float>(zero_point))) *
        hn::Set(f32, multiplier);
  }
}

template <int V, int N>
HWY_INLINE void scale(Floats (&sums)[N], const Panel& panel) {
  Floats multipliers[V];
  load_all<float>(panel.multipliers, multipliers);
  LAMINA_EACH(i, N) {
    sums[i] = sums[i] * multipliers[i % V];
    finish_phase(sums[i]);
  }
}

template <class T>
HWY_INLINE Floats rescaled(const uint8_t* stored, int32_t zero_point, float multiplier) {
  return hn::ConvertTo(f32, load_widened<int32_t, T>(stored) - hn::Set(i32, zero_point)) *
         hn::Set(f32, multiplier);
}

// This takes a quarter of look_up()'s instructions. It is assembly because the target lacks VBMI.
template <int N>
HWY_INLINE void look_up_with_vbmi([[maybe_unused]] Bytes (&q)[N],
                                  [[maybe_unused]] const OutputStage& stage) {
#if HWY_TARGET == HWY_AVX3
  __m512i quarters[4];
  LAMINA_EACH(i, 4) quarters[i] = load<uint8_t>(stage.table + 64 * i).raw;
  LAMINA_EACH(i, N) {
    __m512i lower = q[i].raw, upper = q[i].raw;
    asm volatile("vpermi2b %2, %1, %0" : "+v"(lower) : "v"(quarters[0]), "v"(quarters[1]));
    asm volatile("vpermi2b %2, %1, %0" : "+v"(upper) : "v"(quarters[2]), "v"(quarters[3]));
    q[i] = Bytes{_mm512_mask_blend_epi8(_mm512_movepi8_mask(q[i].raw), lower, upper)};
  }
#endif
}

template <int MR, int V, int N>
HWY_INLINE void look_up_in_tables(Bytes (&q)[N], const Place& place) {
  const Epilogue& epilogue = place.stage().epilogue;
  if (epilogue.table_pitch == 0) {
    if (HWY_TARGET == HWY_AVX3 && place.stage().permutes_bytes)
      return look_up_with_vbmi(q, place.stage());
    return lamina::HWY_NAMESPACE::look_up(q, place.stage().table);
  }
  uint8_t bytes[sizeof q];
  spill(q, bytes);
  for (ptrdiff_t c = 0; c < place.panel.channels; ++c) {
    const uint8_t* table = epilogue.table + (place.channel() + c) * epilogue.table_pitch;
    LAMINA_EACH(r, MR) bytes[r * V * lanes + c] = table[bytes[r * V * lanes + c]];
  }
  LAMINA_EACH(i, N) q[i] = load<uint8_t>(bytes + i * vector_bytes);
}

// Sets `steps` to the sum of the results and the residual, before it is rounded.
template <class T, int MR, int V, int Count>
HWY_INLINE void add_residual(const Vector<T> (&q)[Count], const Place& place,
                             Floats (&steps)[MR * V]) {
  const Epilogue& epilogue = place.stage().epilogue;
  const uint8_t* const* residuals = place.pointers.residuals;
  if constexpr (!HWY_ARCH_X86 && sizeof(T) == 1 && V == 4) {
    LAMINA_EACH(r, MR) {
      Floats own[4], other[4];
      rescale_small(q[r], epilogue.addend_zero_point, epilogue.addend_multiplier, own);
      rescale_small(load<T>(place.in<T>(residuals, r)), epilogue.residual_zero_point,
                    epilogue.residual_multiplier, other);
      LAMINA_EACH(v, V) steps[r * V + v] = own[v] + other[v];
      LAMINA_EACH(v, V) finish_phase(steps[r * V + v]);
    }
  } else {
    constexpr int pitch = lanes * sizeof(T);
    uint8_t addends[sizeof q];
    spill(q, addends);
    LAMINA_EACH(i, MR * V) {
      steps[i] = rescaled<T>(place.in<T>(residuals, i / V) + i % V * pitch,
                             epilogue.residual_zero_point, epilogue.residual_multiplier);
      finish_phase(steps[i]);
    }
    LAMINA_EACH(i, MR * V) {
      steps[i] =
          rescaled<T>(addends + i * pitch, epilogue.addend_zero_point, epilogue.addend_multiplier) +
          steps[i];
      finish_phase(steps[i]);
    }
  }
}

// As add_residual(), for a stage with has_only_residual. The results are rounded and clamped as
// int32, which spares narrowing them to bytes and widening them again.
template <int MR, int V>
HWY_INLINE void round_and_add_residual(Floats (&steps)[MR * V], const Place& place) {
  const OutputStage& stage = place.stage();
  const Epilogue& epilogue = stage.epilogue;
  const Ints least = hn::Set(i32, stage.least_addend), most = hn::Set(i32, stage.most_addend);
  LAMINA_EACH(i, MR * V) {
    const Floats addend = hn::ConvertTo(f32, hn::Min(hn::Max(nearest(steps[i]), least), most));
    const uint8_t* residual = place.in<uint8_t>(place.pointers.residuals, i / V) + i % V * lanes;
    steps[i] =
        addend * hn::Set(f32, epilogue.addend_multiplier) +
        rescaled<uint8_t>(residual, epilogue.residual_zero_point, epilogue.residual_multiplier);
    finish_phase(steps[i]);
  }
}

// Rounds to T, and applies the whole epilogue.
template <class T, int MR, int V>
HWY_INLINE void store_steps(Floats (&steps)[MR * V], const Place& place) {
  const OutputStage& stage = place.stage();
  Vector<T> q[vectors_of<T, MR * V>];
  const auto round = [&](const Bounds& bounds, [[maybe_unused]] bool is_small)
      __attribute__((always_inline)) {
    if constexpr (!HWY_ARCH_X86 && sizeof(T) == 1) {
      if (is_small) return round_small(bounds, steps, q);
    }
    round_to<T>(bounds, steps, q);
  };
  round(stage.bounds, place.panel.is_small && stage.carried == DType::unknown);
  if constexpr (sizeof(T) == 1) {
    if (stage.epilogue.table != nullptr) look_up_in_tables<MR, V>(q, place);
  }
  if (stage.has_residual) {
    add_residual<T, MR, V>(q, place, steps);
    round(stage.sum_bounds, stage.has_small_sum);
  }
  store_rows<T, MR, V>(q, place);
}

// Returns the nearest floats to wide sums (see Panel). The sum is split at bit 24, so that both
// parts are floats exactly, and adding them rounds only once.
HWY_INLINE Floats wide_to_floats(Ints low, Ints high) {
  const Ints exact_high = high + hn::ShiftRight<16>(low - hn::ShiftLeft<16>(high));
  return hn::ConvertTo(f32, hn::ShiftRight<8>(exact_high)) * hn::Set(f32, 0x1p24F) +
         hn::ConvertTo(f32, low & hn::Set(i32, 0xFFFFFF));
}

// Handles sums that meet int64 in memory: adds the carried ones, and then either stores them or
// writes their nearest floats.
inline void finish_as_int64(const int32_t* low, const int32_t* high, int rows, int pitch,
                            const Place& place, float* floats) {
  const OutputStage& stage = place.stage();
  const ptrdiff_t channels = place.panel.channels;
  for (int r = 0; r < rows; ++r) {
    uint64_t sums[panel_vectors * lanes] = {}, carried[panel_vectors * lanes];
    for (int c = 0, i = r * pitch; c < pitch; ++c, ++i) {
      const uint64_t most = high == nullptr ? 0 : int64_t{high[i]} * 65536;
      sums[c] = most + static_cast<int32_t>(static_cast<uint32_t>(low[i]) - most);
    }
    if (stage.carried == DType::i64) {
      std::memcpy(carried, place.in<int64_t>(place.pointers.carried, r), channels * 8);
      for (ptrdiff_t c = 0; c < channels; ++c) sums[c] += carried[c];
    }
    if (stage.dtype == DType::i64) {
      std::memcpy(place.in<int64_t>(place.pointers.outputs, r), sums, channels * 8);
      continue;
    }
    for (int c = 0; c < pitch; ++c) {
      floats[r * pitch + c] = static_cast<float>(static_cast<int64_t>(sums[c]));
    }
  }
}

// The output stage for any integer sums. `high` is null unless they are wide.
template <int MR, int V>
HWY_NOINLINE void store_any_sums(const int32_t* low, const int32_t* high, const Panel& panel,
                                 const OutputPointers& pointers, ptrdiff_t pixel) {
  const Place place{panel, pointers, pixel};
  const OutputStage& stage = place.stage();
  Floats steps[MR * V];
  if (stage.dtype == DType::i64 || stage.carried == DType::i64) [[unlikely]] {
    float floats[MR * V * lanes];
    finish_as_int64(low, high, MR, V * lanes, place, floats);
    if (stage.dtype == DType::i64) return;
    LAMINA_EACH(i, MR * V) steps[i] = load<float>(floats + i * lanes);
  } else if (high != nullptr) {
    LAMINA_EACH(i, MR * V) {
      steps[i] = wide_to_floats(load<int32_t>(low + i * lanes), load<int32_t>(high + i * lanes));
    }
  } else {
    Ints sums[MR * V];
    LAMINA_EACH(i, MR * V) sums[i].raw = load<int32_t>(low + i * lanes).raw;
    if (stage.carried == DType::i32) {
      LAMINA_EACH(i, MR * V) {
        sums[i] += load<int32_t>(place.in<int32_t>(pointers.carried, i / V) + i % V * vector_bytes);
      }
    }
    if (stage.dtype == DType::i32) return store_rows<int32_t, MR, V>(sums, place);
    LAMINA_EACH(i, MR * V) steps[i] = hn::ConvertTo(f32, sums[i]);
  }
  scale<V>(steps, panel);
  if (panel.needs_limit || stage.carried != DType::unknown) [[unlikely]] {
    LAMINA_EACH(i, MR * V) steps[i] = confine(steps[i], -0x1p20F, 0x1p20F);
  }
  if (stage.dtype == DType::u8) return store_steps<uint8_t, MR, V>(steps, place);
  store_steps<int16_t, MR, V>(steps, place);
}

// The ways through the output stage. A micro-kernel chooses one for all of its micro-tiles.
enum class OutputPath { any, bytes, shorts, small_bytes };

// Which epilogues a micro-kernel on x86 applies to bytes itself. Each costs a kilobyte or two of
// code, so only the micro-kernels that often meet one have it.
enum class Inlined { none, table, table_and_residual };
template <Inlined Level>
constexpr bool inlines_table = HWY_TARGET == HWY_AVX3&& Level != Inlined::none;
template <Inlined Level>
constexpr bool inlines_residual = HWY_ARCH_X86&& Level == Inlined::table_and_residual;

template <Inlined Level>
HWY_INLINE OutputPath choose_path(const Panel& panel, const OutputStage& stage,
                                  bool may_shift = true) {
  if (panel.needs_limit) return OutputPath::any;
  if (inlines_table<Level> && stage.has_only_table && stage.permutes_bytes)
    return OutputPath::bytes;
  if (inlines_residual<Level> && stage.has_only_residual) return OutputPath::bytes;
  if (!stage.is_plain) return OutputPath::any;
  if (stage.dtype != DType::u8) return OutputPath::shorts;
  return !HWY_ARCH_X86 && may_shift && panel.is_small ? OutputPath::small_bytes : OutputPath::bytes;
}

template <int MR, int V, Inlined Level>
HWY_INLINE void store_micro_tile(const Ints (&sums)[MR * V], OutputPath path, const Place& place) {
  if constexpr (!HWY_ARCH_X86) {
    if (path == OutputPath::small_bytes) [[likely]] {
      // The sums began from the bits of no_fraction, so as floats they are too large by just that.
      Floats steps[MR * V];
      LAMINA_EACH(i, MR * V) steps[i] = hn::BitCast(f32, sums[i]) - hn::Set(f32, no_fraction);
      scale<V>(steps, place.panel);
      Bytes q[vectors_of<uint8_t, MR * V>];
      round_small(place.stage().bounds, steps, q);
      return store_rows<uint8_t, MR, V>(q, place);
    }
  }
  if (path == OutputPath::any) {
    if (place.stage().dtype == DType::i32 && place.stage().carried == DType::unknown) {
      return store_rows<int32_t, MR, V>(sums, place);
    }
    HWY_ALIGN int32_t spilled[MR * V * lanes];
    LAMINA_EACH(i, MR * V) store(spilled + i * lanes, sums[i]);
    return store_any_sums<MR, V>(spilled, nullptr, place.panel, place.pointers, place.pixel);
  }
  const OutputStage& stage = place.stage();
  Floats steps[MR * V];
  LAMINA_EACH(i, MR * V) {
    steps[i] = hn::ConvertTo(f32, sums[i]);
    finish_phase(steps[i]);
  }
  scale<V>(steps, place.panel);
  if (path == OutputPath::bytes) [[likely]] {
    Bytes q[vectors_of<uint8_t, MR * V>];
    if (inlines_residual<Level> && stage.has_only_residual) {
      round_and_add_residual<MR, V>(steps, place);
      round_to<uint8_t>(stage.sum_bounds, steps, q);
    } else {
      round_to<uint8_t>(stage.bounds, steps, q);
      if (inlines_table<Level> && stage.has_only_table) look_up_with_vbmi(q, stage);
    }
    store_rows<uint8_t, MR, V>(q, place);
  } else {
    Shorts q[vectors_of<int16_t, MR * V>];
    round_to<int16_t>(stage.bounds, steps, q);
    store_rows<int16_t, MR, V>(q, place);
  }
}

template <int MR, int V>
HWY_INLINE void add_floats(Floats (&sums)[MR * V], const uint8_t* const* list, const Place& place) {
  LAMINA_EACH(i, MR * V)
  sums[i] += load<float>(place.in<float>(list, i / V) + i % V * vector_bytes);
}

template <int MR, int V, Inlined>
HWY_INLINE void store_micro_tile(Floats (&sums)[MR * V], OutputPath /*path*/, const Place& place) {
  const OutputStage& stage = place.stage();
  if (!stage.is_plain) [[unlikely]] {
    if (stage.carried == DType::f32) add_floats<MR, V>(sums, place.pointers.carried, place);
    LAMINA_EACH(i, MR * V) sums[i] *= hn::Set(f32, stage.alpha);
  }
  if (stage.bounds.clamps) {
    LAMINA_EACH(i, MR * V) sums[i] = confine(sums[i], stage.epilogue.low, stage.epilogue.high);
  }
  if (stage.has_residual) {
    add_floats<MR, V>(sums, place.pointers.residuals, place);
    LAMINA_EACH(i, MR * V) {
      sums[i] = confine(sums[i], stage.epilogue.sum_low, stage.epilogue.sum_high);
    }
  }
  store_rows<float, MR, V>(sums, place);
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
