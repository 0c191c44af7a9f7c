// The operators that need their input as NCHW, and the products with weights.
#include <algorithm>

#include "core/import/tflite/translator.hpp"

namespace lamina::core::tflite {
namespace {

constexpr Layout nchw = Layout::nchw;

bool pads_same(const Translator& t) { return t.option("padding") == 0; }

Attribute padding(const Translator& t) {
  return text_attribute("auto_pad", pads_same(t) ? "SAME_UPPER" : "VALID");
}

Attributes window(const Translator& t) {
  return {ints_attribute("strides", {t.option("stride_h"), t.option("stride_w")}), padding(t)};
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

// A transposed convolution pads as the one would that goes from its output to its input.
Attributes transposed_window(const Translator& t, const std::vector<int64_t>& steps,
                             const std::vector<int64_t>& dilations, int first_kernel_axis) {
  const int rank = static_cast<int>(steps.size());
  const Dims output =
      t.declared(0).is_constant() ? Dims::of(t.constant_input(0)) : t.declared_output().shape;
  check(output.size() == rank + 2, "the output must have ", rank + 2, " axes, but it is ", output);
  std::vector<int64_t> pads(2 * steps.size()), extra(rank);
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t stride = steps[axis], size = output[axis + 1];
    const int64_t kernel =
        (t.declared_extent(1, first_kernel_axis + axis) - 1) * dilations[axis] + 1;
    check(stride > 0 && dilations[axis] > 0, "a stride or a dilation is not positive");
    const int64_t count = pads_same(t) ? ceil_div(size, stride) : (size - kernel) / stride + 1;
    const int64_t excess = (count - 1) * stride + kernel - size;
    pads[axis] = std::max<int64_t>(excess, 0) / 2;
    pads[rank + axis] = std::max<int64_t>(excess, 0) - pads[axis];
    extra[axis] = std::max<int64_t>(-excess, 0);
  }
  return {ints_attribute("strides", steps), ints_attribute("dilations", dilations),
          ints_attribute("pads", pads), ints_attribute("output_padding", extra)};
}

void transposed_convolution(Translator& t, const char*) {
  t.finish("ConvTranspose", {t.input(2, nchw), t.transposed(t.input(1), {3, 0, 1, 2}), bias(t, 3)},
           transposed_window(t, {t.option("stride_h"), t.option("stride_w")}, {1, 1}, 1), nchw);
}

// Weights are [d, h, w, in, out], or if transposed [d, h, w, out, in].
void convolution_3d(Translator& t, const char* type) {
  const std::vector steps{t.option("stride_d"), t.option("stride_h"), t.option("stride_w")};
  const std::vector dilations{t.option("dilation_d_factor", 1), t.option("dilation_h_factor", 1),
                              t.option("dilation_w_factor", 1)};
  const bool is_transposed = t.node().type == "CONV_3D_TRANSPOSE";
  const Attributes attributes =
      is_transposed ? transposed_window(t, steps, dilations, 0)
                    : Attributes{ints_attribute("strides", steps),
                                 ints_attribute("dilations", dilations), padding(t)};
  const Inputs inputs{t.transposed(t.input(is_transposed ? 2 : 0), {0, 4, 1, 2, 3}),
                      t.transposed(t.input(1), {4, 3, 0, 1, 2}), bias(t, is_transposed ? 3 : 2)};
  t.finish("Transpose", {t.rounded(type, inputs, attributes)},
           {ints_attribute("perm", {0, 2, 3, 4, 1})});
}

void pool(Translator& t, const char* type) {
  Attributes attributes = window(t);
  attributes.push_back(
      ints_attribute("kernel_shape", {t.option("filter_height"), t.option("filter_width")}));
  // LiteRT divides the stored integers, and rounds a half away from the stored 0.
  if (const std::optional<Pin>& pin = t.declared(0).pin) {
    const Quantization& q = pin->quantization;
    attributes.push_back(
        float_attribute("lamina.ties_away_from", -static_cast<float>(q.zero_point()) * q.scale()));
  }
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

constexpr Rule image_table[] = {
    {"CONV_2D", convolution},
    {"DEPTHWISE_CONV_2D", convolution},
    {"TRANSPOSE_CONV", transposed_convolution},
    {"CONV_3D", convolution_3d, "Conv"},
    {"CONV_3D_TRANSPOSE", convolution_3d, "ConvTranspose"},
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

std::span<const Rule> image_rules() { return image_table; }

}  // namespace lamina::core::tflite
