// The micro-kernels that work along rows of the input: the copies of staging, sums, and dot
// products with weights that are not packed. They complete an instruction set's table.
#if defined(LAMINA_MICRO_ROWS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_MICRO_ROWS_INL
#undef LAMINA_MICRO_ROWS_INL
#else
#define LAMINA_MICRO_ROWS_INL
#endif

#include <numeric>

#include "kernels/micro/ops-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {

// The compiler vectorizes this. In a layer of few channels it would otherwise take a tenth of the
// time.
inline void list_pointers(const uint8_t** list, const uint8_t* first, Series pixels, Series rows) {
  for (ptrdiff_t row = 0; row < rows.count; ++row, list += pixels.count, first += rows.pitch) {
    for (ptrdiff_t i = 0; i < pixels.count; ++i) list[i] = first + i * pixels.pitch;
  }
}

// Copies runs of bytes as To, in pieces of Piece bytes. It works from front to back, so what one
// piece spills is overwritten by the next.
template <class To, int Piece>
HWY_INLINE void copy_in_pieces(const Lines job) {
  const hn::FixedTag<uint8_t, Piece> bytes;
  uint8_t* to = job.to;
  const auto pad = [&](ptrdiff_t length) __attribute__((always_inline)) {
    for (ptrdiff_t i = 0; i < length; i += vector_bytes)
      store(to + i, repeated<uint8_t>(&job.padding));
    to += length;
  };
  for (ptrdiff_t line = 0; line < job.lines.count; ++line) {
    pad(job.before);
    const uint8_t* from = job.from + line * job.lines.pitch;
    for (ptrdiff_t left = job.runs.count; left > 0;
         --left, from += job.runs.pitch, to += job.run_pitch) {
      ptrdiff_t i = 0;
      do {
        const auto piece = hn::LoadU(bytes, from + i);
        if constexpr (std::is_same_v<To, int16_t>) {
          const hn::Rebind<int16_t, decltype(bytes)> wide;
          hn::StoreU(hn::PromoteTo(wide, piece), wide, reinterpret_cast<int16_t*>(to) + i);
        } else {
          hn::StoreU(std::is_signed_v<To> ? piece ^ hn::Set(bytes, 128) : piece, bytes, to + i);
        }
        i += Piece;
      } while (i < job.length);
    }
    pad(job.after);
  }
}

// Short runs take narrow pieces, which less often cross a cache line.
template <class To>
void copy_lines(const Lines& job) {
  constexpr int widest = vector_bytes / sizeof(To);
  if (widest > 16 && job.length <= 16) return copy_in_pieces<To, std::min(widest, 16)>(job);
  copy_in_pieces<To, widest>(job);
}

inline void im2col(const IndirectionBuffer& given, ptrdiff_t length, ptrdiff_t count,
                   uint8_t* windows, ptrdiff_t pitch) {
  const IndirectionBuffer input = given;
  constexpr int piece = 16;
  for (ptrdiff_t pixel = 0; pixel < count; ++pixel) {
    const uint8_t* start = input.starts[pixel];
    uint8_t* to = windows + pixel * pitch;
    for (ptrdiff_t segment = 0; segment < input.segments; ++segment, to += length) {
      const uint8_t* from = start + input.offsets[segment];
      std::memcpy(to, from, piece);
      for (ptrdiff_t i = piece; i < length; i += piece) std::memcpy(to + i, from + i, piece);
    }
  }
}

// Sums bytes as unsigned ones, after flipping the bits of `flip`.
HWY_INLINE int64_t sum_of_bytes(const uint8_t* row, ptrdiff_t length, uint8_t flip) {
  const hn::ScalableTag<uint64_t> u64;
  const Bytes flipped = hn::Set(u8, flip);
  auto sums = hn::Zero(u64);
  for (; length > vector_bytes; length -= vector_bytes, row += vector_bytes) {
    sums += hn::SumsOf8(load<uint8_t>(row) ^ flipped);
  }
  sums += hn::SumsOf8(hn::IfThenElseZero(hn::FirstN(u8, static_cast<size_t>(length)),
                                         load<uint8_t>(row) ^ flipped));
  return static_cast<int64_t>(hn::GetLane(hn::SumOfLanes(u64, sums)));
}

inline void sum_rows(const IndirectionBuffer& input, const MicroKernel& kernel, ptrdiff_t length,
                     ptrdiff_t count, int32_t factor, int64_t* terms) {
  for (ptrdiff_t pixel = 0; pixel < count; ++pixel) {
    int64_t sum = -int64_t{kernel.input_shift} * length * input.segments;
    for (ptrdiff_t segment = 0; segment < input.segments; ++segment) {
      const uint8_t* row = input.starts[pixel] + input.offsets[segment];
      if (kernel.input == DType::i16) {
        const auto* shorts = reinterpret_cast<const int16_t*>(row);
        sum = std::accumulate(shorts, shorts + length, sum);
      } else {
        sum += sum_of_bytes(row, length, kernel.input == DType::i8 ? 128 : 0);
      }
    }
    terms[pixel] = sum * factor;
  }
}

inline void measure_energy(const IndirectionBuffer& input, int32_t zero_point, ptrdiff_t length,
                           ptrdiff_t count, float* energies) {
  // Each addition loses at most 2^-24 of the sum, which this margin gives back with room to spare.
  const float margin = 1.001F + 0x1p-21F * static_cast<float>(length * input.segments);
  const auto values_at = [zero_point](const uint8_t* row, ptrdiff_t i)
      __attribute__((always_inline)) {
    return hn::ConvertTo(f32,
                         load_widened<int32_t, int16_t>(row + 2 * i) - hn::Set(i32, zero_point));
  };
  for (ptrdiff_t pixel = 0; pixel < count; ++pixel) {
    Floats sums[2] = {hn::Zero(f32), hn::Zero(f32)};
    for (ptrdiff_t segment = 0; segment < input.segments; ++segment) {
      const uint8_t* row = input.starts[pixel] + input.offsets[segment];
      ptrdiff_t i = 0;
      for (; i + 2 * ptrdiff_t{lanes} <= length; i += 2 * ptrdiff_t{lanes}) {
        const Floats first = values_at(row, i), second = values_at(row, i + lanes);
        sums[0] = hn::MulAdd(first, first, sums[0]);
        sums[1] = hn::MulAdd(second, second, sums[1]);
      }
      for (; i < length; i += lanes) {
        const Floats rest =
            hn::IfThenElseZero(hn::FirstN(f32, static_cast<size_t>(length - i)), values_at(row, i));
        sums[0] = hn::MulAdd(rest, rest, sums[0]);
      }
    }
    energies[pixel] = margin * hn::GetLane(hn::SumOfLanes(f32, sums[0] + sums[1]));
  }
}

// Even half a panel has an even number of vectors in a row.
inline void survey_panel(const int16_t* weights, ptrdiff_t places, ptrdiff_t rows,
                         PanelSurvey& survey) {
  Ints least = hn::Zero(i32), most = least;
  for (ptrdiff_t place = 0; place < places; place += 2 * ptrdiff_t{lanes}) {
    Ints sums[2] = {hn::Zero(i32), hn::Zero(i32)};
    Floats energies[2] = {hn::Zero(f32), hn::Zero(f32)};
    for (ptrdiff_t row = 0; row < rows; ++row) {
      Ints w[2];
      LAMINA_EACH(v, 2) {
        w[v] = load_widened<int32_t, int16_t>(weights + row * places + place + v * lanes);
        const Floats real = hn::ConvertTo(f32, w[v]);
        sums[v] += w[v];
        energies[v] = hn::MulAdd(real, real, energies[v]);
      }
      least = hn::Min(least, hn::Min(w[0], w[1]));
      most = hn::Max(most, hn::Max(w[0], w[1]));
    }
    LAMINA_EACH(v, 2) {
      store(survey.sums + place + v * lanes, sums[v]);
      store(survey.energies + place + v * lanes, energies[v]);
    }
  }
  survey.least = hn::GetLane(hn::MinOfLanes(i32, least));
  survey.most = hn::GetLane(hn::MaxOfLanes(i32, most));
}

inline void dot_products(const float* inputs, const float* filters, ptrdiff_t pitch,
                         ptrdiff_t length, ptrdiff_t count, float* sums) {
  constexpr int together = 4;
  const ptrdiff_t whole = (length - 1) / lanes * lanes;
  const auto in_tail = hn::FirstN(f32, static_cast<size_t>(length - whole));
  for (ptrdiff_t first = 0; first < count; first += together) {
    const float* rows[together];
    Floats partial[together];
    LAMINA_EACH(n, together) {
      rows[n] = filters + std::min(first + n, count - 1) * pitch;
      partial[n] =
          hn::IfThenElseZero(in_tail, load<float>(inputs + whole) * load<float>(rows[n] + whole));
    }
    for (ptrdiff_t k = 0; k < whole; k += lanes) {
      const Floats x = load<float>(inputs + k);
      LAMINA_EACH(n, together) partial[n] = hn::MulAdd(x, load<float>(rows[n] + k), partial[n]);
    }
    LAMINA_EACH(n, together) {
      if (first + n < count) sums[first + n] = hn::GetLane(hn::SumOfLanes(f32, partial[n]));
    }
  }
}

constexpr MicroKernels table_of(std::span<const MicroKernel> gemms,
                                std::span<const MicroKernel> depthwise,
                                std::span<const WinogradMicroKernels> winograd,
                                std::span<const SlidingMicroKernel> sliding = {}) {
  return {.gemms = gemms,
          .depthwise = depthwise,
          .winograd = winograd,
          .sliding = sliding,
          .list_pointers = list_pointers,
          .copy = copy_lines<uint8_t>,
          .copy_as_int8 = copy_lines<int8_t>,
          .copy_as_int16 = copy_lines<int16_t>,
          .im2col = im2col,
          .sum_rows = sum_rows,
          .measure_energy = measure_energy,
          .survey_panel = survey_panel,
          .dot_products = dot_products,
          .arrange_table = lamina::HWY_NAMESPACE::arrange_table};
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
