// The operators that need their input as NCHW, and the products with weights.
#include <algorithm>

#include "core/import/tflite/translator.hpp"

namespace lamina::core::tflite {
namespace {

constexpr Layout nchw = Layout::nchw;

bool pads_same(const Translator& t) { return t.option("padding") == 0; }

Attribute strides(const Translator& t) {
  return ints_attribute("strides", {t.option("stride_h"), t.option("stride_w")});
}

Attributes window(const Translator& t) {
  return {strides(t), text_attribute("auto_pad", pads_same(t) ? "SAME_UPPER" : "VALID")};
}

TensorId bias(Translator& t, int input) { return t.has_input(input) ? t.input(input) : no_tensor; }

// Weights are [out, h, w, in / groups], or if depthwise [1, h, w, out].
void convolution(Translator& t, const char*) {
  const bool is_depthwise = t.node().type == "DEPTHWISE_CONV_2D";
  const int64_t channels = t.declared_extent(0, 3);
  Attributes attributes = window(t);
  attributes.push_back(ints_attribute(
      "dilations", {t.option("dilation_h_factor", 1), t.option("dilation_w_factor", 1)}));
  attributes.push_back(
      int_attribute("group", is_depthwise ? channels : channels / t.declared_extent(1, 3)));
  const TensorId weights = is_depthwise ? t.transposed(t.input(1), {3, 0, 1, 2}) : t.input(1, nchw);
  t.finish("Conv", {t.input(0, nchw), weights, bias(t, 2)}, std::move(attributes), nchw);
}

// It pads as the convolution would that goes from the output to the input.
void transposed_convolution(Translator& t, const char*) {
  const Dims output =
      t.declared(0).is_constant() ? Dims::of(t.constant_input(0)) : t.declared_output().shape;
  check(output.size() == 4, "the output must have 4 axes, but it is ", output);
  std::vector<int64_t> pads(4), extra(2);
  for (const int axis : {0, 1}) {
    const int64_t stride = t.option(axis == 0 ? "stride_h" : "stride_w"), size = output[axis + 1];
    const int64_t kernel = t.declared_extent(1, axis + 1);
    check(stride > 0, "a stride is ", stride);
    const int64_t steps = pads_same(t) ? ceil_div(size, stride) : (size - kernel) / stride + 1;
    const int64_t excess = (steps - 1) * stride + kernel - size;
    pads[axis] = std::max<int64_t>(excess, 0) / 2;
    pads[2 + axis] = std::max<int64_t>(excess, 0) - pads[axis];
    extra[axis] = std::max<int64_t>(-excess, 0);
  }
  t.finish("ConvTranspose", {t.input(2, nchw), t.transposed(t.input(1), {3, 0, 1, 2}), bias(t, 3)},
           {strides(t), ints_attribute("pads", pads), ints_attribute("output_padding", extra)},
           nchw);
}

void pool(Translator& t, const char* type) {
  Attributes attributes = window(t);
  attributes.push_back(
      ints_attribute("kernel_shape", {t.option("filter_height"), t.option("filter_width")}));
  t.finish(type, {t.input(0, nchw)}, std::move(attributes), nchw);
}

void resize(Translator& t, const char* mode) {
  const bool corners = t.option("align_corners") != 0,
             centres = t.option("half_pixel_centers") != 0;
  check(!corners || !centres, "align_corners and half_pixel_centers exclude each other");
  t.finish("Resize", {t.input(0, nchw), no_tensor, no_tensor, t.input(1)},
           {ints_attribute("axes", {2, 3}), text_attribute("mode", mode),
            text_attribute("coordinate_transformation_mode", corners   ? "align_corners"
                                                             : centres ? "half_pixel"
                                                                       : "asymmetric"),
            text_attribute("nearest_mode", corners || centres ? "round_prefer_ceil" : "floor")},
           nchw);
}

void blocks(Translator& t, const char* type) {
  t.finish(type, {t.input(0, nchw)}, {int_attribute("blocksize", t.option("block_size"))}, nchw);
}

void local_response(Translator& t, const char*) {
  const int64_t size = 2 * t.option("radius") + 1;
  t.finish("LRN", {t.input(0, nchw)},
           {int_attribute("size", size), float_attribute("bias", t.real_option("bias")),
            float_attribute("alpha", t.real_option("alpha") * static_cast<float>(size)),
            float_attribute("beta", t.real_option("beta"))},
           nchw);
}

void fully_connected(Translator& t, const char*) {
  check(t.option("weights_format") == 0,
        "its weights are shuffled: convert the model without that");
  const int64_t units = t.declared_extent(1, 0), depth = t.declared_extent(1, 1);
  const Dims& shape = t.declared(0).shape;
  const bool is_matrix = shape.size() == 2 && shape[1] == depth;
  const TensorId rows =
      is_matrix ? t.input(0) : t.view("Reshape", {t.input(0), t.ints({-1, depth})});
  const Inputs operands{rows, t.input(1), bias(t, 2)};
  const Attributes attributes{int_attribute("transB", 1)};
  if (is_matrix || t.option("keep_num_dims") == 0) return t.finish("Gemm", operands, attributes);
  const TensorId leading = t.step("Shape", {t.input(0)}, {int_attribute("end", -1)});
  t.finish("Reshape", {t.rounded("Gemm", operands, attributes),
                       t.step("Concat", {leading, t.ints({units})}, {int_attribute("axis", 0)})});
}

void batch_product(Translator& t, const char*) {
  const auto operand = [&](int input, const char* flag) {
    if (t.option(flag) == 0) return t.input(input);
    Dims order = Dims::iota(t.declared(input).shape.size());
    check(order.size() >= 2, "input ", input, " must have at least 2 axes");
    std::swap(order[order.size() - 2], order.back());
    return t.transposed(t.input(input), {order.begin(), order.end()});
  };
  t.finish("MatMul", {operand(0, "adj_x"), operand(1, "adj_y")});
}

constexpr Rule rules[] = {
    {"CONV_2D", convolution},
    {"DEPTHWISE_CONV_2D", convolution},
    {"TRANSPOSE_CONV", transposed_convolution},
    {"AVERAGE_POOL_2D", pool, "AveragePool"},
    {"MAX_POOL_2D", pool, "MaxPool"},
    {"RESIZE_BILINEAR", resize, "linear"},
    {"RESIZE_NEAREST_NEIGHBOR", resize, "nearest"},
    {"DEPTH_TO_SPACE", blocks, "DepthToSpace"},
    {"SPACE_TO_DEPTH", blocks, "SpaceToDepth"},
    {"LOCAL_RESPONSE_NORMALIZATION", local_response},
    {"FULLY_CONNECTED", fully_connected},
    {"BATCH_MATMUL", batch_product},
};

}  // namespace

std::span<const Rule> image_rules() { return rules; }

}  // namespace lamina::core::tflite
