// Depthwise convolution of any size, stride and dilation, in one or two dimensions. For one block
// of pixels and one panel at a time, the input and its padding are copied into cells (see CellRow),
// which stay in the L1 cache.
//
// Where one instruction takes several taps, a cell holds that many rows of the input, and a new
// cell begins every two rows. A window may then begin in either of a cell's first two rows. These
// two cases are called phases, and each has packed filters of its own.
#include <vector>

#include "kernels/output_list.hpp"
#include "kernels/weight_checks.hpp"

namespace lamina::kernels {
namespace {

// This limit on a window's reach keeps the cells of a block within a few megabytes.
constexpr int64_t largest_reach = 256;

class DepthwiseDriver final : public Driver {
 public:
  DepthwiseDriver(const Problem& whole, const MicroKernels& kernels, const MicroKernel& kernel)
      : kernels_(&kernels),
        kernel_(&kernel),
        fill_(whole.x.dtype == DType::u8 ? kernel.fill_from_uint8 : kernel.fill),
        advance_(std::min(kernel.kr, 2)),
        phase_count_(whole.stride[height] % advance_ == 0 || whole.y.extent[height] == 1 ? 1 : 2),
        cell_bytes_(int64_t{kernel.nr} * kernel.kr * size_of(kernel.input)) {
    // A block covers about this many input pixels in each direction.
    const PerAxis spans{1, 1, cell_bytes_ / advance_ > 64 ? 8 : 16, 16};
    for (const Axis axis : {height, width}) {
      block_[axis] = std::max(spans[axis], whole.reach(axis)) / whole.stride[axis];
      block_[axis] = std::clamp<int64_t>(block_[axis], 1, whole.y.extent[axis]);
    }
    row_bytes_ = whole.span(width, block_[width]) * cell_bytes_;
    most_cell_rows_ = cell_rows(whole, block_[height]);
    channel_granule = kernel.nr;
  }

  // Returns false if the micro-kernel is not right for the weights.
  bool pack(const Problem& whole, HostMemory& host) {
    const int kr = kernel_->kr;
    for (int phase = 0; phase < phase_count_; ++phase) {
      std::vector<ptrdiff_t> offsets;
      std::vector<int32_t> places;
      const int64_t columns = whole.w.size[width];
      for (int64_t j = 0, previous = -1; j < whole.w.size[height]; ++j) {
        const int64_t row = phase + j * whole.dilation[height], cell = cell_of(row);
        for (int64_t i = 0; i < columns && cell != previous; ++i) {
          offsets.push_back(
              static_cast<ptrdiff_t>(cell * row_bytes_ + i * whole.dilation[width] * cell_bytes_));
        }
        for (int64_t i = 0; i < columns; ++i) {
          places.push_back(
              static_cast<int32_t>((std::ssize(offsets) - columns + i) * kr + row % kr));
        }
        previous = cell;
      }
      Packing packing{kernel_, std::ssize(offsets) * kr, places.data(), 0};
      if (!is_right_for(whole, packing, true)) return false;
      packing.planes = planes_for(whole, *kernel_);
      auto* kept = host.take<ptrdiff_t>(std::ssize(offsets));
      phases_[phase] = {pack_once(whole, packing, host), kept, std::ssize(offsets)};
      if (phases_[phase].panels.empty() || kept == nullptr) return false;
      std::ranges::copy(offsets, kept);
    }
    border_ = make_border_pixel(whole, host);
    return true;
  }

  int64_t scratch_bytes(const Extents& extents) const override {
    Arena counter;
    const Buffers buffers(counter, *this, extents.channels);
    return counter.used();
  }

  bool run(const Problem& problem, Arena scratch) const override {
    Buffers buffers(scratch, *this, problem.y.channels);
    const std::span<const Panel> panels = panels_of_tile(phases_[0].panels, problem);
    if (panels.empty() || !scratch.suffices() || !problem.is_planar() ||
        !problem.x.has_adjacent_channels()) {
      return false;
    }
    buffers.outputs.begin(problem, *kernels_);
    const PerAxis& extent = problem.y.extent;
    const PerAxis box{1, 1, even_part(extent[height], block_[height]),
                      even_part(extent[width], block_[width])};
    PerAxis first{};
    do {
      run_block(problem, buffers, panels, first,
                std::min(box[height], extent[height] - first[height]),
                std::min(box[width], extent[width] - first[width]));
    } while (advance(first, extent, box));
    return true;
  }

 private:
  struct Phase {
    std::span<const Panel> panels;
    const ptrdiff_t* offsets;  // Those of the cells that a window reads, from its first.
    ptrdiff_t count;
  };

  struct Buffers {
    Buffers(Arena& arena, const DepthwiseDriver& driver, int64_t channels)
        : pixels(driver.block_[height] * driver.block_[width] + int64_t{2} * driver.kernel_->mr),
          outputs(arena, pixels, channels),
          starts(arena.take<const uint8_t*>(pixels)),
          rows(arena.take<CellRow>(driver.most_cell_rows_)),
          cells(arena.take<uint8_t>(driver.most_cell_rows_ * driver.row_bytes_)) {}

    int64_t pixels;
    OutputList outputs;
    const uint8_t** starts;
    CellRow* rows;
    uint8_t* cells;
  };

  // Returns the row of cells from which a window takes that row, counted from its first cell.
  int64_t cell_of(int64_t row) const { return row / kernel_->kr * (kernel_->kr / advance_); }

  // Returns the rows of cells that this many rows of outputs read.
  int64_t cell_rows(const Problem& problem, int64_t rows) const {
    int64_t count = 0;
    for (int64_t row = std::max<int64_t>(rows - 2, 0); row < rows; ++row) {
      const int64_t top = row * problem.stride[height];
      count =
          std::max(count, top / advance_ + cell_of(top % advance_ + problem.reach(height) - 1) + 1);
    }
    return count;
  }

  void run_block(const Problem& problem, Buffers& buffers, std::span<const Panel> panels,
                 const PerAxis& first, int64_t rows, int64_t columns) const {
    const int64_t row_count = cell_rows(problem, rows);
    const int64_t filled =
        lay_out(problem, buffers, first, row_count, problem.span(width, columns));
    OutputList& outputs = buffers.outputs;
    outputs.clear();
    IndirectionBuffer inputs[2];
    OutputPointers pointers[2];
    const int phase_count = rows > 1 ? phase_count_ : 1;
    for (int phase = 0; phase < phase_count; ++phase) {
      const int64_t begin = outputs.size();
      for (int64_t row = phase; row < rows; row += phase_count_) {
        kernels_->list_pointers(
            buffers.starts + outputs.size(),
            buffers.cells + (row * problem.stride[height] >> (advance_ - 1)) * row_bytes_,
            series(columns, problem.stride[width] * cell_bytes_), {});
        outputs.add({first[batch], 0, first[height] + row, first[width]}, columns);
      }
      const int64_t count = outputs.pad(begin, kernel_->mr);
      std::fill(buffers.starts + begin + count, buffers.starts + outputs.size(), buffers.cells);
      inputs[phase] = {buffers.starts + begin, phases_[phase].offsets, phases_[phase].count, 1};
      pointers[phase] = outputs.pointers(begin, count);
    }

    for (const Panel& panel : panels) {
      fill_(buffers.rows, row_count, filled, panel.first - problem.first_input, panel.channels);
      const ptrdiff_t index = &panel - phases_[0].panels.data();
      for (int phase = 0; phase < phase_count; ++phase) {
        run_panel(*kernel_, inputs[phase], phases_[phase].panels[index], pointers[phase]);
      }
    }
  }

  // Notes the sources of each row of cells, and returns the number of columns that lie inside the
  // input. The columns to their left and right are padding, which is the same for every panel and
  // so is written here, once.
  int64_t lay_out(const Problem& problem, Buffers& buffers, const PerAxis& first, int64_t row_count,
                  int64_t columns) const {
    const Image& x = problem.x;
    const int64_t top = first[height] * problem.stride[height] - problem.pad[height];
    const int64_t left = first[width] * problem.stride[width] - problem.pad[width];
    const int64_t begin = std::clamp<int64_t>(-left, 0, columns);
    const int64_t end = std::clamp<int64_t>(x.extent[width] - left, begin, columns);
    CellRow* rows = buffers.rows;
    const auto start_at = [&](int64_t column) {
      for (int64_t i = 0; i < row_count; ++i) {
        rows[i].cells = buffers.cells + i * row_bytes_ + column * cell_bytes_;
      }
    };
    std::fill_n(rows, row_count, CellRow{{border_, border_, border_, border_}, {}, nullptr});
    for (const auto& [from, to] : {std::pair<int64_t, int64_t>{0, begin}, {end, columns}}) {
      if (from == to) continue;
      start_at(from);
      fill_(rows, row_count, to - from, 0, kernel_->nr);
    }
    start_at(begin);
    for (int64_t i = 0; i < row_count && begin < end; ++i) {
      for (int k = 0; k < kernel_->kr; ++k) {
        const int64_t y = top + i * advance_ + k;
        if (y < 0 || y >= x.extent[height]) continue;
        rows[i].sources[k] = x.at({first[batch], 0, y, left + begin});
        rows[i].strides[k] = static_cast<ptrdiff_t>(x.stride[width]);
      }
    }
    return end - begin;
  }

  const MicroKernels* kernels_;
  const MicroKernel* kernel_;
  MicroKernel::Fill* fill_;
  int advance_;  // The rows of the input from one row of cells to the next: 1 or 2.
  int phase_count_;
  int64_t cell_bytes_, row_bytes_, most_cell_rows_;
  PerAxis block_{};  // The most outputs of a block along each axis.
  Phase phases_[2]{};
  const uint8_t* border_ = nullptr;
};

}  // namespace

const Driver* make_depthwise(const Problem& whole, const MicroKernels& kernels, HostMemory& host) {
  if (!whole.is_depthwise() || std::max(whole.reach(height), whole.reach(width)) > largest_reach) {
    return nullptr;
  }
  for (const MicroKernel& kernel : kernels.depthwise) {
    DepthwiseDriver driver(whole, kernels, kernel);
    if (driver.pack(whole, host)) return host.make(driver);
  }
  return nullptr;
}

}  // namespace lamina::kernels
