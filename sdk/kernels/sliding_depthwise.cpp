// Depthwise convolution of bytes with the usual small square windows, on a micro-kernel that reads
// the input where it lies. It needs no copy of the input, and so no blocks either: the driver only
// names the rows of each window.
#include "kernels/output_list.hpp"
#include "kernels/weight_checks.hpp"

namespace lamina::kernels {
namespace {

class SlidingDriver final : public Driver {
 public:
  SlidingDriver(const MicroKernels& kernels, const SlidingMicroKernel& kernel)
      : kernels_(&kernels), kernel_(&kernel) {
    channel_granule = kernel.shape.nr;
  }

  // Returns false if the micro-kernel is not right for the weights.
  bool pack(const Problem& whole, HostMemory& host) {
    const int size = kernel_->size, kr = kernel_->shape.kr;
    int32_t places[largest_sliding_window * largest_sliding_window];
    for (int row = 0; row < size; ++row) {
      for (int column = 0; column < size; ++column) {
        places[row * size + column] = (row / kr * size + column) * kr + row % kr;
      }
    }
    const Packing packing{&kernel_->shape, round_up(size, kr) * size, places, 0};
    if (!is_right_for(whole, packing, true)) return false;
    panels_ = pack_once(whole, packing, host);
    border_ = make_border_pixel(whole, host);
    return !panels_.empty();
  }

  int64_t scratch_bytes(const Extents& extents) const override {
    Arena counter;
    list_for(counter, extents);
    return counter.used();
  }

  bool run(const Problem& problem, Arena scratch) const override {
    OutputList outputs = list_for(scratch, Extents::of(problem));
    const std::span<const Panel> panels = panels_of_tile(panels_, problem);
    const Image& x = problem.x;
    if (panels.empty() || !scratch.suffices() || !problem.is_planar() ||
        !x.has_adjacent_channels()) {
      return false;
    }
    outputs.begin(problem, *kernels_);
    SlidingRow row{.columns = static_cast<ptrdiff_t>(x.extent[width]),
                   .first_channel = static_cast<ptrdiff_t>(problem.first_input),
                   .padding = border_bits(problem, DType::u8)};
    PerAxis first{};
    do {
      for (int k = 0; k < kernel_->size; ++k) {
        const int64_t y = first[height] * problem.stride[height] + k * problem.dilation[height] -
                          problem.pad[height];
        const bool is_inside = y >= 0 && y < x.extent[height];
        row.sources[k] = is_inside ? x.at({first[batch], 0, y, 0}) : border_;
        row.strides[k] = is_inside ? static_cast<ptrdiff_t>(x.stride[width]) : 0;
      }
      row.first_column =
          static_cast<ptrdiff_t>(first[width] * kernel_->stride - problem.pad[width]);
      outputs.clear();
      outputs.add(first, std::min(longest_run, problem.y.extent[width] - first[width]));
      kernel_->run(row, panels, outputs.pointers(0, outputs.pad(0, kernel_->shape.mr)));
    } while (advance(first, problem.y.extent, {1, 1, 1, longest_run}));
    return true;
  }

 private:
  // The most pixels in one call of the micro-kernel. It is a multiple of every MR.
  static constexpr int64_t longest_run = 240;

  OutputList list_for(Arena& arena, const Extents& extents) const {
    return {arena, std::min(longest_run, extents.pixels[width]) + kernel_->shape.mr,
            extents.channels};
  }

  const MicroKernels* kernels_;
  const SlidingMicroKernel* kernel_;
  std::span<const Panel> panels_;
  const uint8_t* border_ = nullptr;
};

}  // namespace

const Driver* make_sliding_depthwise(const Problem& whole, const MicroKernels& kernels,
                                     HostMemory& host) {
  if (!whole.is_depthwise() || whole.x.dtype != DType::u8 || whole.dilation[width] != 1) {
    return nullptr;
  }
  for (const SlidingMicroKernel& kernel : kernels.sliding) {
    // In a shorter row most of a micro-tile would be padding.
    if (whole.w.size != PerAxis{1, 1, kernel.size, kernel.size} ||
        whole.stride[width] != kernel.stride || 2 * whole.y.extent[width] < kernel.shape.mr) {
      continue;
    }
    SlidingDriver driver(kernels, kernel);
    if (driver.pack(whole, host)) return host.make(driver);
  }
  return nullptr;
}

}  // namespace lamina::kernels
