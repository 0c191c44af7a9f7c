// Any convolution as a matrix product of pixels by filters. Where the loop can read the input as it
// lies, a block of pixels is only a list of pointers for each tap. Otherwise, for inputs that must
// be widened or have too few channels to fill a step, each pixel's window is gathered first.
#include <cstring>

#include "conv/int8/driver.hpp"

namespace lamina::conv::int8 {
namespace {

// The most that a gather writes past its end.
constexpr int64_t spill_bytes = 32;

// How filters meet the input.
struct Plan {
  Plan(const Convolution& conv, const Kernels& kernels, const Product& chosen)
      : loop(chosen), taps(conv.taps()) {
    // Groups too small for a panel are joined, with zeros between them.
    joined = std::max<int64_t>(kernels.width / 2 / conv.group_outputs, 1);
    while (conv.groups % joined != 0) --joined;
    inputs = joined * conv.group_inputs;
    gathers = loop.input_bytes > 1 || (taps > 1 && inputs < loop.depth());
    tap_pitch = gathers ? inputs : round_up(inputs, loop.depth());
    length = round_up(taps * tap_pitch, loop.depth());
  }

  void write_filter(const Convolution& conv, int64_t channel, int16_t* filter) const {
    const int64_t place = channel / conv.group_outputs % joined;
    read_filter(conv, channel, filter + place * conv.group_inputs, tap_pitch);
  }

  const Product& loop;
  int64_t taps, joined, inputs;
  bool gathers;
  int64_t tap_pitch, length;  // In a filter.
};

// Whether a bundle's products can overflow 16 bits. Its members lie that far from its first.
template <int... Members>
bool overflows(std::span<const int16_t> filter) {
  int16_t worst = 0;
  for (size_t i = 0; i < filter.size(); i += 8) {
    for (size_t pair = 0; pair < 8; pair += 2) {
      if ((pair & (Members | ...)) != 0) continue;
      const int16_t* w = &filter[i + pair];
      const auto positive = static_cast<int16_t>((std::max<int16_t>(w[Members], 0) + ...));
      const auto negative = static_cast<int16_t>(positive - (w[Members] + ...));
      worst = std::max({worst, positive, negative});
    }
  }
  return worst > 128;
}

bool is_exact(const Convolution& conv, const Plan& plan) {
  if (plan.loop.weight_bytes == 2) return true;
  std::vector<int16_t> filter(plan.length);
  for (int64_t channel = 0; channel < conv.output_channels(); ++channel) {
    if (plan.loop.bundle_mask == 0 && conv.w.zero_point(channel) == 0) continue;
    if (plan.joined > 1) std::fill(filter.begin(), filter.end(), 0);
    plan.write_filter(conv, channel, filter.data());
    int16_t least = 0, most = 0;
    for (const int16_t weight : filter) {
      least = std::min(least, weight);
      most = std::max(most, weight);
    }
    if (least < -128 || most > 127) return false;
    if (plan.loop.bundle_mask == bundles_of_two && overflows<0, 1>(filter)) return false;
    if (plan.loop.bundle_mask == bundles_of_four && overflows<0, 1, 4, 5>(filter)) return false;
  }
  return true;
}

class ProductDriver final : public Driver {
 public:
  ProductDriver(const Candidate& candidate, const Plan& plan)
      : Driver(candidate), plan_(plan), groups_(candidate.conv.groups / plan.joined) {
    const Convolution& conv = candidate.conv;
    const Product& loop = plan.loop;
    pack_weights(candidate,
                 {plan.length, plan.joined * conv.group_outputs, loop.unit, loop.weight_bytes,
                  loop.input_shift, [&](int64_t channel, int16_t* filter) {
                    plan.write_filter(conv, channel, filter);
                  }});
    window_bytes_ = plan.length * loop.input_bytes + spill_bytes;
    // A block's inputs should stay in the nearest cache while all panels pass. But each block
    // fetches the weights anew, so if those are far away, it is as large as the next cache allows.
    const int64_t cache = candidate.host.cache_bytes();
    const bool has_far_weights = panels_[0].bytes * std::ssize(panels_) / groups_ > cache / 4;
    block_ = has_far_weights ? std::clamp<int64_t>(cache / 2 / window_bytes_, 16, 256)
                             : std::clamp<int64_t>(16384 / window_bytes_, 32, 64);
    block_ = round_up(block_, kernels_.rows);
  }

  void scratch(Scratch& scratch) const override {
    TargetList::ask(scratch, block_);
    scratch.add<uint8_t*>(block_ * runs());
    if (plan_.gathers) scratch.add<uint8_t>(block_ * window_bytes_);
  }

 private:
  // Part of an output row, and its place in the block.
  struct Segment {
    Numbers first;
    int64_t count, slot;
  };
  // Pixels of a segment.
  struct Span {
    int64_t begin, end;
  };

  int64_t runs() const { return plan_.gathers ? 1 : plan_.taps; }

  void compute(const Work& work, const Tile& tile) const override {
    if (!plan_.gathers) return compute_panels(work, tile, work.panels);
    for (auto rest = work.panels; !rest.empty();) {
      size_t count = 1;
      while (count < rest.size() && rest[count].group == rest[0].group) ++count;
      compute_panels(work, tile, rest.first(count));
      rest = rest.subspan(count);
    }
  }

  void compute_panels(const Work& work, const Tile& tile, std::span<const Panel> panels) const {
    TargetList list(work, tile);
    auto** starts = tile.scratch<const uint8_t*>(TargetList::buffers);
    auto* windows = plan_.gathers ? tile.scratch<uint8_t>(TargetList::buffers + 1) : nullptr;
    if (plan_.gathers) list_pointers<const uint8_t>(starts, windows, window_bytes_, block_);
    const auto input_of = [&](const Panel& panel) {
      return panel.group * plan_.inputs - work.first_input;
    };
    const Numbers& extent = work.y.extent;
    int64_t left = extent[batch] * extent[depth] * extent[height] * extent[width];
    const int64_t block = even_part(left, block_, kernels_.rows);
    for (Numbers at{}; left > 0; list.clear()) {
      while (left > 0 && list.size() < block) {
        const int64_t count = std::min(extent[width] - at[width], block - list.size());
        if (plan_.gathers) {
          gather(work, {at, count, list.size()}, input_of(panels[0]), windows);
        } else {
          point(work, {at, count, list.size()}, starts);
        }
        list.add(at, count);
        left -= count;
        at[width] += count;
        for (int axis = width; axis > batch && at[axis] == extent[axis]; --axis) {
          at[axis] = 0;
          ++at[axis - 1];
        }
      }
      const Targets targets = list.close(0, kernels_.rows);
      for (int64_t tap = 0; tap < runs() && !plan_.gathers; ++tap) {
        std::fill(starts + tap * block_ + targets.count, starts + tap * block_ + list.size(),
                  border_);
      }
      Runs input{starts, runs(), block_, plan_.length / runs() / plan_.loop.depth(), 0};
      for (const Panel& panel : panels) {
        if (!plan_.gathers) input.offset = input_of(panel);
        plan_.loop.run(input, work.local(panel), targets);
      }
    }
  }

  // Calls visit(tap, row) for each row of the window, with its first tap and the input's row, which
  // is null in the padding.
  template <class Visit>
  void for_each_row(const Work& work, const Numbers& pixel, Visit visit) const {
    const Geometry& g = geometry_;
    int64_t tap = 0;
    for (int64_t k = 0; k < g.size[depth]; ++k) {
      const int64_t z = pixel[depth] * g.stride[depth] + k * g.dilation[depth] - work.pad[depth];
      int64_t y = pixel[height] * g.stride[height] - work.pad[height];
      for (int64_t j = 0; j < g.size[height]; ++j, y += g.dilation[height], tap += g.size[width]) {
        const bool inside =
            z >= 0 && z < work.x.extent[depth] && y >= 0 && y < work.x.extent[height];
        visit(tap, inside ? work.x.at({pixel[batch], z, y, 0}) : nullptr);
      }
    }
  }

  // The input column that a segment's first pixel meets at a column of the window.
  int64_t column_of(const Work& work, const Segment& segment, int64_t tap) const {
    return segment.first[width] * geometry_.stride[width] + tap * geometry_.dilation[width] -
           work.pad[width];
  }

  // The pixels that find input rather than padding there.
  Span inside(const Work& work, const Segment& segment, int64_t column) const {
    const int64_t stride = geometry_.stride[width], room = work.x.extent[width] - column;
    const auto pixels_within = [&](int64_t columns) {
      if (columns <= 0) return int64_t{0};
      return columns > (segment.count - 1) * stride ? segment.count : ceil_div(columns, stride);
    };
    return {pixels_within(-column), pixels_within(room)};
  }

  void point(const Work& work, const Segment& segment, const uint8_t** starts) const {
    const int64_t pitch = work.x.stride[width], step = geometry_.stride[width] * pitch;
    for_each_row(work, segment.first, [&](int64_t first_tap, const uint8_t* row) {
      for (int64_t i = 0; i < geometry_.size[width]; ++i) {
        const uint8_t** list = starts + (first_tap + i) * block_ + segment.slot;
        const int64_t column = column_of(work, segment, i);
        const Span span = row == nullptr ? Span{} : inside(work, segment, column);
        std::fill(list, list + span.begin, border_);
        if (span.begin < span.end) {
          list_pointers(list + span.begin, row + (column * pitch + span.begin * step), step,
                        span.end - span.begin);
        }
        std::fill(list + span.end, list + segment.count, border_);
      }
    });
  }

  // Copies run past their end, so each window is written from front to back.
  void gather(const Work& work, const Segment& segment, int64_t channel, uint8_t* windows) const {
    const int64_t pitch = work.x.stride[width], step = geometry_.stride[width] * pitch;
    const int64_t columns = geometry_.size[width];
    // Pixels for which a row of the window is one run in memory.
    Span whole{};
    if (pitch == plan_.inputs && geometry_.dilation[width] == 1) {
      whole.begin = inside(work, segment, column_of(work, segment, 0)).begin;
      whole.end = inside(work, segment, column_of(work, segment, columns - 1)).end;
      whole.end = std::max(whole.begin, whole.end);
    }
    const auto copy = [&](const uint8_t* row, int64_t column, int64_t tap, int64_t taps,
                          Span span) {
      if (span.begin >= span.end) return;
      const uint8_t* from = row ? row + (column * pitch + span.begin * step + channel) : border_;
      uint8_t* to = windows + (segment.slot + span.begin) * window_bytes_ +
                    tap * plan_.inputs * plan_.loop.input_bytes;
      const auto run = plan_.loop.input_bytes == 1 ? copy_runs : kernels_.widen;
      run(from, row ? step : 0, to, window_bytes_, taps * plan_.inputs, span.end - span.begin);
    };
    for_each_row(work, segment.first, [&](int64_t first_tap, const uint8_t* row) {
      const Span done = row == nullptr ? Span{} : whole;
      copy(row, column_of(work, segment, 0), first_tap, columns, done);
      for (const Span rest : {Span{0, done.begin}, Span{done.end, segment.count}}) {
        for (int64_t i = 0; i < columns && rest.begin < rest.end; ++i) {
          const int64_t column = column_of(work, segment, i);
          const Span span = row == nullptr ? Span{} : inside(work, segment, column);
          const int64_t begin = std::clamp(span.begin, rest.begin, rest.end);
          const int64_t end = std::clamp(span.end, rest.begin, rest.end);
          copy(nullptr, 0, first_tap + i, 1, {rest.begin, begin});
          copy(row, column, first_tap + i, 1, {begin, end});
          copy(nullptr, 0, first_tap + i, 1, {end, rest.end});
        }
      }
    });
  }

  // As Kernels::widen, without the widening.
  static void copy_runs(const uint8_t* from, int64_t from_pitch, uint8_t* to, int64_t to_pitch,
                        int64_t length, int64_t count) {
    for (; count > 0; --count, from += from_pitch, to += to_pitch) {
      int64_t i = 0;
      do {
        std::memcpy(to + i, from + i, 16);
        i += 16;
      } while (i < length);
    }
  }

  Plan plan_;
  int64_t groups_;
  int64_t window_bytes_, block_;
};

}  // namespace

std::unique_ptr<Algorithm> make_product(const Candidate& candidate) {
  const Convolution& conv = candidate.conv;
  const bool has_few_pixels = conv.x.dim(0) * conv.window.output.product() <= 16;
  for (const Product& loop : candidate.kernels.products) {
    if (loop.is_for_few_pixels && !has_few_pixels) continue;
    const Plan plan(conv, candidate.kernels, loop);
    if (is_exact(conv, plan)) return std::make_unique<ProductDriver>(candidate, plan);
  }
  return nullptr;
}

}  // namespace lamina::conv::int8
