// The operators that rearrange elements. Those that keep the axes work in their input's layout.
#include <algorithm>

#include "core/importer/tflite/translator.hpp"

namespace lamina::core::tflite {
namespace {

using Ints = std::vector<int64_t>;

int64_t constant_axis(const Translator& t, int input) {
  const Ints axis = t.constant_input(input);
  check(axis.size() == 1, "the axis must be one value");
  return axis[0];
}

Ints list_option(const Translator& t, std::string_view name) {
  const Ints* values = find_values<Ints>(t.node(), name);
  return values == nullptr ? Ints{} : *values;
}

void as_is(Translator& t, const char* type) { t.finish(type, t.node().inputs); }
void swapped(Translator& t, const char* type) { t.finish(type, {t.input(1), t.input(0)}); }

// Old files have the shape as an option, in which [0] means a scalar.
void reshape(Translator& t, const char*) {
  const bool is_input = t.has_input(1) && t.declared(1).shape.size() == 1;
  Ints shape = list_option(t, "new_shape");
  if (shape == Ints{0}) shape.clear();
  t.finish("Reshape", {t.input(0), is_input ? t.input(1) : t.ints(shape)},
           {int_attribute("allowzero", 1)});
}

void squeeze(Translator& t, const char*) {
  t.finish("Squeeze", {t.input(0), t.ints(list_option(t, "squeeze_dims"))});
}

void transpose(Translator& t, const char*) {
  t.finish("Transpose", {t.input(0)}, {ints_attribute("perm", t.constant_input(1))});
}

void shape(Translator& t, const char*) { t.finish_indices(t.unpinned("Shape", {t.input(0)})); }

void zeros_like(Translator& t, const char*) {
  const TensorId zero = t.constant(Array::zeros(t.declared_output().dtype, {}));
  t.finish("Expand", {zero, t.unpinned("Shape", {t.input(0)})});
}

void broadcast_shapes(Translator& t, const char*) {
  const TensorId spread =
      t.unpinned("Expand", {t.unpinned("Expand", {t.scalar(0), t.input(0)}), t.input(1)});
  t.finish_indices(t.unpinned("Shape", {spread}));
}

// In TFLite a negative index selects no class, whereas ONNX counts it from the end.
void one_hot(Translator& t, const char*) {
  const TensorId indices = t.input(0), depth = t.input(1), one = t.ints({1});
  const TensorId is_negative = t.unpinned("Less", {indices, t.unpinned("Sub", {depth, depth})});
  const TensorId values = t.unpinned(
      "Concat",
      {t.unpinned("Reshape", {t.input(3), one}), t.unpinned("Reshape", {t.input(2), one})},
      {int_attribute("axis", 0)});
  t.finish("OneHot", {t.unpinned("Where", {is_negative, depth, indices}), depth, values},
           {int_attribute("axis", t.option("axis"))});
}

void concatenate(Translator& t, const char*) {
  const Layout layout = t.shared_layout();
  Inputs parts;
  for (int i = 0; i < t.input_count(); ++i) parts.push_back(t.input(i, layout));
  t.finish("Concat", parts, {int_attribute("axis", t.axis(t.option("axis"), layout))}, layout);
}

void pack(Translator& t, const char*) {
  const TensorId axis = t.ints({t.option("axis")});
  Inputs parts;
  for (int i = 0; i < t.input_count(); ++i)
    parts.push_back(t.view("Unsqueeze", {t.input(i), axis}));
  t.finish("Concat", parts, {int_attribute("axis", t.option("axis"))});
}

void unpack(Translator& t, const char*) {
  for (int i = 0; i < std::ssize(t.node().outputs); ++i) {
    t.finish("Gather", {t.input(0), t.constant(Array::of<int64_t>({}, {i}))},
             {int_attribute("axis", t.option("axis"))}, Layout::source, i);
  }
}

void split_evenly(Translator& t, const char*) {
  const Layout layout = t.layout_of(1);
  t.finish("Split", {t.input(1, layout)},
           {int_attribute("axis", t.axis(constant_axis(t, 0), layout)),
            int_attribute("num_outputs", std::ssize(t.node().outputs))},
           layout, Translator::all_outputs);
}

// One size may be -1, so those after it count from the end.
void split_by_sizes(Translator& t, const char*) {
  const Layout layout = t.layout_of(0);
  const Ints sizes = t.constant_input(1);
  check(sizes.size() == t.node().outputs.size(), "it has {} sizes for {} outputs", sizes.size(),
        t.node().outputs.size());
  const TensorId axis = t.ints({t.axis(constant_axis(t, 2), layout)});
  int64_t rest = 0, begin = 0;
  for (const int64_t size : sizes) rest += std::max<int64_t>(size, 0);
  bool is_from_end = false;
  for (int i = 0; i < std::ssize(sizes); ++i) {
    is_from_end = is_from_end || sizes[i] < 0;
    rest -= std::max<int64_t>(sizes[i], 0);
    const int64_t end = !is_from_end ? begin + sizes[i] : rest > 0 ? -rest : INT64_MAX;
    t.finish("Slice", {t.input(0, layout), t.ints({begin}), t.ints({end}), axis}, {}, layout, i);
    begin = end;
  }
}

void slice(Translator& t, const char*) {
  const Layout layout = t.layout_of(0);
  const auto wide = [&](int input) {
    return t.unpinned("Cast", {t.input(input)}, {int_attribute("to", LAMINA_I64)});
  };
  const TensorId begin = wide(1), size = wide(2);
  const TensorId end = t.unpinned("Where", {t.unpinned("Less", {size, t.ints({0})}),
                                            t.ints({INT64_MAX}), t.unpinned("Add", {begin, size})});
  t.finish("Slice", {t.input(0, layout), begin, end, t.all_axes(layout)}, {}, layout);
}

// A Slice, then a Squeeze for the axes that shrink and an Unsqueeze for the new ones.
void strided_slice(Translator& t, const char*) {
  const Ints begin = t.constant_input(1), end = t.constant_input(2), stride = t.constant_input(3);
  const auto count = std::ssize(begin);
  check(end.size() == begin.size() && stride.size() == begin.size() && count < 32,
        "begin, end and strides must have one value for each axis");
  const auto has = [&](const char* mask, int64_t i) { return (t.option(mask) >> i & 1) != 0; };
  int64_t skipped = t.declared(0).shape.size();  // The number of axes that an ellipsis stands for.
  for (int64_t i = 0; i < count; ++i)
    skipped -= !has("new_axis_mask", i) && !has("ellipsis_mask", i);

  Ints starts, ends, axes, steps, shrunk, added;
  for (int64_t i = 0, axis = 0; i < count; ++i) {
    if (has("ellipsis_mask", i)) {
      axis += skipped;
    } else if (has("new_axis_mask", i)) {
      added.push_back(axis - std::ssize(shrunk) + std::ssize(added));
    } else {
      const bool shrinks = has("shrink_axis_mask", i), rises = shrinks || stride[i] > 0;
      const int64_t start = !has("begin_mask", i) ? begin[i] : rises ? 0 : -1;
      const int64_t stop = shrinks ? start + 1 : end[i] + (t.option("offset") != 0 ? start : 0);
      const bool is_open = shrinks ? stop == 0 : has("end_mask", i);
      starts.push_back(start);
      ends.push_back(!is_open ? stop : rises ? INT64_MAX : INT64_MIN);
      steps.push_back(shrinks ? 1 : stride[i]);
      if (shrinks) shrunk.push_back(axis);
      axes.push_back(axis++);
    }
  }
  const bool keeps_axes = shrunk.empty() && added.empty();
  const Layout layout = keeps_axes ? t.layout_of(0) : Layout::source;
  for (int64_t& axis : axes) axis = t.axis(axis, layout);
  const Inputs inputs{t.input(0, layout), t.ints(starts), t.ints(ends), t.ints(axes),
                      t.ints(steps)};
  if (keeps_axes) return t.finish("Slice", inputs, {}, layout);
  TensorId y = t.view("Slice", inputs);
  if (!shrunk.empty()) y = t.view("Squeeze", {y, t.ints(shrunk)});
  t.finish("Unsqueeze", {y, t.ints(added)});
}

void reverse(Translator& t, const char*) {
  const size_t count = t.constant_input(1).size();
  const TensorId back = t.ints(Ints(count, -1));
  t.finish("Slice", {t.input(0), back, t.ints(Ints(count, INT64_MIN)), t.input(1), back});
}

// TFLite has a pair of pads for each axis. ONNX has all the beginnings and then all the ends.
TensorId pads_of(Translator& t, int input) {
  return t.unpinned("Reshape", {t.unpinned("Transpose", {t.input(input)}), t.ints({-1})});
}

// A Pad can be folded into the convolution after it only if it is in NCHW and its output has no QDQ
// encoding of its own.
void pad(Translator& t, const char* mode) {
  if (t.option("mode") != 0) return t.finish("lamina::PadSymmetrically", {t.input(0), t.input(1)});
  const Layout layout = t.declared(0).shape.size() == 4 ? Layout::nchw : Layout::source;
  t.finish("Pad",
           {t.input(0, layout), pads_of(t, 1), optional_input(t.node(), 2), t.all_axes(layout)},
           {text_attribute("mode", mode)}, layout);
  t.imply_encoding();
}

void gather(Translator& t, const char*) {
  int64_t batch = t.option("batch_dims"), axis = t.option("axis");
  if (batch < 0) batch += t.declared(1).shape.size();
  if (batch != 0 && axis < 0) axis += t.declared(0).shape.size();
  if (batch == 0) return t.finish("Gather", t.node().inputs, {int_attribute("axis", axis)});
  check(batch == axis, "batch_dims must be 0 or the axis, {}, not {}", axis, batch);
  t.finish("GatherND", {t.input(0), t.unpinned("Unsqueeze", {t.input(1), t.ints({-1})})},
           {int_attribute("batch_dims", batch)});
}

// Updates that fall on one element add up.
void scatter(Translator& t, const char*) {
  const TensorId zero = t.constant(Array::zeros(t.declared_output().dtype, {}));
  t.finish("ScatterND", {t.unpinned("Expand", {zero, t.input(2)}), t.input(0), t.input(1)},
           {text_attribute("reduction", "add")});
}

void true_places(Translator& t, const char*) {
  t.finish("Transpose", {t.unpinned("NonZero", {t.input(0)})});
}

void suppression(Translator& t, const char*) {
  if (t.has_input(5)) {
    const Tensor& sigma = t.declared(5);
    check(sigma.is_constant() && sigma.values().to_vector<float>() == std::vector{0.0F},
          "soft suppression is not supported: its sigma must be 0");
  }
  t.finish("lamina::PaddedSuppression", t.node().inputs, {}, Layout::source,
           Translator::all_outputs);
}

constexpr Rule shape_table[] = {
    {"DENSIFY", as_is, "Identity"},
    {"RESHAPE", reshape},
    {"SQUEEZE", squeeze},
    {"EXPAND_DIMS", as_is, "Unsqueeze"},
    {"TRANSPOSE", transpose},
    {"SHAPE", shape},
    {"RANGE", as_is, "Range"},
    {"TILE", as_is, "Tile"},
    {"BROADCAST_TO", as_is, "Expand"},
    {"FILL", swapped, "Expand"},
    {"ZEROS_LIKE", zeros_like},
    {"BROADCAST_ARGS", broadcast_shapes},
    {"ONE_HOT", one_hot},
    {"CONCATENATION", concatenate},
    {"PACK", pack},
    {"UNPACK", unpack},
    {"SPLIT", split_evenly},
    {"SPLIT_V", split_by_sizes},
    {"SLICE", slice},
    {"STRIDED_SLICE", strided_slice},
    {"REVERSE_V2", reverse},
    {"PAD", pad, "constant"},
    {"PADV2", pad, "constant"},
    {"MIRROR_PAD", pad, "reflect"},
    {"GATHER", gather},
    {"GATHER_ND", as_is, "GatherND"},
    {"SCATTER_ND", scatter},
    {"WHERE", true_places},
    {"NON_MAX_SUPPRESSION_V4", suppression},
    {"NON_MAX_SUPPRESSION_V5", suppression},
    {"EMBEDDING_LOOKUP", swapped, "Gather"},
    {"SPACE_TO_BATCH_ND", as_is, "lamina::SpaceToBatch"},
    {"BATCH_TO_SPACE_ND", as_is, "lamina::BatchToSpace"},
};

}  // namespace

std::span<const Rule> shape_rules() { return shape_table; }

}  // namespace lamina::core::tflite
