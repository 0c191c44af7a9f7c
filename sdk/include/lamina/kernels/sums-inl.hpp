// An output stage with a formula of the layer's own, for the raw sums of a convolution of images.
// Include it after simd.hpp.
#if defined(LAMINA_KERNELS_SUMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_KERNELS_SUMS_INL
#undef LAMINA_KERNELS_SUMS_INL
#else
#define LAMINA_KERNELS_SUMS_INL
#endif

#include "lamina/epilogue.hpp"
#include "lamina/kernels/convolution.hpp"
#include "lamina/kernels/map-inl.hpp"
#include "lamina/kernels/tables-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace lamina::HWY_NAMESPACE {
namespace finishing {

// Does the part of the epilogue that follows the clamp.
template <class Y>
void look_up_and_add(const Epilogue<Y>& fused, const Tile& tile, Area area, Plane y, Plane other) {
  if constexpr (std::is_same_v<Y, uint8_t>) {
    if (fused.has_table) look_up_bytes(area, static_cast<const Y*>(tile.abi().table->data), y, y);
  }
  if (!fused.has_residual) return;
  if constexpr (std::is_integral_v<Y>) {
    const auto add = [fused](Floats a, Floats b) {
      return (a - static_cast<float>(fused.addend_zero_point)) * fused.addend_multiplier +
             (b - static_cast<float>(fused.residual_zero_point)) * fused.residual_multiplier;
    };
    map<Y, Y, Y>(area, Limits::of(fused.sum_grid), add, y, y, other);
  } else {
    const auto add = [](Floats a, Floats b) { return a + b; };
    map<Y, Y, Y>(area, {fused.sum_low, fused.sum_high}, add, y, y, other);
  }
}

}  // namespace finishing

// Writes output 0 of a tile [N,C,H,W], as formula(sum, of_pixel, of_channel...) followed by the
// rounding and the node's whole epilogue. The formula takes Floats, and returns quantization steps
// of the output, or in f32 real values.
//
// `sums` are those of Operands::store_sums(), and may be changed. `of_pixel` has a float for each
// pixel of the tile, as [N,1,H,W], and each `of_channel` one for each of its channels.
template <class Formula, std::same_as<float>... OfChannel>
void finish_sums(const Node& node, const Tile& tile, const AnyView& sums, Formula formula,
                 const lamina_view& of_pixel, const OfChannel*... of_channel) {
  const AnyView loadable = loadable_sums(sums);
  const Limits limits = Limits::of(node);
  const lamina_view output = output_of(tile);
  visit_widening(node.input(0).dtype(), node.output().dtype(), [&]<class X, class Y>(X, Y) {
    using Sum = std::conditional_t<sizeof(X) == 1, int32_t, float>;
    const Epilogue<Y> fused(node);
    const lamina_view& residual = fused.has_residual ? *tile.abi().residual : output;
    // A plane of pixels by channels is one row of the image, or all of them if they lie in line.
    const int64_t height = tile.extent(2), width = tile.extent(3);
    const auto is_in_line = [width](const lamina_view& view) {
      return view.stride[2] == width * view.stride[3];
    };
    const bool joins =
        is_in_line(output) && is_in_line(loadable) && is_in_line(of_pixel) && is_in_line(residual);
    const int64_t rows = joins ? height : 1;
    const Area area{rows * width, tile.extent(1)};
    for (int64_t n = 0; n < tile.extent(0); ++n) {
      for (int64_t h = 0; h < height; h += rows) {
        const auto plane_of = [&](const lamina_view& view) {
          void* first = element_at(view, n * view.stride[0] + h * view.stride[2]);
          return Plane{first, DType{view.dtype}, view.stride[3], view.stride[1]};
        };
        const auto formula_of = [formula, values = plane_of(of_pixel)](int64_t pixel) {
          return [formula, value = splat(*values.template row<float>(pixel))](
                     Floats sum, std::conditional_t<true, Floats, OfChannel>... others) {
            return formula(sum, value, others...);
          };
        };
        const Plane y = plane_of(output);
        map_rows<Y, Sum, OfChannel...>(area, limits, formula_of, y, plane_of(loadable),
                                       Plane{const_cast<float*>(of_channel), DType::f32, 0, 1}...);
        finishing::look_up_and_add(fused, tile, area, y, plane_of(residual));
      }
    }
  });
}

}  // namespace lamina::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
