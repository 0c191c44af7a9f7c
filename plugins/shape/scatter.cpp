// A tile copies its part of the data, and then fetches the indices in runs and applies the updates
// that fall inside it. They are applied in row-major order, whatever the tiling.
#include <algorithm>

#include "indices.hpp"
#include "lamina/untyped.hpp"

namespace lamina::shape {
namespace {

using Combine = void (*)(void* into, const void* update);

template <class T, class Operation>
void combine_as(void* into, const void* update) {
  T& value = *static_cast<T*>(into);
  value = static_cast<T>(Operation{}(value, *static_cast<const T*>(update)));
}

// Returns the function that applies an update, or null if it is a plain assignment.
Combine combiner(const std::string& reduction, DType dtype) {
  if (reduction == "none") return nullptr;
  return visit_dtype(dtype, [&]<class T>(T) -> Combine {
    using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;  // It may wrap.
    const auto add = [](Wide a, Wide b) { return a + b; };
    const auto max = [](T a, T b) { return std::max(a, b); };
    const auto min = [](T a, T b) { return std::min(a, b); };
    const auto multiply = [](Wide a, Wide b) { return a * b; };
    if (reduction == "add") return combine_as<T, decltype(add)>;
    if (reduction == "mul") return combine_as<T, decltype(multiply)>;
    if (reduction == "max") return combine_as<T, decltype(max)>;
    if (reduction == "min") return combine_as<T, decltype(min)>;
    refuse("reduction must be none, add, mul, max or min, not \"", reduction, "\"");
  });
}

template <class Layer>
class Scatterer : public Mover<Layer> {
 public:
  void shape(Shapes& outputs) const { outputs.set(0, x); }
  void quantization(Roles& roles) const {
    roles.activation(0).activation(2).same_scale();
    if (combine != nullptr) roles.stay_f32();
  }
  void dataflow(Dataflow& flow) const {
    const AxisMaps all = same_axes(x.rank());
    flow.pass(x.shape()).reads(0, all).fetches(1).fetches(2).writes(0, all);
  }

 protected:
  static constexpr int64_t run_length = 32;

  explicit Scatterer(const Node& node)
      : x(node.input(0)),
        indices(index_input(node)),
        updates(node.input(2)),
        combine(combiner(node.attribute("reduction", "none"), x.dtype())) {
    require(updates.dtype() == x.dtype(), "the updates are ", updates.dtype(), ", but the data ",
            x.dtype());
  }

  void apply(std::byte* into, const std::byte* update) const {
    combine != nullptr ? combine(into, update)
                       : copy_run(size_of(x.dtype()), 1, update, 0, into, 0);
  }

  Tensor x, indices, updates;
  Combine combine;
};

class ScatterElements : public Scatterer<ScatterElements> {
 public:
  static constexpr Id id{"", "ScatterElements"};
  static constexpr const char* examples[] = {
      "f32[4,10,3], i64[3,40,3] in -10..9, f32[3,40,3]; axis=1",
      "f32[10,5], i32[7,5], f32[7,5]; reduction=\"add\""};

  explicit ScatterElements(const Node& node)
      : Scatterer(node), axis_(x.axis(node.attribute<int64_t>("axis", 0))) {
    require_within(indices.shape(), x.shape(), axis_);
    require(updates.shape() == indices.shape(), "the updates ", updates.shape(),
            " must have the shape of the indices ", indices.shape());
  }

  void scratch(Scratch& scratch) const {
    scratch.add<int64_t>(run_length);
    scratch.add<int64_t>(run_length);
  }

  void move(const Tile& tile) const {
    const Elements& y = untyped_output(tile, x.dtype());
    copy(input_elements(tile), y);
    const int64_t listed = indices.dim(axis_), choices = x.dim(axis_);
    Dims lanes, run = Dims::filled(y.rank, 1);
    for (int axis = 0; axis < y.rank; ++axis) {
      lanes.push_back(std::clamp<int64_t>(indices.dim(axis) - y.origin[axis], 0, y.extent[axis]));
    }
    lanes[axis_] = 1;
    for_each_index(lanes, [&](const Dims& lane) {
      Dims begin = lane;
      for (int axis = 0; axis < y.rank; ++axis) begin[axis] += y.origin[axis];
      for (begin[axis_] = 0; begin[axis_] < listed; begin[axis_] += run_length) {
        run[axis_] = std::min(run_length, listed - begin[axis_]);
        const Elements places = fetch_box(tile, 1, begin, run, 0);
        const Elements values = fetch_box(tile, 2, begin, run, 1);
        for (int64_t i = 0; i < run[axis_]; ++i) {
          const int64_t at = index_at(places, i * places.stride[axis_], choices) - y.origin[axis_];
          if (at < 0 || at >= y.extent[axis_]) continue;
          apply(address(y, dot(lane, y.stride) + at * y.stride[axis_]),
                address(values, i * values.stride[axis_]));
        }
      }
    });
  }

 private:
  int axis_;
};

// The name that ScatterElements had until opset 10.
struct Scatter : ScatterElements {
  static constexpr Id id{"", "Scatter", 9, 10};
  using ScatterElements::ScatterElements;
};

class ScatterND : public Scatterer<ScatterND> {
 public:
  static constexpr Id id{"", "ScatterND"};
  static constexpr const char* examples[] = {"f32[5,6,4], i64[2,35,2] in -5..4, f32[2,35,4]",
                                             "f32[10,3], i64[1], f32[3]",
                                             "f32[10,10], i64[9,2], f32[9]; reduction=\"max\""};

  explicit ScatterND(const Node& node) : Scatterer(node), listed_(indices.rank() - 1) {
    require(indices.dim(-1) <= x.rank(), "indices ", indices.shape(), " do not address ",
            x.shape());
    fixed_ = static_cast<int>(indices.dim(-1));
    const Dims wanted = joined(indices.shape().slice(0, listed_), x.shape().slice(fixed_));
    require(updates.shape() == wanted, "the updates must be ", wanted, ", not ", updates.shape());
  }

  void scratch(Scratch& scratch) const {
    scratch.add<int64_t>(run_length * fixed_);
    scratch.add<std::byte>(scratch.extents().slice(fixed_).product() * size_of(x.dtype()));
  }

  void move(const Tile& tile) const {
    const Elements& y = untyped_output(tile, x.dtype());
    copy(input_elements(tile), y);
    const Dims shape = x.shape(), list = indices.shape().slice(0, listed_);
    Dims run = joined(Dims::filled(listed_, 1), {fixed_}), place = Dims::filled(fixed_, 0);
    Elements places{};
    for_each_index(list, [&](const Dims& entry) {
      const int64_t in_run = list.empty() ? 0 : entry.back() % run_length;
      if (in_run == 0) {
        if (!list.empty()) run[listed_ - 1] = std::min(run_length, list.back() - entry.back());
        places = fetch_box(tile, 1, joined(entry, {0}), run, 0);
      }
      const int64_t first = list.empty() ? 0 : in_run * places.stride[listed_ - 1];
      for (int axis = 0; axis < fixed_; ++axis) {
        place[axis] =
            index_at(places, first + axis * places.stride[listed_], shape[axis]) - y.origin[axis];
        if (place[axis] < 0 || place[axis] >= y.extent[axis]) return;
      }
      update(tile, entry, select(y, 0, place));
    });
  }

 private:
  void update(const Tile& tile, const Dims& entry, const Elements& slice) const {
    const Elements box = fetch_box(tile, 2, joined(entry, origin_of(slice)),
                                   joined(Dims::filled(listed_, 1), extents_of(slice)), 1);
    const Elements values = select(box, 0, Dims::filled(listed_, 0));
    if (combine == nullptr && slice.rank > 0) return copy(values, slice);
    for_each_index(extents_of(slice), [&](const Dims& at) {
      apply(address(slice, dot(at, slice.stride)), address(values, dot(at, values.stride)));
    });
  }

  int listed_;     // The number of leading axes of `indices`, which list the positions to update.
  int fixed_ = 0;  // The number of leading axes of the data that one position fixes.
};

}  // namespace

LAMINA_REGISTER(ScatterElements, Scatter, ScatterND)

}  // namespace lamina::shape
