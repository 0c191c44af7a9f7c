// Lowers Caffe's activations, pools and other layers that compute without weights.
#include <cmath>
#include <limits>

#include "caffe/lowering.hpp"

namespace lamina::caffe {
namespace {

template <TypeName type>
Tensor same_as(Layer& layer) {
  return layer.add(type.text, {layer.input(0)});
}

Tensor times(Layer& layer, const Tensor& x, float factor) {
  return factor == 1 ? x : layer.apply("Mul", x, factor);
}

// shift + scale * x, with which Power, Exp and Log begin.
Tensor scaled_and_shifted(Layer& layer) {
  const Tensor x = times(layer, layer.input(0), layer.attribute("scale", 1.0F));
  const float shift = layer.attribute("shift", 0.0F);
  return shift == 0 ? x : layer.apply("Add", x, shift);
}

float log_of_base(const Layer& layer) {
  const float base = layer.attribute("base", -1.0F);
  require(base == -1 || base > 0, "base is ", base, ", but must be positive, or -1 for e");
  return base == -1 ? 1 : std::log(base);
}

Tensor power(Layer& layer) {
  const float exponent = layer.attribute("power", 1.0F);
  const Tensor x = scaled_and_shifted(layer);
  return exponent == 1 ? x : layer.apply("Pow", x, exponent);
}

Tensor exponential(Layer& layer) {
  return layer.add("Exp", {times(layer, scaled_and_shifted(layer), log_of_base(layer))});
}

Tensor logarithm(Layer& layer) {
  return times(layer, layer.add("Log", {scaled_and_shifted(layer)}), 1 / log_of_base(layer));
}

Tensor relu(Layer& layer) {
  const float slope = layer.attribute("negative_slope", 0.0F);
  if (slope == 0) return layer.add("Relu", {layer.input(0)});
  return layer.add("LeakyRelu", {layer.input(0)}, {{"alpha", slope}});
}

Tensor clamp(Layer& layer, const Tensor& x, float low, float high) {
  return layer.add("Clip", {x, layer.filled({}, low), layer.filled({}, high)});
}

Tensor relu6(Layer& layer) {
  if (layer.attribute("negative_slope", 0.0F) == 0) return clamp(layer, layer.input(0), 0, 6);
  return clamp(layer, relu(layer), std::numeric_limits<float>::lowest(), 6);
}

Tensor clip(Layer& layer) {
  return clamp(layer, layer.input(0), layer.attribute<float>("min"), layer.attribute<float>("max"));
}

Tensor elu(Layer& layer) {
  return layer.add("Elu", {layer.input(0)}, {{"alpha", layer.attribute("alpha", 1.0F)}});
}

Tensor swish(Layer& layer) {
  const Tensor x = layer.input(0);
  const Tensor gate = layer.add("Sigmoid", {times(layer, x, layer.attribute("beta", 1.0F))});
  return layer.add("Mul", {x, gate});
}

Tensor as_float(Layer& layer, const Tensor& x) { return layer.add("Cast", {x}, {{"to", 1}}); }

Tensor threshold(Layer& layer) {
  return as_float(layer,
                  layer.apply("Greater", layer.input(0), layer.attribute("threshold", 0.0F)));
}

// Faster R-CNN's fork can scale at test time instead of in training.
Tensor dropout(Layer& layer) {
  if (layer.attribute("scale_train", true)) return layer.input(0);
  return times(layer, layer.input(0), 1 - layer.attribute("dropout_ratio", 0.5F));
}

Tensor softmax(Layer& layer) {
  return layer.add("Softmax", {layer.input(0)}, {{"axis", layer.axis()}});
}

Tensor eltwise(Layer& layer) {
  constexpr const char* operators[] = {"Mul", "Add", "Max"};
  const int operation = choice(layer, "operation", {"PROD", "SUM", "MAX"}, 1);
  const auto factors = layer.attribute("coeff", std::vector<float>());
  require(factors.empty() || std::ssize(factors) == layer.input_count(), "coeff has ",
          factors.size(), " values for ", layer.input_count(), " bottoms");
  const auto factor = [&](int i) { return factors.empty() || operation != 1 ? 1 : factors[i]; };
  Tensor result = times(layer, layer.input(0), factor(0));
  for (int i = 1; i < layer.input_count(); ++i) {
    result = factor(i) == -1 ? layer.add("Sub", {result, layer.input(i)})
                             : layer.add(operators[operation],
                                         {result, times(layer, layer.input(i), factor(i))});
  }
  return result;
}

// An average counts the padding, but not the positions beyond it that rounding the size up adds.
Tensor pool(Layer& layer, const Tensor& x, bool is_max, const Dims& kernel, const Dims& stride,
            const Dims& pad, bool rounds_up) {
  std::vector<int64_t> pads(pad.begin(), pad.end());
  pads.insert(pads.end(), pad.begin(), pad.end());
  std::vector<Attribute> attributes{
      {"kernel_shape", kernel}, {"strides", stride}, {"pads", pads}, {"ceil_mode", rounds_up}};
  if (!is_max) attributes.emplace_back("count_include_pad", 1);
  return layer.add(is_max ? "MaxPool" : "AveragePool", {x}, attributes);
}

constexpr TypeName pooling_fields =
    "pool global_pooling kernel_size kernel_h kernel_w stride stride_h stride_w pad pad_h pad_w "
    "round_mode ceil_mode torch_pooling";

Tensor pooling(Layer& layer) {
  const Tensor x = layer.input(0);
  const bool is_max = choice(layer, "pool", {"MAX", "AVE"}) == 0;
  if (layer.attribute("global_pooling", false)) {
    return layer.add(is_max ? "GlobalMaxPool" : "GlobalAveragePool", {x});
  }
  // NVCaffe and caffe-jacinto declare torch_pooling too, but never read it.
  const bool rounds_up =
      choice(layer, "round_mode", {"CEIL", "FLOOR"}) == 0 && layer.attribute("ceil_mode", true);
  const Dims kernel = layer.per_axis("kernel_size", "kernel", {});
  const Dims stride = layer.per_axis("stride", "stride", 1),
             pad = layer.per_axis("pad", "pad", 0, 0);
  const int rank = kernel.size();
  if (!rounds_up || pad != Dims::filled(rank, 0)) {
    return pool(layer, x, is_max, kernel, stride, pad, rounds_up);
  }

  // Without padding Caffe keeps a last window that begins beyond the input, which ONNX drops.
  std::vector<int64_t> pads(2 * static_cast<size_t>(rank));
  bool has_empty_window = false;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t extent = x.dim(axis + 2);
    const int64_t last =
        ceil_div(std::max<int64_t>(extent - kernel[axis], 0), stride[axis]) * stride[axis];
    pads[rank + axis] = last + kernel[axis] - extent;
    has_empty_window = has_empty_window || last >= extent;
  }
  if (!has_empty_window) return pool(layer, x, is_max, kernel, stride, pad, true);
  require(is_max, "its last window lies beyond the bottom ", x.shape(),
          ", where Caffe's average is 0 / 0: give it round_mode: FLOOR");
  return layer.add("MaxPool", {x}, {{"kernel_shape", kernel}, {"strides", stride}, {"pads", pads}});
}

Tensor lrn(Layer& layer) {
  const Tensor x = layer.input(0);
  const int64_t size = layer.size("local_size", 5);
  require(size % 2 == 1, "local_size is ", size, ", but must be odd");
  const float alpha = layer.attribute("alpha", 1.0F), beta = layer.attribute("beta", 0.75F);
  if (choice(layer, "norm_region", {"ACROSS_CHANNELS", "WITHIN_CHANNEL"}) == 0) {
    return layer.add(
        "LRN", {x},
        {{"size", size}, {"alpha", alpha}, {"beta", beta}, {"bias", layer.attribute("k", 1.0F)}});
  }
  const Tensor mean = pool(layer, layer.add("Mul", {x, x}), false, {size, size}, {1, 1},
                           {size / 2, size / 2}, false);
  const Tensor base = layer.apply("Add", times(layer, mean, alpha), 1);
  return layer.add("Mul", {x, layer.apply("Pow", base, -beta)});
}

Tensor mvn(Layer& layer) {
  const Tensor x = layer.input(0);
  const int first = x.axis(layer.attribute("across_channels", false) ? 1 : 2);
  const Tensor axes = layer.ints(Dims::iota(x.rank()).slice(first));
  const Tensor centred = layer.add("Sub", {x, layer.add("ReduceMean", {x, axes})});
  if (!layer.attribute("normalize_variance", true)) return centred;
  const Tensor variance = layer.add("ReduceMean", {layer.apply("Pow", centred, 2), axes});
  const Tensor deviation = layer.add("Sqrt", {variance});
  return layer.add("Div", {centred, layer.apply("Add", deviation, layer.attribute("eps", 1e-9F))});
}

Tensor reduction(Layer& layer) {
  constexpr const char* operators[] = {"", "ReduceSum", "ReduceL1", "ReduceSumSquare",
                                       "ReduceMean"};
  const int operation = choice(layer, "operation", {"", "SUM", "ASUM", "SUMSQ", "MEAN"}, 1);
  const Tensor x = layer.input(0);
  const Tensor axes = layer.ints(Dims::iota(x.rank()).slice(layer.axis(0)));
  return times(layer, layer.add(operators[operation], {x, axes}, {{"keepdims", 0}}),
               layer.attribute("coeff", 1.0F));
}

// Indices are floats, as all of Caffe's blobs are.
Tensor arg_max(Layer& layer) {
  const Tensor bottom = layer.input(0);
  const int64_t count = layer.size("top_k", 1);
  const bool has_axis = layer.has_attribute("axis");
  const bool wants_values = layer.attribute("out_max_val", false);
  const int axis = has_axis ? layer.axis() : 2;
  const Tensor x =
      has_axis ? bottom
               : layer.reshape(bottom, {bottom.dim(0), 1, bottom.shape().slice(1).product()});
  Tensor y;
  if (count == 1 && !wants_values) {
    y = as_float(layer, layer.add("ArgMax", {x}, {{"axis", axis}, {"select_last_index", 1}}));
  } else {
    const std::vector<Tensor> top = layer.graph().add_with_outputs(
        {"", "TopK", 11, {x, layer.ints({count})}, {{"axis", axis}}, 2});
    if (has_axis && wants_values) return top[0];
    y = as_float(layer, top[1]);
    if (wants_values) y = layer.add("Concat", {y, top[0]}, {{"axis", 1}});
  }
  Dims shape = y.shape();
  while (shape.size() < bottom.rank()) shape.push_back(1);
  return layer.reshape(y, shape);
}

// SENet's a * x + y, where a has one value for each image and channel.
Tensor axpy(Layer& layer) {
  layer.expect_inputs(3);
  const Tensor a = layer.input(0), x = layer.input(1), y = layer.input(2);
  require(x.rank() >= 2 && a.rank() >= 2 && x.shape() == y.shape() &&
              a.shape().slice(0, 2) == x.shape().slice(0, 2) && a.shape().slice(2).product() == 1,
          "its bottoms must be a value for each channel and two images of one shape, but they are ",
          a.shape(), ", ", x.shape(), " and ", y.shape());
  Dims per_channel = x.shape().slice(0, 2);
  while (per_channel.size() < x.rank()) per_channel.push_back(1);
  return layer.add("Add", {layer.add("Mul", {x, layer.reshape(a, per_channel)}), y});
}

}  // namespace

LAMINA_REGISTER(Lower<"Axpy", axpy>, Lower<"AbsVal", same_as<"Abs">>,
                Lower<"BNLL", same_as<"Softplus">>, Lower<"Mish", same_as<"Mish">>,
                Lower<"Sigmoid", same_as<"Sigmoid">>, Lower<"TanH", same_as<"Tanh">>,
                Lower<"Power", power, "power scale shift">,
                Lower<"Exp", exponential, "base scale shift">,
                Lower<"Log", logarithm, "base scale shift">, Lower<"ReLU", relu, "negative_slope">,
                Lower<"ReLU6", relu6, "negative_slope">, Lower<"Clip", clip, "min max">,
                Lower<"ELU", elu, "alpha">, Lower<"Swish", swish, "beta">,
                Lower<"Threshold", threshold, "threshold">,
                Lower<"Dropout", dropout, "dropout_ratio scale_train">,
                Lower<"Softmax", softmax, "axis">, Lower<"Eltwise", eltwise, "operation coeff">,
                Lower<"Pooling", pooling, pooling_fields>,
                Lower<"LRN", lrn, "local_size alpha beta norm_region k">,
                Lower<"MVN", mvn, "normalize_variance across_channels eps">,
                Lower<"Reduction", reduction, "operation axis coeff">,
                Lower<"ArgMax", arg_max, "top_k out_max_val axis">)

}  // namespace lamina::caffe
