// The one GEMM micro-kernel, as a template over a step type. The step type has the multiplying
// instructions, and is all that differs between types, instruction sets, and depthwise and other
// layers. It derives from Step, and has
//
//   template <int MR, int V>
//   static void add(Sums (&sums)[N], const uint8_t* const (&starts)[MR], ptrdiff_t at,
//                   const uint8_t* weights);
//
// which adds one step's products to a micro-tile of MR pixels by V vectors, where pixel r has its
// inputs at starts[r] + at.
#if defined(LAMINA_MICRO_GEMM_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_MICRO_GEMM_INL
#undef LAMINA_MICRO_GEMM_INL
#else
#define LAMINA_MICRO_GEMM_INL
#endif

#include <type_traits>

#include "kernels/micro/output_stage-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {

// The constants of a step type (see MicroKernel), and its defaults.
template <class InputType, class WeightType, int MR, int KR, int Depth>
struct Step {
  using Input = InputType;
  using Weight = WeightType;
  using Sum = std::conditional_t<std::is_integral_v<Input>, int32_t, float>;
  using Sums = Vector<Sum>;
  static constexpr int mr = MR, kr = KR, depth = Depth;
  static constexpr int input_shift = std::is_same_v<Input, int8_t> ? 128 : 0;
  static constexpr bool is_depthwise = false;
  static constexpr bool has_narrow_sums = true, has_wide_sums = sizeof(Weight) == 2;

  // A step type may keep the sums in an arrangement of its own. It then hides these three: the
  // number of vectors that it needs, and the ways into that arrangement and out of it.
  static constexpr int vectors(int rows, int columns) { return rows * columns; }
  template <int Rows, int V>
  static HWY_INLINE void arrange(const Sums (&from)[Rows * V], Sums (&to)[Rows * V]) {
    LAMINA_EACH(i, Rows * V) to[i].raw = from[i].raw;
  }
  template <int Rows, int V>
  static HWY_INLINE void restore(const Sums (&from)[Rows * V], Sums (&to)[Rows * V]) {
    LAMINA_EACH(i, Rows * V) to[i].raw = from[i].raw;
  }
};

template <class D, int V>
constexpr int step_weight_bytes = int{sizeof(typename D::Weight)} * D::depth* V* lanes;
template <class D>
constexpr int step_input_bytes = int{sizeof(typename D::Input)} * D::depth;

// Prefetches the next panel. The work is spread evenly over the steps of all micro-tiles, so that
// the panel has arrived when the current one is finished. Arm's cores have no instruction to spare
// for that, and are left to their own prefetchers.
struct Prefetcher {
  Prefetcher(const uint8_t* weights, ptrdiff_t bytes_per_step, ptrdiff_t micro_tiles)
      : next(reinterpret_cast<uintptr_t>(weights)),
        pace(static_cast<uint32_t>(bytes_per_step + micro_tiles - 1) /
             static_cast<uint32_t>(micro_tiles)) {}

  HWY_INLINE void step() {
    if constexpr (HWY_ARCH_X86) __builtin_prefetch(reinterpret_cast<const void*>(next), 0, 2);
    next += pace;
  }

  uintptr_t next, pace;
};

// Adds `steps` steps to the sums, and moves `weights` past those that it has used.
template <class D, int MR, int V, int N>
HWY_INLINE void add_steps(typename D::Sums (&sums)[N], const uint8_t* const (&starts)[MR],
                          ptrdiff_t at, ptrdiff_t steps, const uint8_t*& weights,
                          Prefetcher& ahead) {
  const ptrdiff_t end = at + steps * step_input_bytes<D>;
  do {
    D::template add<MR, V>(sums, starts, at, weights);
    if constexpr (!D::is_depthwise) ahead.step();
    weights += step_weight_bytes<D, V>;
    at += step_input_bytes<D>;
  } while (!D::is_depthwise && at != end);
}

// Hides where the sums came from. Otherwise GCC sees that they are converted after the loop, and
// keeps a second copy of each in the converted type through all of it.
template <class Sums, int N>
HWY_INLINE void seal(Sums (&sums)[N]) {
  LAMINA_EACH(i, N) settle(sums[i]);
}

// Starts each row of a micro-tile from the biases. Loading them again for each row leaves the
// vector units free, which copying them between registers does not on Arm.
template <int V, class Sum, int N>
HWY_INLINE void start_from(const Sum* bias, Vector<Sum> (&sums)[N]) {
  LAMINA_EACH(r, N / V) {
    if constexpr (!HWY_ARCH_X86) asm volatile("" : "+r"(bias));
    Vector<Sum> row[V];
    load_all<Sum>(bias, row);
    LAMINA_EACH(v, V) sums[r * V + v] = row[v];
  }
}

template <class D, int MR, int V>
HWY_NOINLINE void run_micro_tiles(const IndirectionBuffer& given, const Panel& panel,
                                  const OutputPointers& pointers, ptrdiff_t pixel,
                                  ptrdiff_t micro_tiles) {
  using Sum = typename D::Sum;
  // A store of bytes may alias anything, so the compiler would load the fields again after each.
  const IndirectionBuffer input = given;
  const uint8_t* const first_weights = panel.weights;
  const int64_t* const row_terms = pointers.row_terms;
  constexpr Inlined inlined =
      sizeof(typename D::Input) == 1 && MR > 1 ? Inlined::table_and_residual : Inlined::none;
  const OutputPath path = choose_path<inlined>(panel, *pointers.stage);
  const auto* bias = static_cast<const Sum*>(panel.bias);
  HWY_ALIGN Sum shifted_bias[V * lanes];
  if constexpr (std::is_integral_v<Sum>) {
    if (path == OutputPath::small_bytes) {
      LAMINA_EACH(v, V) {
        store(shifted_bias + v * lanes,
              load<Sum>(bias + v * lanes) + hn::Set(i32, no_fraction_bits));
      }
      bias = shifted_bias;
    }
  }
  Prefetcher ahead(panel.weights + panel.bytes, step_weight_bytes<D, V>, micro_tiles);
  for (const ptrdiff_t end = pixel + micro_tiles * MR; pixel != end; pixel += MR) {
    typename D::Sums sums[MR * V], arranged[D::vectors(MR, V)];
    start_from<V>(bias, sums);
    if constexpr (sizeof(typename D::Input) == 1 && !D::is_depthwise) {
      if (row_terms != nullptr) [[unlikely]] {
        LAMINA_EACH(i, MR * V)
        sums[i] += hn::Set(i32, static_cast<int32_t>(row_terms[pixel + i / V]));
      }
    }
    D::template arrange<MR, V>(sums, arranged);
    seal(arranged);
    const uint8_t* starts[MR];
    LAMINA_EACH(r, MR) starts[r] = input.starts[pixel + r];
    const uint8_t* weights = first_weights;
    const ptrdiff_t* offset = input.offsets;
    do {
      add_steps<D, MR, V>(arranged, starts, *offset, input.steps, weights, ahead);
    } while (++offset != input.offsets + input.segments);
    seal(arranged);
    D::template restore<MR, V>(arranged, sums);
    store_micro_tile<MR, V, inlined>(sums, path, {panel, pointers, pixel});
  }
}

// Adds sums, times 2^Shift, to wide ones.
template <int Shift, int N>
HWY_INLINE void add_to_totals(const Ints (&sums)[N], int32_t* low, int32_t* high) {
  LAMINA_EACH(i, N) {
    store(low + i * lanes,
          load<int32_t>(low + i * lanes) + (Shift == 0 ? sums[i] : hn::ShiftLeft<Shift>(sums[i])));
    store(high + i * lanes, load<int32_t>(high + i * lanes) + hn::ShiftRight<16 - Shift>(sums[i]));
  }
}

// Adds one plane's products to the wide sums of a micro-tile (see Panel), which stay in memory. It
// adds up in registers for as many steps as cannot overflow.
template <class D, int MR, int V>
HWY_INLINE void add_plane(const IndirectionBuffer& input, ptrdiff_t pixel, const uint8_t* weights,
                          ptrdiff_t safe_steps, int shift, Prefetcher& ahead, int32_t* low,
                          int32_t* high) {
  constexpr int vectors = D::vectors(MR, V);
  const uint8_t* starts[MR];
  LAMINA_EACH(r, MR) starts[r] = input.starts[pixel + r];
  const ptrdiff_t* offset = input.offsets;
  const ptrdiff_t segment_steps = input.steps;
  ptrdiff_t at = 0, in_segment = 0;
  for (ptrdiff_t left = input.segments * segment_steps; left > 0; left -= safe_steps) {
    Ints sums[MR * V], arranged[vectors];
    LAMINA_EACH(i, vectors) arranged[i] = hn::Zero(i32);
    seal(arranged);
    ptrdiff_t in_run = std::min(safe_steps, left);
    do {
      if (in_segment == 0) {
        at = *offset++;
        in_segment = segment_steps;
      }
      const ptrdiff_t steps = std::min(in_run, in_segment);
      add_steps<D, MR, V>(arranged, starts, at, steps, weights, ahead);
      at += steps * step_input_bytes<D>;
      in_run -= steps;
      in_segment -= steps;
    } while (in_run > 0);
    seal(arranged);
    D::template restore<MR, V>(arranged, sums);
    // Hiding their addresses keeps the totals in memory, where they compete for no registers.
    asm volatile("" : "+r"(low), "+r"(high));
    if (shift == 0) {
      add_to_totals<0>(sums, low, high);
    } else {
      add_to_totals<8>(sums, low, high);
    }
  }
}

// As run_micro_tiles(), for wide sums.
template <class D, int MR, int V>
HWY_NOINLINE void run_wide_micro_tiles(const IndirectionBuffer& input, const Panel& panel,
                                       const OutputPointers& pointers, ptrdiff_t pixel,
                                       ptrdiff_t micro_tiles) {
  Prefetcher ahead(panel.weights + panel.bytes, step_weight_bytes<D, V>, micro_tiles);
  for (const ptrdiff_t end = pixel + micro_tiles * MR; pixel != end; pixel += MR) {
    HWY_ALIGN int32_t low[MR * V * lanes], high[MR * V * lanes];
    LAMINA_EACH(r, MR) {
      // Only weights of int8 come with row terms.
      const bool has_term = sizeof(typename D::Weight) == 1 && pointers.row_terms != nullptr;
      const int64_t term = has_term ? pointers.row_terms[pixel + r] : 0;
      LAMINA_EACH(v, V) {
        const Ints bias = load<int32_t>(static_cast<const int32_t*>(panel.bias) + v * lanes);
        store(low + (r * V + v) * lanes, bias + hn::Set(i32, static_cast<int32_t>(term)));
        store(high + (r * V + v) * lanes, load<int32_t>(panel.high_bias + v * lanes) +
                                              hn::Set(i32, static_cast<int32_t>(term >> 16)));
      }
    }
    for (int plane = 0; plane < panel.planes; ++plane) {
      add_plane<D, MR, V>(input, pixel, panel.weights + plane * panel.bytes / 2, panel.safe_steps,
                          8 * plane, ahead, low, high);
    }
    store_any_sums<MR, V>(low, high, panel, pointers, pixel);
  }
}

// If a single pixel is left over, as in an image of 7 x 7 or after a global pool, it gets a
// micro-tile of one row instead of a padded one.
template <class D, bool IsWide, int V>
HWY_INLINE void run_panel(const IndirectionBuffer& input, const Panel& panel,
                          const OutputPointers& pointers) {
  const bool has_single = !D::is_depthwise && pointers.count % D::mr == 1;
  const ptrdiff_t micro_tiles = (pointers.count - has_single + D::mr - 1) / D::mr;
  constexpr int single = D::is_depthwise ? D::mr : 1;
  if constexpr (IsWide) {
    if (micro_tiles > 0) run_wide_micro_tiles<D, D::mr, V>(input, panel, pointers, 0, micro_tiles);
    if (has_single)
      run_wide_micro_tiles<D, single, V>(input, panel, pointers, pointers.count - 1, 1);
  } else {
    if (micro_tiles > 0) run_micro_tiles<D, D::mr, V>(input, panel, pointers, 0, micro_tiles);
    if (has_single) run_micro_tiles<D, single, V>(input, panel, pointers, pointers.count - 1, 1);
  }
}

constexpr bool is_half_panel(ptrdiff_t channels) { return channels <= panel_vectors * lanes / 2; }

template <class D, bool IsWide>
void run_gemm(const IndirectionBuffer& input, const Panel& panel, const OutputPointers& pointers) {
  if (is_half_panel(panel.channels)) {
    run_panel<D, IsWide, panel_vectors / 2>(input, panel, pointers);
  } else {
    run_panel<D, IsWide, panel_vectors>(input, panel, pointers);
  }
}

// Fills cells from rows of T. A depthwise step type has fill<T, V>(cell, sources), which fills at
// least V vectors' worth of channels of one cell.
template <class D, class T, int V>
HWY_INLINE void fill_rows(const CellRow* rows, ptrdiff_t row_count, ptrdiff_t columns,
                          ptrdiff_t channel) {
  constexpr int cell_bytes = panel_vectors * lanes * step_input_bytes<D>;
  for (const CellRow* row = rows; row != rows + row_count; ++row) {
    const uint8_t* sources[D::kr];
    ptrdiff_t strides[D::kr];
    LAMINA_EACH(k, D::kr) {
      sources[k] = row->sources[k] + channel * ptrdiff_t{sizeof(T)};
      strides[k] = row->strides[k];
    }
    uint8_t* cell = row->cells;
    for (const uint8_t* end = cell + columns * cell_bytes; cell != end; cell += cell_bytes) {
      D::template fill<T, V>(cell, sources);
      LAMINA_EACH(k, D::kr) sources[k] += strides[k];
    }
  }
}

template <class D, class T>
void fill_cells(const CellRow* rows, ptrdiff_t row_count, ptrdiff_t columns, ptrdiff_t first,
                ptrdiff_t channels) {
  // Filling a whole cell for half a panel must not read more than kernels may.
  if (panel_vectors * lanes * sizeof(T) > LAMINA_OVERREAD_BYTES && is_half_panel(channels)) {
    return fill_rows<D, T, panel_vectors / 2>(rows, row_count, columns, first);
  }
  fill_rows<D, T, panel_vectors>(rows, row_count, columns, first);
}

// Makes the table entry of the micro-kernel whose step type is D. `limits` has its last fields.
template <class D>
constexpr MicroKernel entry(MicroKernel limits = {}) {
  using Input = typename D::Input;
  MicroKernel kernel = limits;
  kernel.input = dtype_of<Input>();
  kernel.weight = dtype_of<typename D::Weight>();
  kernel.mr = D::mr;
  kernel.nr = panel_vectors * lanes;
  kernel.kr = D::kr;
  kernel.depth = D::depth;
  kernel.input_shift = D::input_shift;
  if constexpr (D::has_narrow_sums) kernel.run = run_gemm<D, false>;
  if constexpr (D::has_wide_sums) kernel.run_wide = run_gemm<D, true>;
  if constexpr (D::is_depthwise && sizeof(Input) <= 2)
    kernel.fill_from_uint8 = fill_cells<D, uint8_t>;
  if constexpr (D::is_depthwise && sizeof(Input) >= 2) kernel.fill = fill_cells<D, Input>;
  return kernel;
}

// The step for floats, which is the same with every instruction set. It takes one input at a time,
// because what lies behind a row's last input may be NaN, which no weight of zero would cancel.
template <int Rows, bool IsFused = true>
struct FloatStep : Step<float, float, Rows, 1, 1> {
  template <int MR, int V>
  static HWY_INLINE void add(Floats (&sums)[MR * V], const uint8_t* const (&starts)[MR],
                             ptrdiff_t at, const uint8_t* weights) {
    Floats w[V];
    load_all<float>(weights, w);
    LAMINA_EACH(r, MR) {
      float input;
      std::memcpy(&input, starts[r] + at, sizeof input);
      const Floats x = hn::Set(f32, input);
      LAMINA_EACH(v, V) {
        Floats& sum = sums[r * V + v];
        sum = IsFused ? hn::MulAdd(x, w[v], sum) : sum + x * w[v];
      }
    }
  }
};

template <int Rows>
struct FloatDepthwiseStep : Step<float, float, Rows, 1, 1> {
  static constexpr bool is_depthwise = true;

  template <class T, int V>
  static HWY_INLINE void fill(uint8_t* cell, const uint8_t* const (&sources)[1]) {
    LAMINA_EACH(v, V) {
      store(cell + v * vector_bytes, load<float>(sources[0] + v * vector_bytes));
    }
  }

  template <int MR, int V>
  static HWY_INLINE void add(Floats (&sums)[MR * V], const uint8_t* const (&starts)[MR],
                             ptrdiff_t at, const uint8_t* weights) {
    LAMINA_EACH(v, V) {
      const Floats w = load<float>(weights + v * vector_bytes);
      LAMINA_EACH(r, MR) {
        sums[r * V + v] =
            hn::MulAdd(load<float>(starts[r] + at + v * vector_bytes), w, sums[r * V + v]);
        settle(sums[r * V + v]);
      }
    }
  }
};

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
