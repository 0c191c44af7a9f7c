#include <algorithm>
#include <cmath>

#include "elements.hpp"
#include "lamina/index_lists.hpp"

namespace lamina::shape {
namespace {

enum class Border { constant, edge, reflect, wrap };

// Indices of the output that come from evenly spaced ones of the input, or from the border value.
struct Segment {
  int64_t count;
  int64_t first = 0, step = 0;
  bool is_filled = false;
};

// What a Pad node asks for. Negative pads crop, and the border is made from what remains.
struct Padding {
  explicit Padding(const Node& node)
      : input(node.input(0).shape()), before(Dims::filled(input.size(), 0)), after(before) {
    const std::string mode = node.attribute("mode", "constant");
    border = mode == "edge"      ? Border::edge
             : mode == "reflect" ? Border::reflect
             : mode == "wrap"    ? Border::wrap
                                 : Border::constant;
    require(border != Border::constant || mode == "constant",
            "mode must be constant, edge, reflect or wrap, not \"", mode, "\"");
    const IndexList pads = required_list(node, "pads", 1);
    const Dims axes = node.has_input(3)
                          ? distinct_axes(constant_indices(node.input(3)), input.size())
                          : Dims::iota(input.size());
    require(std::ssize(pads) == 2 * int64_t{axes.size()}, "pads has ", pads.size(), " values, not ",
            2 * axes.size());
    for (const int64_t pad : pads) require(pad >> 40 == 0 || pad >> 40 == -1, "pads holds ", pad);
    for (int i = 0; i < axes.size(); ++i) {
      before[axes[i]] = pads[i];
      after[axes[i]] = pads[axes.size() + i];
    }
    for (int axis = 0; axis < input.size(); ++axis) {
      output.push_back(before[axis] + input[axis] + after[axis]);
      require(border == Border::constant || remaining(axis) > 0 || output[axis] == 0, "axis ", axis,
              " has nothing left to make a border of");
    }
    require_addressable(output);
    if (node.has_input(2) && node.input(2).count() > 0) value = node.input(2);
    require(!value || value.count() == 1, "constant_value must be one value");
  }

  int64_t remaining(int axis) const {
    return input[axis] + std::min<int64_t>(before[axis], 0) + std::min<int64_t>(after[axis], 0);
  }

  // The longest segment that begins at an index of the output.
  Segment segment(int axis, int64_t index) const {
    const int64_t n = remaining(axis), crop = std::max<int64_t>(-before[axis], 0);
    const int64_t i = index - std::max<int64_t>(before[axis], 0);
    const int64_t outside = i < 0 ? -i : output[axis] - index;
    if (i >= 0 && i < n) return {n - i, crop + i, 1};
    if (border == Border::constant) return {.count = outside, .is_filled = true};
    if (border == Border::edge || n == 1) return {outside, crop + (i < 0 ? 0 : n - 1), 0};
    const int64_t period = border == Border::wrap ? n : 2 * (n - 1);
    const int64_t phase = (i % period + period) % period;
    if (phase < n) return {n - phase, crop + phase, 1};
    return {period - phase, crop + period - phase, -1};
  }

  template <class Visit>
  void for_each_segment(int axis, Range indices, Visit visit) const {
    for (int64_t index = indices.begin; index < indices.end;) {
      Segment next = segment(axis, index);
      next.count = std::min(next.count, indices.end - index);
      visit(index, next);
      index += next.count;
    }
  }

  Dims input, before, after, output;
  Border border;
  Tensor value;
};

class Pad : public Mover<Pad> {
 public:
  static constexpr Id id{"", "Pad", 2};
  static constexpr const char* examples[] = {
      "f32[1,3,5,6], i64[8] = {0,1,2,0,0,4,1,-2}, f32[] = {0.5}",
      "f32[1,4,6,5], i64[4] = {3,2,-1,4}, none, i64[2] = {2,-1}; mode=\"reflect\"",
      "f32[2,4,5], i64[6] = {0,9,-1,0,2,7}; mode=\"wrap\"",
      "f32[3,4]; pads=[2,0,1,3] mode=\"edge\" @opset=10", "i32[3,4], i64[4] = {1,1,1,1}, i32[]"};

  explicit Pad(const Node& node)
      : x_(node.input(0)), padding_(node), real_(node.attribute("value", 0.0F)) {
    const Tensor value = padding_.value;
    if (!value) return;
    const bool is_real = value.dtype() == DType::f32;
    require(value.dtype() == x_.dtype() || (is_real && node.is_quantized()), "constant_value is ",
            value.dtype(), ", but the input is ", x_.dtype());
    reads_value_ = !is_real || !value.is_constant();
    if (!reads_value_) real_ = value.values<float>()[0];
  }

  void shape(Shapes& outputs) const { outputs.set(0, x_.dtype(), padding_.output); }
  void quantization(Roles& roles) const {
    roles.activation(0).same_scale();
    // Every quantized range includes zero. Any other value is declared as an activation, so that
    // the result's range will include it.
    if (padding_.border == Border::constant && padding_.value && real_ != 0) roles.activation(2);
    if (reads_value_) roles.stay_f32();
  }

  void dataflow(Dataflow& flow) const {
    AxisMaps maps;
    for (int axis = 0; axis < x_.rank(); ++axis) {
      const int64_t before = padding_.before[axis], after = padding_.after[axis];
      const bool shifts = padding_.border == Border::constant || (before <= 0 && after <= 0);
      maps.push_back(before == 0 && after == 0 ? same(axis)
                     : shifts                  ? window(axis, {.pad = before})
                                               : callback(axis));
    }
    Pass& pass = flow.pass(padding_.output).reads(0, maps).writes(0, same_axes(x_.rank()));
    if (reads_value_) pass.reads(2);
  }

  Range range(const RangeQuery& query) const {
    // A reflected or wrapped tile that is twice as long as the input reads all of it.
    const int axis = query.operand_axis;
    const int64_t extent = padding_.input[axis];
    if (padding_.border != Border::edge && query.tile.end - query.tile.begin >= 2 * extent) {
      return {0, extent};
    }
    Range reach{extent, 0};
    padding_.for_each_segment(axis, query.tile, [&](int64_t, const Segment& segment) {
      const int64_t last = segment.first + (segment.count - 1) * segment.step;
      reach = {std::min({reach.begin, segment.first, last}),
               std::max({reach.end, segment.first + 1, last + 1})};
    });
    return reach;
  }

  void move(const Tile& tile) const {
    const void* value = reads_value_ ? input_elements(tile, 2).data : nullptr;
    pad_from(0, input_elements(tile), untyped_output(tile, x_.dtype()), value);
  }

 private:
  void pad_from(int axis, const Elements& x, const Elements& y, const void* value) const {
    if (axis == y.rank) return copy(x, y);
    const Range indices{y.origin[axis], y.origin[axis] + y.extent[axis]};
    padding_.for_each_segment(axis, indices, [&](int64_t index, const Segment& segment) {
      const Elements to = part(y, axis, index - indices.begin, segment.count);
      if (segment.is_filled) return value != nullptr ? fill(to, value) : fill_real(to, real_);
      pad_from(axis + 1, part(x, axis, segment.first - x.origin[axis], segment.count, segment.step),
               to, value);
    });
  }

  Tensor x_;
  Padding padding_;
  float real_;
  bool reads_value_ = false;
};

// Before opset 11 the border's value was an attribute, which the quantizer would not see.
struct MakePadValueAnInput {
  static constexpr Id anchor = Pad::id;
  static constexpr const char* name = "make-value-an-input";

  static bool apply(const Node& pad, Editor& graph) {
    const float value = pad.attribute("value", 0.0F);
    if (value == 0 || pad.has_input(2) || pad.input(0).dtype() != DType::f32) return false;
    const IndexList pads = required_list(pad, "pads", 1);
    const std::vector inputs{pad.input(0), graph.constant({std::ssize(pads)}, pads),
                             graph.constant<float>({}, {value}), pad.optional_input(3)};
    return graph.replace(
        0, graph.add({"", "Pad", 18, inputs, {{"mode", pad.attribute("mode", "constant")}}}));
  }
};

// Folds a padding of zeros into the convolution after it, which pads at no cost.
struct FoldPadIntoConv {
  static constexpr Id anchor{"", "Conv"};
  static constexpr const char* name = "fold-pad-into-conv";

  static bool apply(const Node& conv, Editor& graph) {
    const Node pad = graph.producer(conv.input(0));
    if (!pad.is("Pad") || graph.is_shared(conv.input(0))) return false;
    const Padding padding(pad);
    const float value = padding.value ? padding.value.floats()[0] : pad.attribute("value", 0.0F);
    const std::string auto_pad = conv.attribute("auto_pad", "NOTSET");
    const int spatial = padding.input.size() - 2;
    if (padding.border != Border::constant || value != 0 || spatial < 1 ||
        auto_pad.starts_with("SAME")) {
      return false;
    }
    IndexList pads(2 * static_cast<size_t>(spatial));
    if (auto_pad != "VALID") pads = conv.attribute("pads", pads);
    if (std::ssize(pads) != 2 * int64_t{spatial}) return false;
    for (int axis = 0; axis < padding.input.size(); ++axis) {
      const int64_t before = padding.before[axis], after = padding.after[axis];
      if (before == 0 && after == 0) continue;
      if (axis < 2 || before < 0 || after < 0) return false;
      int64_t &first = pads[axis - 2], &last = pads[spatial + axis - 2];
      if ((first | last) >> 40 != 0) return false;
      first += before;
      last += after;
    }
    return graph.replace(
        0, graph.add({.domain = "",
                      .type = "Conv",
                      .opset = conv.opset(),
                      .inputs = {pad.input(0), conv.input(1), conv.optional_input(2)},
                      .attributes = {{"pads", pads}, {"auto_pad", std::string("NOTSET")}},
                      .inherits = conv}));
  }
};

class Trilu : public Mover<Trilu> {
 public:
  static constexpr Id id{"", "Trilu"};
  static constexpr const char* examples[] = {"f32[2,5,7]", "f32[6,5], i64[] in -3..3; upper=0"};

  explicit Trilu(const Node& node) : x_(node.input(0)), upper_(node.attribute("upper", true)) {
    require(x_.rank() >= 2, "the input must have at least 2 axes, but it is ", x_.shape());
    const Tensor k = node.optional_input(1);
    require(!k || (k.dtype() == DType::i64 && k.count() == 1), "k must be one int64");
  }

  void shape(Shapes& outputs) const { outputs.set(0, x_); }
  void quantization(Roles& roles) const { roles.activation(0).same_scale(); }
  void dataflow(Dataflow& flow) const {
    flow.pass(x_.shape()).reads(0, same_axes(x_.rank())).reads(1).writes(0, same_axes(x_.rank()));
  }

  void move(const Tile& tile) const {
    const Elements& y = untyped_output(tile, x_.dtype());
    copy(input_elements(tile), y);
    const int rows = y.rank - 2, columns = y.rank - 1;
    const int64_t k = tile.has_input(1)
                          ? std::clamp(tile.input<int64_t>(1)(), -x_.dim(rows), x_.dim(columns))
                          : 0;
    for (int64_t row = 0; row < y.extent[rows]; ++row) {
      const int64_t diagonal = y.origin[rows] + row + k - y.origin[columns];
      const int64_t edge = std::clamp<int64_t>(diagonal + (upper_ ? 0 : 1), 0, y.extent[columns]);
      fill_real(part(part(y, rows, row, 1), columns, upper_ ? 0 : edge,
                     upper_ ? edge : y.extent[columns] - edge),
                0);
    }
  }

 private:
  Tensor x_;
  bool upper_;
};

}  // namespace

LAMINA_REGISTER(Pad, MakePadValueAnInput, FoldPadIntoConv, Trilu)

}  // namespace lamina::shape
