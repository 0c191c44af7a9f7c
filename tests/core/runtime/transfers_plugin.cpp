// Layers whose kernels store, or fetch lists: a sound one of each kind, and the same with one
// fault.
#include <algorithm>

#include "lamina/plugin.hpp"

namespace lamina::testing {
namespace {

enum class Fault {
  none,
  stores_in_parallel,
  stores_outside_region,
  stores_undeclared,
  stores_before_writing,
  never_clears,
  reuses_source,
  never_waits,
  list_outside,
  list_past_scratch,
  list_used_early,
  negative_cost,
};

// Row index[i] of the 12 rows of y becomes x[i], or with `add` has it added. Other rows are zero.
template <Fault fault>
struct Scatter {
  static constexpr const char* examples[] = {"f32[30,5], i32[30] in 0..9",
                                             "f32[30,5], i32[30] in 0..9; add=1"};
  static constexpr Kernel f32{.exact = true};

  explicit Scatter(const Node& node) : x(node.input(0)), adds(node.attribute("add", false)) {}
  void shape(Shapes& outputs) const { outputs.set(0, DType::f32, {12, x.dim(1)}); }
  void dataflow(Dataflow& flow) const {
    const auto clear = [&] { flow.pass({12, x.dim(1)}).writes(0, same_axes(2)); };
    if (fault != Fault::never_clears && fault != Fault::stores_before_writing) clear();
    Pass& pass = flow.pass(x.shape()).reads(0, same_axes(2)).reads(1, {same(0)});
    if (fault != Fault::stores_in_parallel) pass.sequential(0);
    if (fault != Fault::stores_undeclared) pass.stores(0, {whole(), same(1)});
    if (fault == Fault::stores_before_writing) clear();
  }
  void scratch(Scratch& scratch) const {
    scratch.add<float>(scratch.extents().product());
    scratch.add<int32_t>(scratch.extent(0));
  }

  void run(const Tile& tile) const {
    if (!tile.has_input(0)) return for_each_element([](float& y) { y = 0; }, tile.output());
    const int64_t count = tile.extent(0), width = tile.extent(1);
    float* const rows = tile.scratch<float>(0);
    int32_t* const places = tile.scratch<int32_t>(1);
    const DmaOperand y = DmaOperand::output(0);
    const Boxes row({0, fault == Fault::stores_outside_region ? 0 : tile.begin(1)}, {1, width});
    int64_t ticket = 0;
    for (int64_t i = 0; i < count; ++i) {
      places[i] = tile.input<int32_t>(1)(i);
      float* const values = rows + i * width;
      // The fetch is started without waiting for the store before it, and must still see it.
      if (adds) tile.wait(tile.fetch(y, row.along(0, {places + i, 1}), values));
      for (int64_t c = 0; c < width; ++c) values[c] = (adds ? values[c] : 0) + tile.input()(i, c);
      if (adds) ticket = tile.store(y, row.along(0, {places + i, 1}), values);
    }
    if (!adds) ticket = tile.store(y, row.along(0, {places, static_cast<size_t>(count)}), rows);
    if (fault == Fault::reuses_source) rows[count * width - 1] += 1;
    if (fault != Fault::never_waits) tile.wait(ticket);
  }

  Tensor x;
  bool adds;
};

// y[i] = x[index[i, 0], index[i, 1]]
template <Fault fault>
struct Gather {
  static constexpr const char* examples[] = {"f32[6,6,5], i32[90,2] in 0..5"};
  static constexpr Kernel f32{.exact = true};

  explicit Gather(const Node& node) : space{node.input(1).dim(0), node.input(0).dim(2)} {}
  void shape(Shapes& outputs) const { outputs.set(0, DType::f32, space); }
  void dataflow(Dataflow& flow) const {
    flow.pass(space).fetches(0).reads(1, {same(0), whole()}).writes(0, same_axes(2));
  }
  void scratch(Scratch& scratch) const {
    scratch.add<float>(scratch.extents().product() - (fault == Fault::list_past_scratch ? 1 : 0));
    scratch.add<int32_t>(2 * scratch.extent(0));
  }
  Cost cost(int, const Dims& tile) const {
    return {.transfers = 1, .boxes = fault == Fault::negative_cost ? -1 : tile[0]};
  }

  void run(const Tile& tile) const {
    const std::span offsets(tile.scratch<int32_t>(1), 2 * tile.extent(0));
    for (size_t i = 0; i < offsets.size(); ++i) offsets[i] = tile.input<int32_t>(1)(i / 2, i % 2);
    if (fault == Fault::list_outside) offsets.back() = 6;
    const float* next = tile.scratch<float>(0);
    const Boxes first({0, 0, tile.begin(1)}, {1, 1, tile.extent(1)});
    const int64_t ticket =
        tile.fetch(DmaOperand::input(0), first.along(0, offsets, 2), tile.scratch<float>(0));
    std::ranges::fill(offsets, -1);  // The offsets have been read.
    if (fault != Fault::list_used_early) tile.wait(ticket);
    for_each_index(tile.extents(), [&](const Dims& at) { tile.output()(at) = *next++; });
    tile.wait(ticket);
  }

  Dims space;
};

#define LAYER(Name, Kind, fault)           \
  struct Name : Kind<Fault::fault> {       \
    using Kind<Fault::fault>::Kind;        \
    static constexpr Id id{"test", #Name}; \
  };                                       \
  LAMINA_REGISTER(Name)

LAYER(Stores, Scatter, none)
LAYER(StoresInParallel, Scatter, stores_in_parallel)
LAYER(StoresOutsideRegion, Scatter, stores_outside_region)
LAYER(StoresUndeclared, Scatter, stores_undeclared)
LAYER(StoresBeforeWriting, Scatter, stores_before_writing)
LAYER(NeverClears, Scatter, never_clears)
LAYER(ReusesSource, Scatter, reuses_source)
LAYER(NeverWaitsForStore, Scatter, never_waits)
LAYER(FetchesList, Gather, none)
LAYER(ListOutside, Gather, list_outside)
LAYER(ListPastScratch, Gather, list_past_scratch)
LAYER(ListUsedEarly, Gather, list_used_early)
LAYER(NegativeBoxes, Gather, negative_cost)

}  // namespace

LAMINA_PLUGIN("transfers", "1")

}  // namespace lamina::testing
