// Bird's-eye-view pooling, as in Lift-Splat-Shoot: each cell of a grid gets the sum of the features
// of the points that fall into it.
//
// The points come in any order. A tile of cells could scan all of them for its own, but then every
// tile would read every index. Adding each point into its cell in external memory would move wide
// sums back and forth instead. So the layer sorts the indices, by counting, into buckets of
// neighbouring cells, and each feature is then moved only once:
//   pass 0 counts the points of each bucket, and so finds where each bucket starts;
//   pass 1 stores each point's number and cell to the next free place of its bucket;
//   pass 2 fetches, for a tile of cells, the entries of its buckets and then their features.
// The sort keeps the points of a cell in order, so even sums of floats have the same bits in every
// tiling.
#include <algorithm>
#include <numeric>

#include "lamina/plugin.hpp"

namespace example {

using namespace lamina;

class BevPool {
 public:
  static constexpr Id id{"com.example", "BevPool"};
  static constexpr Kernel f32{.exact = true};
  static constexpr const char* examples[] = {
      "f32[150,7], i32[150] in -5..74; cells=70", "f32[40,3], i64[40] in 0..2; cells=3",
      "f32[3,1] = {1,2,4}, i32[3] = {1,9,1}; cells=2 -> f32[2,1] = {0,5}"};

  // Input 0 has a row of features for each point, and input 1 its cell. A point whose cell is not
  // in the grid is left out.
  explicit BevPool(const Node& node)
      : features_(node.input(0)), cells_(node.attribute<int64_t>("cells")) {
    const Tensor indices = node.input(1);
    require(features_.rank() == 2 && (node.is_quantized() || features_.dtype() == DType::f32),
            "the features must be a float32 matrix of points by channels");
    points_ = features_.dim(0);
    require(indices.shape() == Dims{points_} &&
                (indices.dtype() == DType::i32 || indices.dtype() == DType::i64),
            "there must be an int32 or int64 cell for each of the ", points_, " points");
    require(cells_ > 0 && cells_ < 1 << 30 && points_ < 1 << 30,
            "there must be from 1 to 2^30 cells, and fewer than 2^30 points");
    bucket_cells_ = std::max<int64_t>(ceil_div(cells_, most_buckets), 16);
    buckets_ = ceil_div(cells_, bucket_cells_);
  }

  void shape(Shapes& outputs) const {
    outputs.set(0, features_.dtype(), {cells_, features_.dim(1)});
  }
  void quantization(Roles& roles) const { roles.activation(0); }

  void kept(Kept& kept) const {
    kept.add<int32_t>({buckets_ + 1});  // starts
    kept.add<int32_t>({points_, 2});    // entries
  }

  void dataflow(Dataflow& flow) const {
    flow.pass({points_})
        .reduction(0)
        .accumulate<int32_t>(Merge::add, buckets_)
        .reads(1, {same(0)})
        .writes_kept(starts);
    // The axis is sequential, since a point's place depends on the points before it.
    flow.pass({points_})
        .sequential(0)
        .accumulate<int32_t>(Merge::never, buckets_)
        .reads(1, {same(0)})
        .reads_kept(starts)
        .stores_kept(entries);
    flow.pass({cells_, features_.dim(1)})
        .granule(0, bucket_cells_)
        .reads_kept(starts, {window(0, {.size = 2, .repeat = bucket_cells_})})
        .fetches_kept(entries)
        .fetches(0)
        .writes(0, same_axes(2));
  }

  void scratch(Scratch& scratch) const {
    if (scratch.pass() == counting) return;
    scratch.add<Entry>(chunk);
    scratch.add<int32_t>(chunk);  // The offsets of a list.
    if (scratch.pass() == sorting) return scratch.add<int32_t>(buckets_);
    scratch.add<std::byte>(chunk * scratch.extent(1) * size_of(features_.dtype()));
    scratch.add<float>(scratch.extents().product());
  }

  // The points are taken to be spread evenly over the grid.
  Cost cost(int pass, const Dims& tile) const {
    const int64_t points = pass == pooling ? ceil_div(points_ * tile[0], cells_) : tile[0];
    const int64_t lists = ceil_div(points, chunk), entry_bytes = sizeof(Entry);
    if (pass == counting) return {.operations = 2 * points};
    if (pass == sorting) {
      return {.operations = 4 * points,
              .transfers = lists,
              .boxes = points,
              .transfer_bytes = points * entry_bytes};
    }
    return {.operations = (points + tile[0]) * tile[1],
            .transfers = 2 * lists,
            .boxes = lists + points,
            .transfer_bytes = points * (entry_bytes + tile[1] * size_of(features_.dtype()))};
  }

  void run(const Tile& tile) const { run_as<float>(tile); }
  void run_int8(const Tile& tile) const { run_as<uint8_t>(tile); }
  void run_int16(const Tile& tile) const { run_as<int16_t>(tile); }

 private:
  enum { counting, sorting, pooling };  // The passes.
  enum { starts, entries };             // The kept buffers.
  struct Entry {
    int32_t point, cell;
  };
  // A counter for each bucket must fit the scratchpad.
  static constexpr int64_t most_buckets = 1024;
  static constexpr int64_t chunk = 64;  // The points of one list.

  template <class T>
  void run_as(const Tile& tile) const {
    if (tile.pass() == counting) return count(tile);
    if (tile.pass() == sorting) return sort(tile);
    pool<T>(tile);
  }

  // Calls visit(point, cell) for those of the tile's points that lie in the grid.
  template <class Visit>
  void for_each_point(const Tile& tile, Visit visit) const {
    const auto visit_all = [&](const auto& cells) {
      for (int64_t i = 0; i < tile.extent(0); ++i) {
        if (cells(i) < 0 || cells(i) >= cells_) continue;
        visit(static_cast<int32_t>(tile.begin(0) + i), static_cast<int32_t>(cells(i)));
      }
    };
    const bool is_wide = DType{tile.input<std::byte>(1).abi().dtype} == DType::i64;
    is_wide ? visit_all(tile.input<int64_t>(1)) : visit_all(tile.input<int32_t>(1));
  }

  void count(const Tile& tile) const {
    int32_t* const start = tile.kept<int32_t>(starts).data();
    // A slice that is both first and last has no accumulators.
    int32_t* const counts = tile.first() && tile.last() ? start + 1 : tile.accumulators<int32_t>();
    if (tile.first()) std::fill_n(counts, buckets_, 0);
    for_each_point(tile, [&](int32_t, int32_t cell) { ++counts[cell / bucket_cells_]; });
    if (!tile.last()) return;
    start[0] = 0;
    std::partial_sum(counts, counts + buckets_, start + 1);
  }

  void sort(const Tile& tile) const {
    Entry* const list = tile.scratch<Entry>(0);
    int32_t* const places = tile.scratch<int32_t>(1);
    int32_t* const next_free =
        tile.first() && tile.last() ? tile.scratch<int32_t>(2) : tile.accumulators<int32_t>();
    if (tile.first()) std::copy_n(tile.kept<const int32_t>(starts).data(), buckets_, next_free);

    size_t length = 0;
    const auto store = [&] {
      const Boxes rows = Boxes({0, 0}, {1, 2}).along(0, {places, length});
      tile.wait(tile.store(DmaOperand::kept(entries), rows, list));
      length = 0;
    };
    for_each_point(tile, [&](int32_t point, int32_t cell) {
      list[length] = {point, cell};
      places[length] = next_free[cell / bucket_cells_]++;
      if (++length == chunk) store();
    });
    store();
  }

  template <class T>
  void pool(const Tile& tile) const {
    const int64_t channels = tile.extent(1);
    Entry* const list = tile.scratch<Entry>(0);
    int32_t* const points = tile.scratch<int32_t>(1);
    T* const features = tile.scratch<T>(2);
    float* const sums = tile.scratch<float>(3);
    const auto zero = static_cast<float>(features_.zero_point());
    std::fill_n(sums, tile.extent(0) * channels, 0.0F);

    const View<const int32_t> start = tile.kept<const int32_t>(starts);
    const int64_t end = start(start.extent(0) - 1);
    for (int64_t first = start(0); first < end; first += chunk) {
      const int64_t length = std::min(chunk, end - first);
      tile.wait(tile.fetch(DmaOperand::kept(entries), Boxes({first, 0}, {length, 2}), list));
      std::transform(list, list + length, points, [](Entry entry) { return entry.point; });
      const Boxes rows =
          Boxes({0, tile.begin(1)}, {1, channels}).along(0, {points, static_cast<size_t>(length)});
      tile.wait(tile.fetch(DmaOperand::input(0), rows, features));
      for (int64_t i = 0; i < length; ++i) {
        const int64_t cell = list[i].cell - tile.begin(0);
        // A forged artifact can overwrite a kept buffer, so its indices are checked too.
        require(cell >= 0 && cell < tile.extent(0), "a point is in the wrong bucket");
        for (int64_t c = 0; c < channels; ++c)
          sums[cell * channels + c] += static_cast<float>(features[i * channels + c]) - zero;
      }
    }
    write(sums, tile.output<T>());
  }

  void write(const float* sums, const View<float>& y) const {
    for_each_index(y.extents(), [&](const Dims& at) { y(at) = *sums++; });
  }
  template <class T>
  void write(const float* sums, const View<T>& y) const {
    const Grid<T> grid(y);
    const float gain = features_.scale() / y.scale();
    for_each_index(y.extents(), [&](const Dims& at) { y(at) = grid.round(*sums++ * gain); });
  }

  Tensor features_;
  int64_t cells_, points_ = 0, bucket_cells_ = 0, buckets_ = 0;
};

}  // namespace example

LAMINA_PLUGIN("bev_pool", "1.0", example::BevPool)
