// The sliding depthwise micro-kernel, for instructions that multiply four bytes into one lane. Its
// micro-tile is MR neighbouring pixels of one row. It reads each column of their windows once,
// where it lies, interleaves four of the column's rows in registers, and multiplies them into every
// pixel whose window holds that column.
//
// It is a template over a step type (see gemm-inl.hpp) that also has
//
//   template <int Rows>  // From 1 to 4.
//   static void interleave(const uint8_t* const (&rows)[Rows], Ints (&columns)[panel_vectors]);
//   static Ints multiply_add(Ints sum, Ints column, Ints weights);
#if defined(LAMINA_MICRO_SLIDING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_MICRO_SLIDING_INL
#undef LAMINA_MICRO_SLIDING_INL
#else
#define LAMINA_MICRO_SLIDING_INL
#endif

#include "kernels/micro/gemm-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {

// The part of the input that one micro-tile reads in one panel.
struct SlidingPatch {
  const SlidingRow& row;
  ptrdiff_t column, channel;  // The first column may lie in the padding.
  uint32_t inside;            // A bit for each column that does not.
};

// Adds the products of up to four rows of the window, from `Top` on.
template <class D, int Size, int Stride, int Top, int V>
HWY_INLINE void slide(Ints (&sums)[D::mr * V], const SlidingPatch& patch, const uint8_t* weights) {
  constexpr int rows = std::min(Size - Top, 4);
  const uint8_t* sources[rows];
  ptrdiff_t strides[rows];
  LAMINA_EACH(k, rows) {
    strides[k] = patch.row.strides[Top + k];
    sources[k] = patch.row.sources[Top + k] + patch.column * strides[k] + patch.channel;
  }
  uint32_t inside = patch.inside;
  asm volatile("" : "+r"(inside));  // Or GCC keeps each of its bits in a variable of its own.
  LAMINA_EACH(column, (D::mr - 1) * Stride + Size) {
    Ints inputs[panel_vectors];
    if ((inside & 1U << column) != 0) [[likely]] {
      D::interleave(sources, inputs);
    } else {
      LAMINA_EACH(v, V) inputs[v] = repeated<int32_t>(&patch.row.padding);
    }
    LAMINA_EACH(k, rows) {
      sources[k] += strides[k];
      asm("" : "+r"(sources[k]));  // Or GCC keeps a multiple of the stride for each column.
    }
    LAMINA_EACH(tap, Size) {
      const int pixel = (column - tap) / Stride;
      if (column < tap || (column - tap) % Stride != 0 || pixel >= D::mr) continue;
      LAMINA_EACH(v, V) {
        Ints& sum = sums[pixel * V + v];
        sum =
            D::multiply_add(sum, inputs[v], load<int32_t>(weights + (tap * V + v) * vector_bytes));
      }
    }
  }
  if constexpr (Top + rows < Size) {
    slide<D, Size, Stride, Top + rows, V>(sums, patch, weights + Size * V * vector_bytes);
  }
}

template <class D, int Size, int Stride, int V>
HWY_INLINE void run_sliding_tile(const SlidingPatch& patch, const Place& place) {
  Ints sums[D::mr * V];
  start_from<V>(static_cast<const int32_t*>(place.panel.bias), sums);
  slide<D, Size, Stride, 0, V>(sums, patch, place.panel.weights);
  seal(sums);
  const OutputPath path = choose_path<Inlined::table>(place.panel, place.stage(), false);
  store_micro_tile<D::mr, V, Inlined::table>(sums, path, place);
}

// All panels are finished before the next micro-tile, so that memory is read from front to back.
template <class D, int Size, int Stride>
void run_sliding(const SlidingRow& row, std::span<const Panel> panels,
                 const OutputPointers& pointers) {
  constexpr ptrdiff_t columns = (D::mr - 1) * Stride + Size;
  const auto bits_below = [](ptrdiff_t count) __attribute__((always_inline)) {
    return (uint32_t{1} << std::clamp(count, ptrdiff_t{0}, ptrdiff_t{columns})) - 1;
  };
  for (ptrdiff_t pixel = 0; pixel < pointers.count; pixel += D::mr) {
    const ptrdiff_t column = row.first_column + pixel * Stride;
    const uint32_t inside = bits_below(row.columns - column) & ~bits_below(-column);
    for (const Panel& panel : panels) {
      const SlidingPatch patch{row, column, panel.first - row.first_channel, inside};
      if (is_half_panel(panel.channels)) {
        run_sliding_tile<D, Size, Stride, panel_vectors / 2>(patch, {panel, pointers, pixel});
      } else {
        run_sliding_tile<D, Size, Stride, panel_vectors>(patch, {panel, pointers, pixel});
      }
    }
  }
}

template <class D, int Size, int Stride>
constexpr SlidingMicroKernel sliding_entry() {
  static_assert(Size <= largest_sliding_window);
  return {entry<D>(), Size, Stride, run_sliding<D, Size, Stride>};
}

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
