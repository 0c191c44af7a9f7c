// Any convolution as an indirect GEMM of pixels by filters, and so any matrix product.
//
// A tile is cut into blocks, which are boxes of output pixels. A window of one pixel is read where
// it lies, if the micro-kernel takes its type. Any other input is staged (staging.hpp), one block
// and one group at a time. The indirection buffer then points at each window, and the panels pass
// over it in chunks of pixels that stay in the L1 cache. Only where the segments are so short that
// padding them to whole steps would waste much, as in a first layer, are they joined by im2col.
#include <cmath>
#include <vector>

#include "kernels/gemm_layout.hpp"
#include "kernels/output_list.hpp"
#include "kernels/staging.hpp"
#include "kernels/weight_checks.hpp"

namespace lamina::kernels {
namespace {

// The list of offsets for an input whose window is one run of memory.
constexpr ptrdiff_t one_segment = 0;

bool is_pointwise(const Problem& problem) {
  return problem.w.taps() == 1 && product(problem.stride) == 1 && problem.pad == PerAxis{} &&
         problem.x.extent == problem.y.extent;
}

// Joins the axes of a pointwise problem wherever all images allow, so that its rows are long.
void join_axes(Problem& problem) {
  Image* const images[] = {&problem.x, &problem.y, &problem.carried, &problem.residual};
  for (int axis = height, inner = width; axis >= batch; --axis) {
    const int64_t extent = problem.y.extent[axis], joined = problem.y.extent[inner];
    if (extent == 1) continue;
    const bool joins = std::ranges::all_of(images, [&](const Image* image) {
      return image->stride[axis] == image->stride[inner] * joined;
    });
    if (!joins && joined != 1) --inner;
    for (Image* image : images) {
      if (!joins || joined == 1) image->stride[inner] = image->stride[axis];
      image->extent[axis] = 1;
      image->extent[inner] = joins ? joined * extent : extent;
    }
  }
}

class GemmDriver final : public Driver {
 public:
  // `joined` groups are computed as one.
  GemmDriver(const Problem& whole, const MicroKernels& kernels, const MicroKernel& kernel,
             int64_t joined, int64_t cache_bytes)
      : kernels_(&kernels),
        size_(whole.w.size),
        has_single_taps_(whole.w.taps() == 1),
        blocking_(whole, kernel, joined * whole.w.inputs, cache_bytes),
        staging_(whole, blocking_.box),
        layout_(kernel, size_, staging_.joins_taps(), joined * whole.w.inputs),
        packing_{&kernel, layout_.length, nullptr, joined * whole.group_outputs, joined} {
    if (kernel.weight == DType::i8 && kernel.bundle_mask == 0 && joined == 1 &&
        size_of(kernel.input) == size_of(whole.x.dtype)) {
      packing_.row_factor = row_factor_for(whole);
    }
    channel_granule = panel_granule(packing_);
  }

  // Packs the weights once. It returns false if the micro-kernel is not right for them.
  bool pack(const Problem& whole, HostMemory& host) {
    const int64_t outputs = whole.group_outputs == 0 ? whole.y.channels : packing_.group_outputs;
    layout_.consider_im2col(*packing_.kernel, round_up(outputs, packing_.kernel->nr / 2));
    std::vector<int32_t> places(static_cast<size_t>(whole.w.taps()));
    layout_.place_taps(places.data());
    Packing packing = packing_;
    packing.length = layout_.length;
    packing.places = places.data();
    if (wastes_steps() || !is_right_for(whole, packing, true)) return false;
    packing.planes = planes_for(whole, *packing.kernel);
    panels_ = pack_once(whole, packing, host);
    return !panels_.empty();
  }

  // Leaves packing to each call. It returns false unless the micro-kernel is right for any weights.
  bool leave_unpacked(const Problem& whole) {
    if (wastes_steps() || !is_right_for(whole, packing_, false)) return false;
    packing_.planes = whole.x.dtype == DType::i16 ? 2 : 1;
    return true;
  }

  int64_t scratch_bytes(const Extents& extents) const override {
    Arena counter;
    const WindowLayout layout = layout_for(extents.inputs);
    const Buffers buffers(counter, *this, layout, extents);
    if (panels_.empty()) const OwnFilters filters(counter, packing_, layout, extents.channels);
    return counter.used();
  }

  bool run(const Problem& given, Arena scratch) const override {
    const WindowLayout layout = layout_for(given.w.inputs);
    Buffers buffers(scratch, *this, layout, Extents::of(given));
    if (!scratch.suffices()) return false;
    Problem problem = given;
    if (is_pointwise(problem)) join_axes(problem);
    const std::span<const Panel> panels =
        panels_.empty() ? OwnFilters(scratch, packing_, layout, given.y.channels)
                              .pack(given, scratch, {kernels_, largest_energy(problem, buffers)})
                        : panels_of_tile(panels_, given);
    if (panels.empty()) return false;

    PerAxis box;
    if (has_single_taps_) {
      box = box_of(problem.y.extent, blocking_.pixels, false, packing_.kernel->mr);
    } else {
      for (int axis = batch; axis < axis_count; ++axis) {
        box[axis] = std::min(problem.y.extent[axis], blocking_.box[axis]);
      }
    }
    const bool is_in_place = has_single_taps_ && packing_.kernel->input == problem.x.dtype &&
                             problem.x.has_adjacent_channels() && problem.is_unpadded();
    buffers.outputs.begin(problem, *kernels_);
    PerAxis first{};
    do {
      PerAxis block;
      for (int axis = batch; axis < axis_count; ++axis) {
        block[axis] = std::min(box[axis], problem.y.extent[axis] - first[axis]);
      }
      run_block({problem, layout, buffers, first, block, is_in_place}, panels);
    } while (advance(first, problem.y.extent, box));
    return true;
  }

 private:
  struct Buffers {
    Buffers(Arena& arena, const GemmDriver& driver, const WindowLayout& layout,
            const Extents& extents)
        : pixels(std::min(product(extents.pixels), driver.blocking_.pixels) +
                 driver.packing_.kernel->mr),
          outputs(arena, pixels, extents.channels),
          starts(arena.take<const uint8_t*>(pixels)),
          offsets(arena.take<ptrdiff_t>(layout.segments)),
          row_terms(arena.take<int64_t>(driver.packing_.row_factor != 0 ? pixels : 0)),
          energies(arena.take<float>(pixels)) {
      const int64_t element_bytes = size_of(driver.packing_.kernel->input);
      PerAxis box = driver.blocking_.box;
      for (int axis = batch; axis < axis_count; ++axis)
        box[axis] = std::min(box[axis], extents.pixels[axis]);
      const int64_t copied =
          driver.has_single_taps_ ? pixels : product(driver.staging_.extents(box));
      staged = arena.take<uint8_t>(copied * layout.pitch * element_bytes + copy_spill_bytes);
      if (!layout.uses_im2col) return;
      const int64_t chunk = std::min(pixels, driver.blocking_.chunk);
      window_starts = arena.take<const uint8_t*>(chunk);
      windows = arena.take<uint8_t>(chunk * layout.length * element_bytes + copy_spill_bytes);
    }

    int64_t pixels;
    OutputList outputs;
    const uint8_t** starts;
    ptrdiff_t* offsets;
    int64_t* row_terms;
    float* energies;
    uint8_t* staged;
    const uint8_t** window_starts = nullptr;
    uint8_t* windows = nullptr;
  };

  // The filters of one call, packed into its scratch.
  class OwnFilters {
   public:
    OwnFilters(Arena& arena, const Packing& packing, const WindowLayout& layout, int64_t channels)
        : layout_(layout),
          places_(arena.take<int32_t>(layout.segments * layout.segment_taps)),
          packing_(with_layout(packing)),
          workspace_(arena.take<uint8_t>(PackedFilters::workspace_bytes(packing_))),
          filters_(arena, packing_, channels, true) {}

    std::span<const Panel> pack(const Problem& problem, const Arena& arena,
                                const Packing::Inputs& inputs) {
      if (!arena.suffices()) return {};
      layout_.place_taps(places_);
      packing_.inputs = inputs;
      return filters_.pack(problem, packing_, workspace_);
    }

   private:
    Packing with_layout(Packing packing) const {
      packing.length = layout_.length;
      packing.places = places_;
      packing.is_per_call = true;
      return packing;
    }

    const WindowLayout& layout_;
    int32_t* places_;
    Packing packing_;
    uint8_t* workspace_;
    PackedFilters filters_;
  };

  struct Block {
    const Problem& problem;
    const WindowLayout& layout;
    Buffers& buffers;
    PerAxis first, extent;
    bool is_in_place;
  };

  bool wastes_steps() const {
    return packing_.kernel->needs_whole_steps &&
           layout_.length - layout_.segments * layout_.segment_length >= packing_.kernel->depth / 2;
  }

  WindowLayout layout_for(int64_t inputs) const {
    if (!panels_.empty()) return layout_;
    return {*packing_.kernel, size_, staging_.joins_taps(), inputs};
  }

  // Returns the largest energy of any row of a matrix of int16, and otherwise infinity.
  float largest_energy(const Problem& problem, const Buffers& buffers) const {
    const Image& x = problem.x;
    if (x.dtype != DType::i16 || packing_.kernel->run == nullptr || !is_pointwise(problem) ||
        !x.has_adjacent_channels()) {
      return INFINITY;
    }
    float largest = 0;
    PerAxis first{};
    do {
      const int64_t count = std::min(buffers.pixels, x.extent[width] - first[width]);
      kernels_->list_pointers(buffers.starts, x.at(first), series(count, x.stride[width]), {});
      kernels_->measure_energy({buffers.starts, &one_segment, 1, 0}, problem.x_zero_point,
                               x.channels, count, buffers.energies);
      largest = std::max(largest, *std::max_element(buffers.energies, buffers.energies + count));
    } while (advance(first, x.extent, {1, 1, 1, buffers.pixels}));
    return largest;
  }

  // Fills the indirection buffer and the list of outputs, and returns the number of pixels.
  int64_t list_pixels(const Block& block) const {
    const Problem& problem = block.problem;
    Buffers& buffers = block.buffers;
    const uint8_t* corner = buffers.staged;
    PerAxis strides;
    if (block.is_in_place) {
      PerAxis at;
      for (int axis = batch; axis < axis_count; ++axis) {
        at[axis] = block.first[axis] * problem.stride[axis] - problem.pad[axis];
        strides[axis] = problem.x.stride[axis] * problem.stride[axis];
      }
      corner = problem.x.at(at);
    } else {
      PerAxis tap_strides, segments = size_, tap{};
      staging_.find_strides(block.extent, block.layout.pitch * size_of(packing_.kernel->input),
                            strides, tap_strides);
      if (staging_.joins_taps()) segments[width] = 1;
      ptrdiff_t* offset = buffers.offsets;
      do {
        *offset++ = static_cast<ptrdiff_t>(dot(tap, tap_strides));
      } while (advance(tap, segments));
    }
    OutputList& outputs = buffers.outputs;
    outputs.clear();
    const PerAxis planes{block.extent[batch], block.extent[depth], 1, 1};
    const int64_t rows = block.extent[height], columns = block.extent[width];
    PerAxis plane{};
    do {
      kernels_->list_pointers(buffers.starts + outputs.size(), corner + dot(plane, strides),
                              series(columns, strides[width]), series(rows, strides[height]));
      outputs.add({block.first[batch] + plane[batch], block.first[depth] + plane[depth],
                   block.first[height], block.first[width]},
                  columns, rows);
    } while (advance(plane, planes));
    const int64_t count = outputs.pad(0, packing_.kernel->mr);
    std::fill(buffers.starts + count, buffers.starts + outputs.size(), corner);
    return count;
  }

  void run_block(const Block& block, std::span<const Panel> panels) const {
    const Problem& problem = block.problem;
    const int64_t count = list_pixels(block);
    const int64_t chunk = even_part(count, blocking_.chunk, packing_.kernel->mr);
    while (!panels.empty()) {
      const int64_t channel = panels[0].first - problem.first_output;
      const int64_t input = problem.input_of(channel);
      const auto in_group =
          static_cast<size_t>(ceil_div(problem.rest_of_group(channel), packing_.kernel->nr));
      if (block.is_in_place) {
        block.buffers.offsets[0] = static_cast<ptrdiff_t>(input * problem.x.channel_stride);
      } else {
        staging_.copy(problem, *kernels_, block.first, block.extent,
                      {input, block.layout.inputs, packing_.kernel->input, block.layout.pitch},
                      block.buffers.staged);
      }
      for (int64_t first = 0; first < count; first += chunk) {
        run_chunk(block, first, std::min(chunk, count - first), panels.first(in_group));
      }
      panels = panels.subspan(in_group);
    }
  }

  void run_chunk(const Block& block, int64_t first, int64_t count,
                 std::span<const Panel> panels) const {
    const MicroKernel& kernel = *packing_.kernel;
    const WindowLayout& layout = block.layout;
    const Buffers& buffers = block.buffers;
    IndirectionBuffer input{buffers.starts + first, buffers.offsets,
                            static_cast<ptrdiff_t>(layout.segments),
                            static_cast<ptrdiff_t>(layout.segment_pitch) / kernel.depth};
    OutputPointers pointers = buffers.outputs.pointers(first, count);
    if (packing_.row_factor != 0) {
      kernels_->sum_rows(input, kernel, layout.segment_length, count, packing_.row_factor,
                         buffers.row_terms);
      pointers.row_terms = buffers.row_terms;
    }
    // Measuring costs a third of a panel, and saves a third of each panel that it proves safe.
    const bool measures = panels.size() > 1 && panels[0].safe_energy > 0;
    if (measures) {
      kernels_->measure_energy(input, block.problem.x_zero_point, layout.segment_length, count,
                               buffers.energies);
    }
    if (layout.uses_im2col) {
      const int64_t element_bytes = size_of(kernel.input), pitch = layout.length * element_bytes;
      kernels_->im2col(input, layout.segment_length * element_bytes, count, buffers.windows, pitch);
      kernels_->list_pointers(buffers.window_starts, buffers.windows,
                              series(round_up(count, kernel.mr), pitch), {});
      input = {buffers.window_starts, &one_segment, 1,
               static_cast<ptrdiff_t>(layout.length) / kernel.depth};
    }
    for (const Panel& panel : panels) {
      if (measures && panel.high_bias != nullptr) {
        run_by_energy(block, input, panel, first, count);
      } else {
        run_panel(kernel, input, panel, pointers);
      }
    }
  }

  // Runs a panel of wide sums. Inputs seldom come near the ends of int16, so most micro-tiles can
  // take the micro-kernel that never leaves int32.
  void run_by_energy(const Block& block, IndirectionBuffer input, const Panel& panel, int64_t first,
                     int64_t count) const {
    const MicroKernel& kernel = *packing_.kernel;
    const float* energies = block.buffers.energies;
    const auto is_safe = [&](float energy) { return energy < panel.safe_energy; };
    const auto tile_is_safe = [&](int64_t at) {
      return std::all_of(energies + at, energies + std::min(at + kernel.mr, count), is_safe);
    };
    for (int64_t begin = 0, end = 0; begin < count; input.starts += end - begin, begin = end) {
      const bool are_safe = tile_is_safe(begin);
      do {
        end = std::min(end + kernel.mr, count);
      } while (end < count && tile_is_safe(end) == are_safe);
      (are_safe ? kernel.run : kernel.run_wide)(
          input, panel, block.buffers.outputs.pointers(first + begin, end - begin));
    }
  }

  const MicroKernels* kernels_;
  PerAxis size_;
  bool has_single_taps_;
  Blocking blocking_;
  Staging staging_;
  WindowLayout layout_;
  Packing packing_;
  std::span<const Panel> panels_;  // Empty if each call packs its own.
};

// The unfused micro-kernel has the portable kernel's order only in the simplest case.
bool has_portable_order(const Problem& problem) {
  return problem.w.taps() == 1 && problem.bias == nullptr;
}

}  // namespace

const Driver* make_gemm(const Problem& whole, const MicroKernels& kernels, HostMemory& host) {
  constexpr int64_t few_pixels = 64;
  for (const MicroKernel& kernel : kernels.gemms) {
    if (kernel.is_for_few_pixels && product(whole.y.extent) > few_pixels) continue;
    if (kernel.is_unfused && !has_portable_order(whole)) continue;
    // Groups with too few outputs to fill half a panel are joined into one. Floats are not, since
    // the zero weights for another group would not cancel its NaN.
    int64_t joined = 1;
    if (whole.group_outputs != 0 && whole.is_quantized()) {
      joined = std::max<int64_t>(kernel.nr / 2 / whole.group_outputs, 1);
      while (whole.y.channels / whole.group_outputs % joined != 0) --joined;
    }
    GemmDriver driver(whole, kernels, kernel, joined, host.cache_bytes());
    if (driver.pack(whole, host)) return host.make(driver);
  }
  return nullptr;
}

const Driver* make_packing_gemm(const Problem& whole, const MicroKernels& kernels,
                                HostMemory& host) {
  for (const MicroKernel& kernel : kernels.gemms) {
    if (kernel.is_for_few_pixels || (kernel.is_unfused && !has_portable_order(whole))) continue;
    GemmDriver driver(whole, kernels, kernel, 1, host.cache_bytes());
    if (driver.leave_unpacked(whole)) return host.make(driver);
  }
  return nullptr;
}

}  // namespace lamina::kernels
