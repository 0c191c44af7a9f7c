#include <algorithm>
#include <optional>

#include "indices.hpp"
#include "lamina/untyped.hpp"

namespace lamina::shape {
namespace {

// What the three gathers share. The iteration space is the output.
template <class Layer>
class Gatherer : public Mover<Layer> {
 public:
  void shape(Shapes& outputs) const { outputs.set(0, x.dtype(), space); }
  void quantization(Roles& roles) const { roles.activation(0).same_scale(); }

 protected:
  explicit Gatherer(const Node& node) : x(node.input(0)), indices(index_input(node)) {}

  // Decides whether the data are fetched, given the number of elements that an index can choose
  // from.
  void choose_among(int64_t count) {
    fetched = count * size_of(x.dtype()) > largest_resident_bytes;
  }

  void declare(Dataflow& flow, const AxisMaps& x_maps, const AxisMaps& index_maps) const {
    Pass& pass = flow.pass(space).reads(1, index_maps).writes(0, same_axes(space.size()));
    fetched ? pass.fetches(0) : pass.reads(0, x_maps);
  }
  void reserve(Scratch& scratch, int64_t count) const {
    if (fetched) scratch.add<std::byte>(count * size_of(x.dtype()));
  }

  Tensor x, indices;
  Dims space;
  bool fetched = false;
};

class Gather : public Gatherer<Gather> {
 public:
  static constexpr Id id{"", "Gather"};
  static constexpr const char* examples[] = {
      "f32[3,10,4], i64[2,3] in -10..9; axis=1", "f32[700,6], i32[9] in 0..699",
      "f32[1,8,3,3], i64[4] = {7,5,3,1}; axis=1", "i64[4], i64[] = {-1}"};

  explicit Gather(const Node& node)
      : Gatherer(node), axis_(x.axis(node.attribute<int64_t>("axis", 0))) {
    space = joined(joined(x.shape().slice(0, axis_), indices.shape()), x.shape().slice(axis_ + 1));
    choose_among(x.dim(axis_));
    if (indices.is_constant()) map_ = as_progression();
  }

  void traits(Traits& traits) const {
    if (map_) traits.view(0, *map_);
  }

  void dataflow(Dataflow& flow) const {
    AxisMaps x_maps = same_axes(axis_), index_maps;
    x_maps.push_back(whole());
    append_same(x_maps, axis_ + indices.rank(), x.rank() - axis_ - 1);
    append_same(index_maps, axis_, indices.rank());
    declare(flow, x_maps, index_maps);
  }
  void scratch(Scratch& scratch) const { reserve(scratch, on_x(scratch.extents(), 1).product()); }

  void move(const Tile& tile) const {
    const Elements &chosen = input_elements(tile, 1), &y = untyped_output(tile, x.dtype());
    const Dims extent = on_x(extents_of(y), 1);
    Dims begin = on_x(origin_of(y), 0);
    const int64_t choices = x.dim(axis_);
    for_each_index(extents_of(chosen), [&](const Dims& at) {
      begin[axis_] = index_at(chosen, dot(at, chosen.stride), choices);
      copy(select(fetch_box(tile, 0, begin, extent), axis_, {0}), select(y, axis_, at));
    });
  }

 private:
  // Converts extents or an index of the output to those of the data, by replacing the axes that
  // come from the indices with the gathered axis.
  Dims on_x(const Dims& output, int64_t gathered) const {
    return joined(joined(output.slice(0, axis_), {gathered}), output.slice(axis_ + indices.rank()));
  }

  std::optional<IndexMap> as_progression() const {
    IndexList chosen = indices.ints();
    for (int64_t& index : chosen) index = checked_index(index, x.dim(axis_));
    if (chosen.empty()) return std::nullopt;
    const int64_t step = chosen.size() > 1 ? chosen[1] - chosen[0] : 1;
    const auto is_uneven = [&](int64_t a, int64_t b) { return b - a != step; };
    if (std::adjacent_find(chosen.begin(), chosen.end(), is_uneven) != chosen.end()) {
      return std::nullopt;
    }
    const Dims strides = dense_strides(x.shape());
    IndexMap map(chosen[0] * strides[axis_]);
    for (int axis = 0; axis < x.rank(); ++axis) {
      axis == axis_ ? map.then(indices.count(), step * strides[axis])
                    : map.then(x.dim(axis), strides[axis]);
    }
    return map;
  }

  int axis_;
  std::optional<IndexMap> map_;
};

class GatherElements : public Gatherer<GatherElements> {
 public:
  static constexpr Id id{"", "GatherElements"};
  static constexpr const char* examples[] = {"f32[3,10,4], i64[2,5,4] in -10..9; axis=1",
                                             "f32[2,700], i32[2,9] in 0..699; axis=-1"};

  explicit GatherElements(const Node& node)
      : Gatherer(node), axis_(x.axis(node.attribute<int64_t>("axis", 0))) {
    space = indices.shape();
    require_within(space, x.shape(), axis_);
    choose_among(x.dim(axis_));
  }

  void dataflow(Dataflow& flow) const {
    AxisMaps x_maps;
    for (int axis = 0; axis < x.rank(); ++axis) {
      x_maps.push_back(axis == axis_ ? whole() : window(axis, {}));
    }
    declare(flow, x_maps, same_axes(space.size()));
  }
  void scratch(Scratch& scratch) const { reserve(scratch, 1); }

  void move(const Tile& tile) const {
    const Elements &from = input_elements(tile), &chosen = input_elements(tile, 1);
    const Elements& y = untyped_output(tile, x.dtype());
    const Dims one = Dims::filled(y.rank, 1);
    const int64_t choices = x.dim(axis_), corner = dot(origin_of(from), from.stride);
    for_each_index(extents_of(y), [&](const Dims& at) {
      Dims source = at;
      for (int axis = 0; axis < y.rank; ++axis) source[axis] += y.origin[axis];
      source[axis_] = index_at(chosen, dot(at, chosen.stride), choices);
      const std::byte* element = from.data != nullptr
                                     ? address(from, dot(source, from.stride) - corner)
                                     : address(fetch_box(tile, 0, source, one), 0);
      copy_run(width_of(y), 1, element, 0, address(y, dot(at, y.stride)), 0);
    });
  }

 private:
  int axis_;
};

class GatherND : public Gatherer<GatherND> {
 public:
  static constexpr Id id{"", "GatherND"};
  static constexpr const char* examples[] = {"f32[5,6,4], i64[3,2,2] in -5..4",
                                             "f32[2,600,3], i64[2,7,1] in 0..599; batch_dims=1"};

  explicit GatherND(const Node& node) : Gatherer(node), listed_(indices.rank() - 1) {
    const auto batch = node.attribute<int64_t>("batch_dims", 0);
    require(batch >= 0 && batch <= listed_ && batch < x.rank(), "batch_dims is ", batch,
            ", which must be less than the ranks of ", x.shape(), " and ", indices.shape());
    batch_ = static_cast<int>(batch);
    require(indices.shape().slice(0, batch_) == x.shape().slice(0, batch_) &&
                indices.dim(-1) >= 1 && indices.dim(-1) <= x.rank() - batch_,
            "indices ", indices.shape(), " do not address ", x.shape(), " with batch_dims ", batch);
    fixed_ = batch_ + static_cast<int>(indices.dim(-1));
    space = joined(indices.shape().slice(0, listed_), x.shape().slice(fixed_));
    choose_among(x.shape().slice(batch_, fixed_).product());
  }

  void dataflow(Dataflow& flow) const {
    AxisMaps x_maps = same_axes(batch_), index_maps = same_axes(listed_);
    x_maps.resize(fixed_, whole());
    append_same(x_maps, listed_, x.rank() - fixed_);
    index_maps.push_back(whole());
    declare(flow, x_maps, index_maps);
  }
  void scratch(Scratch& scratch) const {
    reserve(scratch, scratch.extents().slice(listed_).product());
  }

  void move(const Tile& tile) const {
    const Elements &chosen = input_elements(tile, 1), &y = untyped_output(tile, x.dtype());
    const Dims shape = x.shape(), corner = Dims::filled(fixed_, 0);
    const Dims extent = joined(Dims::filled(fixed_, 1), extents_of(y).slice(listed_));
    Dims begin = joined(corner, origin_of(y).slice(listed_));
    for_each_index(extents_of(y).slice(0, listed_), [&](const Dims& at) {
      for (int axis = 0; axis < batch_; ++axis) begin[axis] = y.origin[axis] + at[axis];
      for (int axis = batch_; axis < fixed_; ++axis) {
        const int64_t offset = dot(at, chosen.stride) + (axis - batch_) * chosen.stride[listed_];
        begin[axis] = index_at(chosen, offset, shape[axis]);
      }
      copy(select(fetch_box(tile, 0, begin, extent), 0, corner), select(y, 0, at));
    });
  }

 private:
  int listed_;  // The number of leading axes of `indices`, which list the positions to gather.
  int batch_ = 0;
  int fixed_ = 0;  // The number of leading axes of the data that the batch and one position fix.
};

}  // namespace

LAMINA_REGISTER(Gather, GatherElements, GatherND)

}  // namespace lamina::shape
