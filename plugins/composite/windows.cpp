// Lowers the rarer operators that work on sliding windows, and the products of raw integers.
#include "composite/lowering.hpp"
#include "lamina/index_lists.hpp"
#include "lamina/sliding_window.hpp"

namespace lamina::composite {
namespace {

constexpr int64_t most_listed_taps = int64_t{1} << 27;

Dims with_leading(Dims head, const Dims& tail) {
  for (const int64_t extent : tail) head.push_back(extent);
  return head;
}

// For each tap of the kernel and each window, the pixel of the flattened image that it falls on.
// Taps in the padding get the index after the last pixel.
Tensor tap_indices(NodeWriter& node, const SlidingWindow& window, const Dims& image) {
  require_addressable(image);
  const Dims shape{window.size.product(), window.output.product()};
  require(shape.product() >= 0 && shape.product() <= most_listed_taps,
          "its windows have more than 2^27 taps");
  std::vector<int64_t> indices;
  for_each_index(window.size, [&](const Dims& tap) {
    for_each_index(window.output, [&](const Dims& at) {
      int64_t index = 0;
      for (int axis = 0; axis < window.rank() && index >= 0; ++axis) {
        const int64_t place = at[axis] * window.stride[axis] + tap[axis] * window.dilation[axis] -
                              window.pad_before[axis];
        index = place >= 0 && place < image[axis] ? index * image[axis] + place : -1;
      }
      indices.push_back(index < 0 ? image.product() : index);
    });
  });
  return node.graph().constant({shape.product()}, indices);
}

Tensor zeros(NodeWriter& node, const Dims& shape, DType dtype) {
  return node.add("Expand", {node.scalar(0, dtype), node.ints(shape)});
}

// Adds each column back onto the pixels that it was taken from.
struct Col2Im : Lowering<Col2Im> {
  static constexpr Id anchor{"", "Col2Im"};
  static constexpr const char* examples[] = {
      "input f32[1,2,2] = {1,2,30,40}, i64[2] = {1,3}, i64[2] = {1,2} -> f32[1,1,1,3] = {1,32,40}"};

  static Tensor lower(NodeWriter& node) {
    const Tensor x = node.input(0);
    const Dims image = Dims::of(constant_indices(node.input(1)));
    require_addressable(image);
    const SlidingWindow window(node, image, Dims::of(constant_indices(node.input(2))));
    const Tensor pixels = tap_indices(node, window, image);
    const int64_t taps = window.size.product();
    require(x.rank() == 3 && x.dim(1) % taps == 0 && x.dim(2) == window.output.product(),
            "the input ", x.shape(), " does not hold ", window.output, " blocks of ", window.size);
    const int64_t channels = x.dim(1) / taps, planes = x.dim(0) * channels;
    const Tensor sums =
        node.add("ScatterND",
                 {zeros(node, {image.product() + 1, planes}, x.dtype()),
                  node.reshape(pixels, {pixels.count(), 1}),
                  node.transpose(node.reshape(x, {planes, pixels.count()}), {1, 0})},
                 {{"reduction", std::string("add")}});
    return node.reshape(node.transpose(node.slice(sums, 0, 0, image.product()), {1, 0}),
                        with_leading({x.dim(0), channels}, image));
  }
};

struct MaxUnpool : Lowering<MaxUnpool> {
  static constexpr Id anchor{"", "MaxUnpool"};
  static constexpr const char* examples[] = {
      "input f32[1,1,2] = {5,6}, input i64[1,1,2] = {1,2}; kernel_shape=[2] strides=[2] "
      "-> f32[1,1,4] = {0,5,6,0}"};

  // The smallest shape that pools to the input's.
  static Dims unpooled_shape(const Node& node) {
    Dims shape = node.input(0).shape();
    const auto kernel = node.attribute<Dims>("kernel_shape");
    const int rank = kernel.size();
    const Dims strides = node.attribute("strides", Dims::filled(rank, 1));
    const auto pads = node.attribute("pads", IndexList(2 * static_cast<size_t>(rank)));
    require(
        shape.size() == rank + 2 && strides.size() == rank && std::ssize(pads) == 2 * int64_t{rank},
        "kernel_shape, strides and pads do not fit the input ", shape);
    for (int axis = 0; axis < rank; ++axis) {
      for (const int64_t value :
           {shape[axis + 2], kernel[axis], strides[axis], pads[axis], pads[rank + axis]}) {
        require(value >= 0 && value <= 1 << 30, "an extent, a stride or a pad is ", value);
      }
      shape[axis + 2] =
          (shape[axis + 2] - 1) * strides[axis] + kernel[axis] - pads[axis] - pads[rank + axis];
    }
    return shape;
  }

  // The indices count the elements of the whole output, as those of a MaxPool count its input.
  static Tensor lower(NodeWriter& node) {
    const Tensor x = node.input(0), indices = node.input(1);
    const Dims shape =
        node.has_input(2) ? Dims::of(constant_indices(node.input(2))) : unpooled_shape(node);
    require(shape.size() == x.rank() && indices.shape() == x.shape(), "the indices ",
            indices.shape(), " and the output's shape ", shape, " do not fit the input ",
            x.shape());
    require_addressable(shape);
    const Tensor y = node.add("ScatterElements",
                              {zeros(node, {shape.product()}, x.dtype()),
                               node.reshape(indices, {x.count()}), node.reshape(x, {x.count()})});
    return node.reshape(y, shape);
  }
};

// A sum over each window is its average times its size.
struct LpPool : Lowering<LpPool> {
  static constexpr Id anchor{"", "LpPool"};
  static constexpr const char* examples[] = {
      "input f32[1,1,3] = {3,-4,2}; kernel_shape=[2] strides=[2] ceil_mode=1 -> f32[1,1,2] = "
      "{5,2}"};

  static Tensor lower(NodeWriter& node) {
    const Dims shape = node.input(0).shape();
    require(shape.size() > 2, "the input must have at least 3 axes, but it is ", shape);
    const SlidingWindow window(node, shape.slice(2), node.attribute<Dims>("kernel_shape"));
    // A window that ceil_mode adds gets padding to its end, so that it has the size of the others.
    IndexList pads(window.pad_before.begin(), window.pad_before.end());
    for (int axis = 0; axis < window.rank(); ++axis) {
      const int64_t end = (window.output[axis] - 1) * window.stride[axis] + window.reach(axis);
      pads.push_back(std::max<int64_t>(end - window.pad_before[axis] - shape[axis + 2], 0));
    }
    return lp_norm(node, [&](const Tensor& x) {
      const Tensor means = node.add("AveragePool", {x},
                                    {{"kernel_shape", window.size},
                                     {"strides", window.stride},
                                     {"dilations", window.dilation},
                                     {"pads", pads},
                                     {"count_include_pad", 1}});
      return node.apply("Mul", means, static_cast<float>(window.size.product()));
    });
  }
};

// The importer sets this where the sums are only ever cast to floats. They are then computed in
// floats, on the fast kernels. Otherwise they are exact, on the slow one for int32.
DType sum_type(const Node& node) {
  return node.attribute("lamina.as_float", false) ? DType::f32 : DType::i32;
}

// Returns an operand less its zero point. A list of zero points lies along `axis`.
Tensor less_zero_point(NodeWriter& node, int input, int axis) {
  const Tensor x = node.cast(node.input(input), sum_type(node));
  if (!node.has_input(input + 2)) return x;
  Tensor zero = node.cast(node.input(input + 2), x.dtype());
  if (zero.rank() == 1 && zero.count() > 1) {
    Dims shape = Dims::filled(x.rank(), 1);
    shape[x.axis(axis)] = zero.count();
    zero = node.reshape(zero, shape);
  }
  return node.add("Sub", {x, zero});
}

struct MatMulInteger : Lowering<MatMulInteger> {
  static constexpr Id anchor{"", "MatMulInteger"};
  static constexpr const char* examples[] = {
      "input u8[1,2] = {11,7}, i8[2,1] = {2,-3}, u8[] = {10} -> i32[1,1] = {11}"};

  static Tensor lower(NodeWriter& node) {
    return node.add("MatMul", {less_zero_point(node, 0, -2), less_zero_point(node, 1, -1)});
  }
};

struct ConvInteger : Lowering<ConvInteger> {
  static constexpr Id anchor{"", "ConvInteger"};
  static constexpr const char* examples[] = {
      "input u8[1,1,2] = {3,5}, u8[1,1,2] = {1,2}, u8[] = {1}; pads=[1,0] -> i32[1,1,2] = {4,10}"};

  static Tensor lower(NodeWriter& node) {
    const Tensor x = less_zero_point(node, 0, 1), weights = less_zero_point(node, 1, 0);
    if (x.dtype() == DType::f32) {
      return node.graph().add({.domain = "",
                               .type = "Conv",
                               .opset = NodeWriter::onnx_opset,
                               .inputs = {x, weights},
                               .inherits = node});
    }
    const auto groups = node.attribute<int64_t>("group", 1);
    require(x.rank() > 2 && weights.rank() == x.rank() && groups > 0 &&
                weights.dim(0) % groups == 0 && x.dim(1) % groups == 0 &&
                x.dim(1) / groups == weights.dim(1),
            "the weights ", weights.shape(), " do not fit the input ", x.shape(), " in ", groups,
            " groups");
    const Dims image = x.shape().slice(2);
    const SlidingWindow window(node, image, weights.shape().slice(2));
    const Tensor planes = node.add("Pad", {node.reshape(x, {x.dim(0), x.dim(1), image.product()}),
                                           node.ints({0, 0, 0, 0, 0, 1})});
    const Tensor taps =
        node.add("Gather", {planes, tap_indices(node, window, image)}, {{"axis", 2}});
    const int64_t depth = weights.shape().slice(1).product();
    const Tensor sums = node.add(
        "MatMul", {node.reshape(weights, {groups, weights.dim(0) / groups, depth}),
                   node.reshape(taps, {x.dim(0), groups, depth, window.output.product()})});
    return node.reshape(sums, with_leading({x.dim(0), weights.dim(0)}, window.output));
  }
};

}  // namespace

LAMINA_REGISTER(Col2Im, MaxUnpool, LpPool, MatMulInteger, ConvInteger)

}  // namespace lamina::composite
