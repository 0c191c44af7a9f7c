// 3 x 3 convolution by Winograd's F(4x4, 3x3), which takes 36 products for 16 outputs instead of
// 144. The input transform turns each patch of 6 x 6 pixels into 36 points, each point is a GEMM
// over the input channels, and the output transform turns the 36 results into 4 x 4 pixels.
//
// For 8-bit integers the result is exact. Scaled by 24 on each axis, the transforms have only
// integer coefficients, and both the transformed inputs (up to 100 * 255) and the transformed
// weights (up to 144 * 227) fit int16. The int32 sums may wrap, but they end as 576 times the true
// sum, modulo 2^32. Now 576 = 9 * 64, and 9 has an inverse modulo 2^32, while the factor 64 costs
// six bits. So the true sum can be recovered if it fits 26 bits, and make_winograd() checks that it
// does for every input.
#include "kernels/output_list.hpp"
#include "kernels/weight_checks.hpp"

namespace lamina::kernels {
namespace {

// Transforms filters along one axis, in place: three rows of `length` weights, `pitch` apart,
// become six. The last should be 24 times the third, but that would overflow int16. It is 6 times
// the third, and the output transform supplies the missing factor of 4.
template <class T>
void transform_rows(T* rows, int64_t length, int64_t pitch) {
  constexpr int16_t factors[patch_size][3] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4},
                                              {1, 2, 4}, {1, -2, 4},   {0, 0, 6}};
  constexpr int64_t together = 64;
  for (int64_t first = 0; first < length; first += together) {
    const int64_t count = std::min(together, length - first);
    T taps[3][together];
    for (int k = 0; k < 3; ++k) std::copy_n(rows + k * pitch + first, count, taps[k]);
    for (int point = 0; point < patch_size; ++point) {
      const auto& f = factors[point];
      T* to = rows + point * pitch + first;
      for (int64_t i = 0; i < count; ++i) {
        to[i] = static_cast<T>(f[0] * taps[0][i] + f[1] * taps[1][i] + f[2] * taps[2][i]);
        if constexpr (std::is_same_v<T, float>) to[i] *= 1.0F / 24;
      }
    }
  }
}

// The points are stored column by column, which is the order of the input transform. Each tap
// begins at the point of its own row and column.
template <class T>
void transform_filter(void* filter, int64_t length) {
  T* points = static_cast<T*>(filter);
  const int64_t column = length / patch_size, point = column / patch_size;
  for (int i = 0; i < 3; ++i) transform_rows(points + i * column, point, point);
  transform_rows(points, column, column);
}

class WinogradDriver final : public Driver {
 public:
  WinogradDriver(const Problem& whole, const MicroKernels& kernels,
                 const WinogradMicroKernels& winograd, HostMemory& host)
      : kernels_(&kernels),
        winograd_(&winograd),
        length_(round_up(whole.w.inputs, winograd.gemm.depth)),
        border_(make_border_pixel(whole, host)) {
    const MicroKernel& gemm = winograd.gemm;
    int32_t places[9];
    for (int tap = 0; tap < 9; ++tap) {
      places[tap] = static_cast<int32_t>((tap % 3 * patch_size + tap / 3) * length_);
    }
    const Packing packing{
        .kernel = &gemm,
        .length = patch_points * length_,
        .places = places,
        .group_outputs = whole.group_outputs,
        .transform = whole.is_quantized() ? transform_filter<int16_t> : transform_filter<float>};
    panels_ = pack_once(whole, packing, host);
    channel_granule = panel_granule(packing);
    row_granule = patch_outputs;
    patch_pitch_ =
        size_of(gemm.input) * round_up(whole.x.channels + length_ - whole.w.inputs, gemm.nr);
    // Every block fetches the weights again, and those of floats are twice as large.
    const int64_t fitting = host.cache_bytes() / 2 / (patch_points * patch_pitch_);
    const int64_t weight_bytes = patch_points * length_ * whole.y.channels * size_of(gemm.weight);
    const int64_t most = weight_bytes > host.cache_bytes() / 2 ? 56 : 32;
    block_ = round_up(std::clamp<int64_t>(fitting, whole.is_quantized() ? 16 : 28, most), gemm.mr);
  }

  bool is_packed() const { return !panels_.empty(); }

  int64_t scratch_bytes(const Extents& extents) const override {
    Arena counter;
    const Buffers buffers(counter, *this, extents);
    return counter.used();
  }

  bool run(const Problem& problem, Arena scratch) const override {
    Buffers buffers(scratch, *this, Extents::of(problem));
    const std::span<const Panel> panels = panels_of_tile(panels_, problem);
    const MicroKernel& gemm = winograd_->gemm;
    if (panels.empty() || !scratch.suffices() || !problem.is_planar() ||
        !problem.x.has_adjacent_channels() ||
        problem.x.channels * size_of(gemm.input) > patch_pitch_) {
      return false;
    }
    OutputList& outputs = buffers.outputs;
    outputs.begin(problem, *kernels_);
    const PerAxis& extent = problem.y.extent;
    int64_t left = patch_count(extent);
    const int64_t block = even_part(left, block_, gemm.mr),
                  pitch = point_pitch(round_up(block, gemm.mr));
    for (PerAxis at{}; left > 0; left -= block, outputs.clear()) {
      const int64_t patches = std::min(block, left);
      for (int64_t patch = 0; patch < patches; ++patch) {
        transform(problem, at, buffers.points + patch * patch_pitch_, pitch);
        list_outputs(extent, at, outputs);
        advance(at, extent, {1, 1, patch_outputs, patch_outputs});
      }
      for (const Panel& panel : panels) {
        const int64_t input = problem.input_of(panel.first - problem.first_output);
        winograd_->multiply({buffers.points + input * size_of(gemm.input),
                             static_cast<ptrdiff_t>(patch_pitch_), static_cast<ptrdiff_t>(pitch),
                             static_cast<ptrdiff_t>(patches),
                             static_cast<ptrdiff_t>(length_) / gemm.depth, panel.weights,
                             panel.channels, buffers.sums});
        winograd_->store(buffers.sums, panel, outputs.pointers(0, outputs.size()));
      }
    }
    return true;
  }

  static int64_t patch_count(const PerAxis& extent) {
    return extent[batch] * ceil_div(extent[height], patch_outputs) *
           ceil_div(extent[width], patch_outputs);
  }

 private:
  struct Buffers {
    Buffers(Arena& arena, const WinogradDriver& driver, const Extents& extents)
        : patches(std::min(round_up(patch_count(extents.pixels), driver.winograd_->gemm.mr),
                           driver.block_)),
          outputs(arena, patches * patch_outputs * patch_outputs, extents.channels),
          points(arena.take<uint8_t>(patch_points * driver.point_pitch(patches))),
          sums(arena.take<int32_t>(patches * patch_points * driver.winograd_->gemm.nr)) {}

    int64_t patches;
    OutputList outputs;
    uint8_t* points;
    int32_t* sums;
  };

  // An odd number of cache lines spreads a patch's points over the sets of the cache.
  int64_t point_pitch(int64_t block) const { return round_up(block * patch_pitch_, 128) + 64; }

  void transform(const Problem& problem, const PerAxis& at, uint8_t* points, int64_t pitch) const {
    const Image& x = problem.x;
    const uint8_t* pixels[patch_points];
    const int64_t top = at[height] - problem.pad[height], left = at[width] - problem.pad[width];
    const auto begin = static_cast<int>(std::clamp<int64_t>(-left, 0, patch_size));
    const auto end =
        static_cast<int>(std::clamp<int64_t>(x.extent[width] - left, begin, patch_size));
    std::fill_n(pixels, patch_points, border_);
    for (int64_t y = std::max<int64_t>(top, 0);
         y < std::min(top + patch_size, x.extent[height]) && begin < end; ++y) {
      kernels_->list_pointers(pixels + (y - top) * patch_size + begin,
                              x.at({at[batch], 0, y, left + begin}),
                              series(end - begin, x.stride[width]), {});
    }
    winograd_->transform(pixels, x.channels, points, pitch);
  }

  static void list_outputs(const PerAxis& extent, PerAxis at, OutputList& list) {
    const int64_t columns = std::min<int64_t>(patch_outputs, extent[width] - at[width]);
    for (int row = 0; row < patch_outputs; ++row, ++at[height]) {
      const int64_t inside = at[height] < extent[height] ? columns : 0;
      if (inside > 0) list.add(at, inside);
      if (inside < patch_outputs) list.add_discarded(patch_outputs - inside);
    }
  }

  const MicroKernels* kernels_;
  const WinogradMicroKernels* winograd_;
  int64_t length_;       // The input channels of a group, rounded up to whole steps.
  int64_t patch_pitch_;  // The bytes from one patch to the next within a point.
  int64_t block_;        // The most patches at a time.
  const uint8_t* border_;
  std::span<const Panel> panels_;
};

bool is_faster(const Problem& whole, const WinogradMinimum& minimum) {
  const int64_t patches = WinogradDriver::patch_count(whole.y.extent);
  // Patches that hang over the edge cost as much as whole ones.
  return whole.w.inputs >= minimum.inputs && whole.filters_per_group() >= minimum.outputs &&
         patches >= minimum.patches && product(whole.y.extent) / 9 >= patches;
}

bool stays_within_its_bits(const Problem& whole) {
  constexpr int64_t largest_sum = ((1 << 25) - 1) / 255;
  const WeightRange range = weight_range(whole);
  return range.largest_sum <= largest_sum && std::max(range.most, -range.least) <= INT16_MAX / 144;
}

}  // namespace

const Driver* make_winograd(const Problem& whole, const MicroKernels& kernels, HostMemory& host) {
  if (whole.w.size != PerAxis{1, 1, 3, 3} || product(whole.stride) != 1 ||
      product(whole.dilation) != 1 || !whole.is_planar() || whole.x.dtype == DType::i16 ||
      whole.is_exact) {
    return nullptr;
  }
  for (const WinogradMicroKernels& winograd : kernels.winograd) {
    if ((winograd.gemm.input != DType::f32) != whole.is_quantized()) continue;
    if (!is_faster(whole, winograd.minimum)) continue;
    if (whole.is_quantized() && !stays_within_its_bits(whole)) continue;
    const WinogradDriver driver(whole, kernels, winograd, host);
    if (driver.is_packed()) return host.make(driver);
  }
  return nullptr;
}

}  // namespace lamina::kernels
