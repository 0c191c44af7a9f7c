// The micro-kernels of Winograd's F(4x4, 3x3): the two transforms, for the interpolation points 0,
// 1, -1, 2, -2 and infinity, and the GEMMs between them. winograd.cpp explains why they are exact
// for integers.
#if defined(LAMINA_MICRO_WINOGRAD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_MICRO_WINOGRAD_INL
#undef LAMINA_MICRO_WINOGRAD_INL
#else
#define LAMINA_MICRO_WINOGRAD_INL
#endif

#include "kernels/micro/gemm-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::kernels::HWY_NAMESPACE {

// These return a + b * 2^Shift and a - b * 2^Shift.
template <int Shift, class V>
HWY_INLINE V plus_scaled(V a, V b) {
  if constexpr (std::is_same_v<V, Floats>) {
    return hn::MulAdd(b, hn::Set(f32, 1 << Shift), a);
  } else {
    return a + hn::ShiftLeft<Shift>(b);
  }
}
template <int Shift, class V>
HWY_INLINE V minus_scaled(V a, V b) {
  if constexpr (std::is_same_v<V, Floats>) {
    return hn::NegMulAdd(b, hn::Set(f32, 1 << Shift), a);
  } else {
    return a - hn::ShiftLeft<Shift>(b);
  }
}

// Applies the input transform along one axis.
template <class V>
HWY_INLINE void to_points(V (&d)[patch_size]) {
  const V even = d[4] - d[2], odd = d[3] - d[1];
  const V a = minus_scaled<2>(d[4], d[2]), b = minus_scaled<2>(d[3], d[1]);
  d[0] = plus_scaled<2>(even, d[0] - d[2]);
  d[5] = minus_scaled<2>(d[5] - d[3], odd);
  d[1] = a + b;
  d[2] = a - b;
  d[3] = plus_scaled<1>(even, odd);
  d[4] = minus_scaled<1>(even, odd);
}

// Applies the output transform along one axis, and leaves the four results in m[0] to m[3]. The
// last point counts four times, because its weights were packed at a quarter of their size.
template <class V>
HWY_INLINE void from_points(V (&m)[patch_size]) {
  const V near_sum = m[1] + m[2], near_difference = m[1] - m[2];
  const V far_sum = m[3] + m[4], far_difference = (m[3] - m[4]) + (m[3] - m[4]);
  m[0] += near_sum + far_sum;
  m[1] = near_difference + far_difference;
  m[2] = plus_scaled<2>(near_sum, far_sum);
  m[3] = plus_scaled<2>(near_difference, far_difference + m[5]);
}

// T is the type of the points: int16 for pixels of uint8, or float.
template <class T>
void transform_patch(const uint8_t* const* pixels, ptrdiff_t channels, uint8_t* points,
                     ptrdiff_t pitch) {
  for (ptrdiff_t channel = 0; channel < channels; channel += vector_bytes / sizeof(T)) {
    Vector<T> half_done[patch_size][patch_size], line[patch_size];
    for (int row = 0; row < patch_size; ++row) {
      LAMINA_EACH(i, patch_size) {
        if constexpr (std::is_integral_v<T>) {
          line[i] = load_widened<T, uint8_t>(pixels[row * patch_size + i] + channel);
        } else {
          line[i] = load<T>(pixels[row * patch_size + i] + channel * sizeof(T));
        }
      }
      to_points(line);
      LAMINA_EACH(i, patch_size) half_done[i][row] = line[i];
    }
    uint8_t* to = points + channel * sizeof(T);
    for (const auto& column : half_done) {
      LAMINA_EACH(i, patch_size) line[i] = column[i];
      to_points(line);
      LAMINA_EACH(i, patch_size) store(to + i * pitch, line[i]);
      to += patch_size * pitch;
    }
  }
}

// The bytes of the sums of one point, and of one patch.
constexpr int point_sum_bytes = panel_vectors * vector_bytes;
constexpr int patch_sum_bytes = patch_points * point_sum_bytes;

template <class D, int MR, int V>
HWY_INLINE void multiply_patches(const PointGemms& gemms, ptrdiff_t patch, Prefetcher& ahead) {
  typename D::Sums sums[MR * V];
  LAMINA_EACH(i, MR * V) sums[i] = hn::Zero(hn::ScalableTag<typename D::Sum>());
  const uint8_t* starts[MR];
  LAMINA_EACH(r, MR) starts[r] = gemms.inputs + (patch + r) * gemms.patch_pitch;
  const uint8_t* weights = gemms.weights;
  add_steps<D, MR, V>(sums, starts, 0, gemms.steps, weights, ahead);
  uint8_t* to = static_cast<uint8_t*>(gemms.sums) + patch * patch_sum_bytes;
  LAMINA_EACH(i, MR * V) store(to + i / V * patch_sum_bytes + i % V * vector_bytes, sums[i]);
}

template <class D, int V>
HWY_NOINLINE void multiply_points(PointGemms gemms) {
  const ptrdiff_t point_bytes = gemms.steps * step_weight_bytes<D, V>;
  Prefetcher ahead(gemms.weights, step_weight_bytes<D, V>, (gemms.patches + D::mr - 1) / D::mr);
  for (int point = 0; point < patch_points; ++point) {
    ahead.next = reinterpret_cast<uintptr_t>(gemms.weights) + point_bytes + 2048;
    ptrdiff_t patch = 0;
    for (; patch + 1 < gemms.patches; patch += D::mr) {
      multiply_patches<D, D::mr, V>(gemms, patch, ahead);
    }
    if (patch < gemms.patches) multiply_patches<D, 1, V>(gemms, patch, ahead);
    gemms.inputs += gemms.point_pitch;
    gemms.weights += point_bytes;
    gemms.sums = static_cast<uint8_t*>(gemms.sums) + point_sum_bytes;
  }
}

template <class Sum, int V>
HWY_NOINLINE void store_patches(const uint8_t* points, const Panel& panel,
                                const OutputPointers& pointers) {
  constexpr Inlined inlined = Inlined::table_and_residual;
  const OutputPath path = choose_path<inlined>(panel, *pointers.stage, false);
  // Integer sums are unsigned here, because they wrap.
  using T = std::conditional_t<std::is_integral_v<Sum>, uint32_t, float>;
  const hn::ScalableTag<T> tag;
  for (ptrdiff_t pixel = 0; pixel < pointers.count; points += patch_sum_bytes) {
    Vector<T> half_done[patch_outputs][V][patch_size], line[patch_size];
    for (int column = 0; column < patch_size; ++column) {
      LAMINA_EACH(v, V) {
        LAMINA_EACH(i, patch_size) {
          line[i] =
              load<T>(points + (column * patch_size + i) * point_sum_bytes + v * vector_bytes);
        }
        from_points(line);
        LAMINA_EACH(i, patch_outputs) half_done[i][v][column] = line[i];
      }
    }
#pragma GCC unroll 1
    for (int row = 0; row < patch_outputs; ++row, pixel += patch_outputs) {
      Vector<Sum> sums[patch_outputs * V];
      LAMINA_EACH(v, V) {
        LAMINA_EACH(i, patch_size) line[i] = half_done[row][v][i];
        from_points(line);
        const auto bias = load<Sum>(static_cast<const Sum*>(panel.bias) + v * lanes);
        LAMINA_EACH(i, patch_outputs) {
          if constexpr (std::is_integral_v<Sum>) {
            constexpr uint32_t ninth = 0x38E38E39;  // 9 times this is 1, modulo 2^32.
            sums[i * V + v] =
                hn::ShiftRight<6>(hn::BitCast(i32, line[i] * hn::Set(tag, ninth))) + bias;
          } else {
            sums[i * V + v] = line[i] + bias;
          }
        }
      }
      store_micro_tile<patch_outputs, V, inlined>(sums, path, {panel, pointers, pixel});
    }
  }
}

template <class D>
void multiply_panel(const PointGemms& gemms) {
  if (is_half_panel(gemms.channels)) return multiply_points<D, panel_vectors / 2>(gemms);
  multiply_points<D, panel_vectors>(gemms);
}

template <class Sum>
void store_panel(const void* sums, const Panel& panel, const OutputPointers& pointers) {
  const auto* points = static_cast<const uint8_t*>(sums);
  if (is_half_panel(panel.channels)) {
    return store_patches<Sum, panel_vectors / 2>(points, panel, pointers);
  }
  store_patches<Sum, panel_vectors>(points, panel, pointers);
}

template <class D>
constexpr WinogradMicroKernels winograd_entry(WinogradMinimum minimum) {
  return {entry<D>(), minimum, transform_patch<typename D::Input>, multiply_panel<D>,
          store_panel<typename D::Sum>};
}

constexpr WinogradMinimum float_winograd_minimum{9, 16, 16};

}  // namespace lamina::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
