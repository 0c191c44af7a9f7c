#include "core/tools/validator/trial.hpp"

#include <algorithm>
#include <cstring>

#include "core/registry/layout.hpp"
#include "core/registry/tile_frame.hpp"
#include "core/tools/validator/isolation.hpp"
#include "core/tools/validator/late_dma.hpp"
#include "core/tools/validator/tile_memory.hpp"

namespace lamina::core::validator {
namespace {

using Kind = Operand::Kind;
using Use = TileMemory::Use;

// Read as floats, these bytes are NaN, which spreads through sums, and a huge positive and a huge
// negative number, which win comparisons.
constexpr std::byte poisons[] = {std::byte{0xff}, std::byte{0x7e}, std::byte{0xee}};

std::string name_of(const Operand& operand) {
  static constexpr const char* kinds[] = {"input ",
                                          "output ",
                                          "kept buffer ",
                                          "the table of output ",
                                          "the residual of output ",
                                          "the scales of input ",
                                          "the zero points of input "};
  return fmt::format("{}{}", kinds[static_cast<int>(operand.kind)], operand.index);
}

Array copy_of(const Array& array) {
  return {array.dtype, array.shape, Blob::copy_of(array.data.data(), array.data.size())};
}

// Cuts `box` into tiles along either its parallel axes or the others.
std::vector<Box> split(const Box& box, const Pass& pass, const Dims& tile, bool parallel) {
  Dims counts = tile;
  for (int axis = 0; axis < tile.size(); ++axis) {
    counts[axis] = pass.is_parallel(axis) == parallel ? ceil_div(box.extent[axis], tile[axis]) : 1;
    if (!parallel) counts[axis] = std::max<int64_t>(counts[axis], 1);
  }
  std::vector<Box> parts;
  for_each_index(counts, [&](const Dims& at) {
    Box& part = parts.emplace_back(box);
    for (int axis = 0; axis < tile.size(); ++axis) {
      if (pass.is_parallel(axis) != parallel) continue;
      part.begin[axis] = at[axis] * tile[axis];
      part.extent[axis] = std::min(tile[axis], box.extent[axis] - part.begin[axis]);
    }
  });
  return parts;
}

class Run {
 public:
  Run(const Specimen& specimen, const Layer& layer, const Trial& trial)
      : specimen_(specimen),
        layer_(layer),
        trial_(trial),
        flow_(layer.dataflow()),
        traits_(layer.traits()),
        random_(trial.seed, "run"),
        poison_(poisons[random_.below(std::size(poisons))]),
        edge_(trial.has(stress_regions) && random_.one_in(3) ? Edge::front : Edge::back) {
    for (const Operand& operand : flow_.operands) tensors_.push_back(initial(operand));
    if (trial.has(stress_in_place) && traits_.has(LAMINA_TRAIT_IN_PLACE)) overwrite_an_input();
  }

  Result run() {
    for (index_ = 0; index_ < std::ssize(flow_.passes); ++index_) {
      const Dims tile = choose_tile(pass(), index_, trial_);
      Dims largest = tile;
      for (int axis = 0; axis < tile.size(); ++axis) {
        largest[axis] = std::min(tile[axis], pass().extent[axis]);
      }
      std::vector<Box> tiles = split(Box::whole(pass().extent), pass(), tile, true);
      if (tiles.empty()) continue;
      scratch_ = layer_.scratch(index_, largest);
      layer_.cost(flow_, index_, largest);
      if (trial_.has(stress_order)) Random(trial_.seed, "order").shuffle(tiles);
      for (const Box& box : tiles) run_slices(split(box, pass(), tile, false));
    }
    Result result{std::vector<Array>(flow_.output_count), real_extent_};
    for (size_t i = 0; i < tensors_.size(); ++i) {
      const Operand& operand = flow_.operands[i];
      if (operand.kind == Kind::output) result.outputs[operand.index] = tensors_[i];
    }
    return result;
  }

 private:
  const Pass& pass() const { return flow_.passes[index_]; }
  std::byte fill(Stress stress) const { return trial_.has(stress) ? poison_ : std::byte{}; }

  Array filled(DType dtype, const Dims& shape, Stress stress) const {
    Array array = Array::zeros(dtype, shape);
    std::fill_n(array.data.data(), array.data.size(), fill(stress));
    return array;
  }

  Array initial(const Operand& operand) const {
    if (operand.kind == Kind::output || operand.kind == Kind::kept) {
      return filled(operand.dtype, operand.shape, stress_outputs);
    }
    if (!operand.is_parameter()) return specimen_.values[operand.tensor];
    return {operand.dtype, operand.shape,
            Blob::copy_of(operand.constant, byte_count(operand.dtype, operand.shape))};
  }

  const lamina_layout* layout_of(const Operand& operand) const {
    if (operand.kind == Kind::input) return traits_.find_layout(false, operand.index);
    if (operand.kind != Kind::output && operand.kind != Kind::residual) return nullptr;
    return traits_.find_layout(true, operand.index);
  }

  void overwrite_an_input() {
    const auto is_output = [](const Operand& o) { return o.kind == Kind::output && o.index == 0; };
    const auto output = std::find_if(flow_.operands.begin(), flow_.operands.end(), is_output);
    const lamina_layout* given = layout_of(*output);
    std::vector<int> candidates;
    for (int i = 0; i < std::ssize(flow_.operands); ++i) {
      const Operand& input = flow_.operands[i];
      const lamina_layout* wanted = layout_of(input);
      const bool agrees =
          !wanted || wanted->strength == LAMINA_LAYOUT_PREFERRED ||
          (given && given->strength >= wanted->strength && order_of(*given) == order_of(*wanted));
      if (agrees && input.kind == Kind::input && !input.constant && input.shape == output->shape &&
          size_of(input.dtype) == size_of(output->dtype)) {
        candidates.push_back(i);
      }
    }
    if (candidates.empty()) return;
    overwritten_ = candidates[random_.below(std::ssize(candidates))];
    overwriter_ = static_cast<int>(output - flow_.operands.begin());
    tensors_[overwritten_] = copy_of(tensors_[overwritten_]);
    tensors_[overwriter_].data = tensors_[overwritten_].data;
  }

  bool has_sequential_axis() const {
    return std::count(pass().kind.begin(), pass().kind.end(), LAMINA_AXIS_SEQUENTIAL) > 0;
  }

  void run_slices(const std::vector<Box>& slices) {
    const int64_t count = std::ssize(slices);
    const int64_t bytes = count == 1 ? 0 : pass().accumulator_bytes(slices[0].extent);
    const bool merges = trial_.has(stress_merge) && pass().can_merge() && count >= 3 && bytes > 0;
    const int64_t second_run = merges ? 1 + random_.below(count - 2) : count;
    Array carried = filled(DType::u8, {bytes}, stress_accumulators);
    Array set_aside = copy_of(carried);
    for (int64_t i = 0; i < count; ++i) {
      if (i == second_run) std::swap(carried, set_aside);
      if (merges && i == count - 1) {
        if (random_.one_in(2)) std::swap(carried, set_aside);
        const int64_t points = bytes / size_of(pass().accumulator_dtype) / pass().accumulator_count;
        layer_.merge(pass(), index_, carried.data.data(), set_aside.data.data(), points);
      }
      run_tile(slices[i], carried, i == second_run);
    }
  }

  // Whether this slice is the last one that accesses its part of the operand. Every slice's stores
  // are final.
  bool is_final(const Access& access, const Box& box) const {
    if (access.mode == LAMINA_ACCESS_STORE) return true;
    for (int axis = 0; axis < box.extent.size(); ++axis) {
      if (!pass().is_parallel(axis) && !access.follows(axis) &&
          box.end(axis) < pass().extent[axis]) {
        return false;
      }
    }
    return true;
  }

  Placed place(TileMemory& memory, int operand, Use use, const Region& region) const {
    const Operand& described = flow_.operands[operand];
    const Box held = trial_.has(stress_regions) ? Box(region) : Box::whole(described.shape);
    const Dims strides = choose_strides(flow_, operand, layout_of(described), held.extent, trial_);
    const Placed placed = memory.place(name_of(described), use, held, strides, described.dtype,
                                       use == Use::read ? fill(stress_regions) : poison_);
    placed.load(tensors_[operand]);
    return placed;
  }

  Placed place_bytes(TileMemory& memory, std::string name, int64_t bytes, int64_t align) const {
    const Box box = Box::whole({bytes});
    const Placed placed =
        memory.place(std::move(name), Use::scratch, box, {1}, DType::u8, std::byte{0xa5}, align);
    memory.allow_writes(placed, box);
    std::fill_n(placed.first, bytes, fill(stress_scratch));
    return placed;
  }

  void run_tile(const Box& box, const Array& carried, bool restarts) {
    const bool may_overread = layer_.type().traits.service != LAMINA_SERVICE_CONVERT &&
                              !traits_.has(LAMINA_TRAIT_READS_FRAME);
    TileMemory memory(edge_, may_overread ? LAMINA_OVERREAD_BYTES : 0);
    frame_.begin(layer_, flow_, index_, box);
    lamina_tile& tile = frame_.tile();
    tile.first = tile.first || restarts;
    tile.real_extent = &real_extent_;

    LateDma dma(pass().accesses.size(), poison_);
    if (trial_.has(stress_late_dma)) frame_.set_dma(dma);

    struct Written {
      int operand;
      Region region;
      Placed placed;
    };
    std::vector<Written> written;
    for (const bool writes : {true, false}) {
      for (const Access& access : pass().accesses) {
        if (access.writes() != writes) continue;
        const Region region = layer_.region(flow_, index_, access, box);
        const auto shared = std::find_if(written.begin(), written.end(), [&](const Written& out) {
          return access.operand == overwritten_ && out.operand == overwriter_ &&
                 Box(out.region) == region;
        });
        const bool may_write = writes && (is_final(access, box) || has_sequential_axis());
        const Placed placed =
            shared != written.end()
                ? shared->placed
                : place(memory, access.operand, may_write ? Use::written : Use::read, region);
        if (may_write) memory.allow_writes(placed, region);
        if (writes && is_final(access, box)) written.push_back({access.operand, region, placed});
        std::byte* data = region.extent.product() == 0 ? placed.first : placed.at(region.begin);
        dma.locate(&access - pass().accesses.data(), data);
        if (access.is_moved_by_kernel() && trial_.has(stress_late_dma)) data = nullptr;
        frame_.bind(access, region, data, placed.strides);
      }
    }

    frame_.set_scratch(scratch_, nullptr);
    for (size_t i = 0; i < scratch_.size(); ++i) {
      const_cast<void**>(tile.scratch)[i] = place_bytes(memory, fmt::format("scratch buffer {}", i),
                                                        scratch_[i].bytes, scratch_[i].alignment)
                                                .first;
    }
    if (carried.count() > 0) {
      tile.accumulators = place_bytes(memory, "the accumulators", carried.count(), alignment).first;
      std::memcpy(tile.accumulators, carried.data.data(), carried.count());
    }

    memory.run([&] {
      call_kernel(written.empty() ? std::span<std::byte>()
                                  : memory.surroundings(written[0].placed.slot));
    });

    dma.finish();
    for (const Written& out : written) out.placed.store(out.region, tensors_[out.operand]);
    if (carried.count() > 0) std::memcpy(carried.data.data(), tile.accumulators, carried.count());
  }

  void call_kernel(std::span<std::byte> output) {
    const std::function<void()> kernel = [this] { frame_.run(); };
    if (trial_.has(stress_rival) && !output.empty()) {
      return run_interrupted(kernel, output, [this] { run_rival(); });
    }
    if (!trial_.has(stress_heap)) return kernel();
    if (run_watching_heap(kernel)) {
      throw Fault{"kernel", "it allocates memory",
                  "ask for the memory in the scratch hook, or take it in the constructor or in "
                  "`prepare`: a run allocates nothing"};
    }
  }

  // Runs the same layer object on the inputs in reverse order, so that any state that it shares
  // gets other values.
  void run_rival() const {
    Specimen other = specimen_;
    for (const TensorId id : other.node.reads()) {
      if (other.graph[id].is_constant()) continue;
      const Array& values = other.values[id];
      std::vector<int64_t> backwards;
      for (int64_t i = values.count() - 1; i >= 0; --i) backwards.push_back(i);
      other.values[id] = gather(values, backwards, values.shape);
    }
    Run(other, layer_, {}).run();
  }

  const Specimen& specimen_;
  const Layer& layer_;
  Trial trial_;
  Dataflow flow_;
  Traits traits_;
  Random random_;
  std::byte poison_;
  Edge edge_;
  std::vector<Array> tensors_;  // Each operand's whole tensor, dense.
  int overwritten_ = -1, overwriter_ = -1;
  int64_t real_extent_ = 0;

  int index_ = 0;  // The index of the current pass.
  std::vector<lamina_tile_buffer> scratch_;
  TileFrame frame_;
};

}  // namespace

Result run_trial(const Specimen& specimen, const Layer& layer, const Trial& trial) {
  enter_hook("dataflow");
  const std::string where = circumstances(layer, trial);
  Run run(specimen, layer, trial);
  enter_run(where);
  return run.run();
}

}  // namespace lamina::core::validator
