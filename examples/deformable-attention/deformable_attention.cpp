// Multi-scale deformable attention, as in Deformable DETR and BEVFormer. For each query and head,
// it samples a few places of each level of a feature pyramid bilinearly, and blends them.
//
// The places depend on the data, so the pyramid stays in external memory. Setting the DMA engine up
// for each pixel would take far longer than blending it. So the kernel fetches all the pixels of a
// query and head as one list, and it starts the next list before it blends the current one.
#include <algorithm>
#include <cmath>
#include <vector>

#include "lamina/plugin.hpp"

namespace example {

using namespace lamina;

class DeformableAttention {
 public:
  static constexpr Id id{"com.example", "MultiScaleDeformableAttention"};
  static constexpr Kernel f32{.exact = true};
  static constexpr const char* examples[] = {
      "f32[2,36,3,5], f32[2,7,3,2,3,2] in -0.2..1.2, f32[2,7,3,2,3] in 0..0.4; levels=[5,6,2,3]",
      ("f32[1,4,1,1] = {1,2,3,6}, f32[1,1,1,1,2,2] = {0.5,0.5,1,0.25}, f32[1,1,1,1,2] = {1,2}; "
       "levels=[2,2] -> f32[1,1,1] = {5}")};

  // The inputs are
  //   0, values:    [batch, pixels of all levels, heads, channels]
  //   1, locations: [batch, queries, heads, levels, points, 2], x before y, from 0 to 1
  //   2, weights:   [batch, queries, heads, levels, points]
  // and the attribute `levels` has the height and the width of each level.
  explicit DeformableAttention(const Node& node) : values_(node.input(0)) {
    const Tensor locations = node.input(1), weights = node.input(2);
    require(locations.dtype() == DType::f32 &&
                (node.is_quantized() ||
                 (values_.dtype() == DType::f32 && weights.dtype() == DType::f32)),
            "the inputs must be float32");
    require(values_.rank() == 4 && locations.rank() == 6 && locations.dim(5) == 2 &&
                weights.shape() == locations.shape().slice(0, 5) &&
                weights.dim(0) == values_.dim(0) && weights.dim(2) == values_.dim(2),
            "the values ", values_.shape(), ", locations ", locations.shape(), " and weights ",
            weights.shape(), " do not suit each other");
    const auto sizes = node.attribute<std::vector<int64_t>>("levels");
    require(std::ssize(sizes) == 2 * weights.dim(3), "`levels` must have a height and a width for ",
            "each of the ", weights.dim(3), " levels");
    int64_t pixels = 0;
    for (size_t i = 0; i < sizes.size(); i += 2) {
      require(std::min(sizes[i], sizes[i + 1]) >= 2 && std::max(sizes[i], sizes[i + 1]) <= 1 << 14,
              "a level's sides must be from 2 to 16384");
      levels_.push_back({pixels, sizes[i], sizes[i + 1]});
      pixels += sizes[i] * sizes[i + 1];
    }
    require(pixels == values_.dim(1) && pixels < 1 << 30, "the levels have ", pixels,
            " pixels, but the values ", values_.dim(1));
    space_ = weights.shape().slice(0, 3);
    channels_ = values_.dim(3);
    most_pairs_ = 2 * weights.dim(3) * weights.dim(4);
    require(channels_ > 0, "the values have no channels");
  }

  void shape(Shapes& outputs) const {
    outputs.set(0, values_.dtype(), {space_[0], space_[1], space_[2] * channels_});
  }
  // Eight bits could not tell a level's pixels apart, so the locations stay in f32.
  void quantization(Roles& roles) const { roles.activation(0).precise(1).activation(2); }

  void dataflow(Dataflow& flow) const {
    flow.pass(space_)
        .fetches(0)
        .reads(1, {same(0), same(1), same(2), whole(), whole(), whole()})
        .reads(2, {same(0), same(1), same(2), whole(), whole()})
        .writes(0, {same(0), same(1), window(2, {.size = channels_, .stride = channels_})});
  }

  void scratch(Scratch& scratch) const {
    for (int list = 0; list < 2; ++list) {
      scratch.add<std::byte>(most_pairs_ * 2 * channels_ * size_of(values_.dtype()));
      scratch.add<float>(most_pairs_ * 2);
    }
    scratch.add<int32_t>(most_pairs_);
    scratch.add<float>(channels_);
  }

  // A pixel takes a multiply-add for each channel, and about five operations to find its share.
  Cost cost(int /*pass*/, const Dims& tile) const {
    const int64_t lists = tile.product(), pixels = lists * most_pairs_ * 2;
    return {.operations = pixels * (channels_ + 5),
            .transfers = lists,
            .boxes = pixels / 2,
            .transfer_bytes = pixels * channels_ * size_of(values_.dtype())};
  }

  void run(const Tile& tile) const { run_as<float>(tile); }
  void run_int8(const Tile& tile) const { run_as<uint8_t>(tile); }
  void run_int16(const Tile& tile) const { run_as<int16_t>(tile); }

 private:
  struct Level {
    int64_t first_pixel, height, width;
  };
  // The pixels of one query and head, on their way into the scratch, and the share of each.
  template <class T>
  struct List {
    T* pixels;
    float* shares;
    int64_t count = 0, ticket = 0;
  };
  // Two neighbouring pixels along an axis, both inside the level, and their bilinear shares. A
  // place outside the level gives its pixels less or nothing, as if zeros surrounded them.
  struct Pair {
    Pair(float location, int64_t extent) {
      const auto length = static_cast<float>(extent);
      const float at = location * length - 0.5F;
      first = at > 0 ? static_cast<int64_t>(std::min(at, length - 2)) : 0;
      for (int i = 0; i < 2; ++i) {
        const float distance = std::abs(at - static_cast<float>(first + i));
        share[i] = distance < 1 ? 1 - distance : 0;
      }
    }
    int64_t first;
    float share[2];
  };

  template <class T>
  void run_as(const Tile& tile) const {
    List<T> current{tile.scratch<T>(0), tile.scratch<float>(1)};
    List<T> next{tile.scratch<T>(2), tile.scratch<float>(3)};
    Dims ahead{0, 0, 0};
    start(tile, ahead, next);
    for_each_index(tile.extents(), [&](const Dims& at) {
      std::swap(current, next);
      if (advance(ahead, tile.extents())) start(tile, ahead, next);
      tile.wait(current.ticket);
      blend(tile, at, current);
    });
  }

  // Each box of the list is two neighbouring pixels of a row.
  template <class T>
  void start(const Tile& tile, const Dims& at, List<T>& list) const {
    const View<const float> locations = tile.input(1);
    const View<const T> weights = tile.input<T>(2);
    const auto zero = static_cast<float>(weights.zero_point());
    int32_t* const offsets = tile.scratch<int32_t>(4);
    size_t pairs = 0;
    for (int64_t l = 0; l < weights.extent(3); ++l) {
      const Level& level = levels_[l];
      for (int64_t p = 0; p < weights.extent(4); ++p) {
        const Pair x(locations(at[0], at[1], at[2], l, p, 0), level.width);
        const Pair y(locations(at[0], at[1], at[2], l, p, 1), level.height);
        const float weight = static_cast<float>(weights(at[0], at[1], at[2], l, p)) - zero;
        for (int row = 0; row < 2; ++row) {
          if (y.share[row] == 0 || x.share[0] + x.share[1] == 0) continue;
          offsets[pairs] =
              static_cast<int32_t>(level.first_pixel + (y.first + row) * level.width + x.first);
          for (int i = 0; i < 2; ++i)
            list.shares[2 * pairs + i] = weight * y.share[row] * x.share[i];
          ++pairs;
        }
      }
    }
    const Boxes first_pair({tile.begin(0) + at[0], 0, tile.begin(2) + at[2], 0},
                           {1, 2, 1, channels_});
    list.count = 2 * static_cast<int64_t>(pairs);
    list.ticket =
        tile.fetch(DmaOperand::input(0), first_pair.along(1, {offsets, pairs}), list.pixels);
  }

  template <class T>
  void blend(const Tile& tile, const Dims& at, const List<T>& list) const {
    float* const sums = tile.scratch<float>(5);
    const auto zero = static_cast<float>(values_.zero_point());
    std::fill_n(sums, channels_, 0.0F);
    for (int64_t i = 0; i < list.count; ++i) {
      const T* pixel = list.pixels + i * channels_;
      for (int64_t c = 0; c < channels_; ++c)
        sums[c] += list.shares[i] * (static_cast<float>(pixel[c]) - zero);
    }
    const View<T> y = tile.output<T>();
    const auto result = [&](int64_t c) -> T& { return y(at[0], at[1], at[2] * channels_ + c); };
    if constexpr (std::is_floating_point_v<T>) {
      for (int64_t c = 0; c < channels_; ++c) result(c) = sums[c];
    } else {
      const Grid<T> grid(y);
      const float gain = values_.scale() * tile.input<T>(2).scale() / y.scale();
      for (int64_t c = 0; c < channels_; ++c) result(c) = grid.round(sums[c] * gain);
    }
  }

  Tensor values_;
  std::vector<Level> levels_;
  Dims space_;  // Batch, queries and heads.
  int64_t channels_ = 0, most_pairs_ = 0;
};

}  // namespace example

LAMINA_PLUGIN("deformable_attention", "1.0", example::DeformableAttention)
