// Lowers the operators whose results depend on each element's position.
#include <algorithm>
#include <numeric>

#include "composite/lowering.hpp"
#include "lamina/index_lists.hpp"

namespace lamina::composite {
namespace {

int64_t single_integer(const Tensor& tensor) {
  require(tensor.count() == 1, "\"", tensor.name(), "\" must be one value, not ", tensor.shape());
  return tensor.ints()[0];
}

struct OneHot : Lowering<OneHot> {
  static constexpr Id anchor{"", "OneHot"};
  static constexpr const char* examples[] = {"i64[2,3] in -5..4, i64[] = {5}, f32[2]; axis=1"};

  static Tensor lower(NodeWriter& node) {
    const int64_t depth = single_integer(node.input(1));
    const Tensor values = node.input(2);
    require(depth > 0, "depth is ", depth, ", but must be positive");
    require(values.shape() == Dims{2}, "values must be two, not ", values.shape());
    const auto given = node.attribute<int64_t>("axis", -1);
    const Tensor indices =
        node.add("Unsqueeze", {node.cast(node.input(0), DType::i64), node.ints({given})});
    const Tensor classes = node.positions(depth, indices.axis(given), indices.rank());
    Tensor is_hot = node.add("Equal", {indices, classes});
    if (node.opset() >= 11) {
      const Tensor from_the_end = node.add("Sub", {classes, node.ints({depth})});
      is_hot = node.add("Or", {is_hot, node.add("Equal", {indices, from_the_end})});
    }
    return node.add("Where", {is_hot, node.slice(values, 0, 1, 2), node.slice(values, 0, 0, 1)});
  }
};

struct Hardmax : Lowering<Hardmax> {
  static constexpr Id anchor{"", "Hardmax"};
  static constexpr const char* examples[] = {"f32[2,5,3]; axis=1"};

  // Before opset 13 a row is all axes from `axis` on.
  static Tensor lower(NodeWriter& node) {
    Tensor x = node.input(0);
    int axis = x.axis(node.attribute("axis", node.opset() < 13 ? 1 : -1));
    if (node.opset() < 13) x = node.add("Flatten", {x}, {{"axis", std::exchange(axis, 1)}});
    const Tensor is_best =
        node.add("Equal", {node.add("ArgMax", {x}, {{"axis", axis}}),
                           node.positions(fixed_extent(node, x, axis), axis, x.rank())});
    return node.reshape(node.cast(is_best, x.dtype()), node.input(0).shape());
  }
};

struct EyeLike : Lowering<EyeLike> {
  static constexpr Id anchor{"", "EyeLike"};
  static constexpr const char* examples[] = {"f32[3,5]; k=1"};

  static Tensor lower(NodeWriter& node) {
    const Tensor x = node.input(0);
    require(x.rank() == 2, "the input must be a matrix, but it is ", x.shape());
    const Tensor diagonal = node.add("Sub", {node.positions(fixed_extent(node, x, 1), 1, 2),
                                             node.positions(fixed_extent(node, x, 0), 0, 2)});
    return node.cast(node.add("Equal", {diagonal, node.ints({node.attribute<int64_t>("k", 0)})}),
                     DType{node.attribute("dtype", static_cast<int>(x.dtype()))});
  }
};

// The grid is each pixel's (x, y, 1), multiplied by the transposed matrices.
struct AffineGrid : Lowering<AffineGrid> {
  static constexpr Id anchor{"", "AffineGrid"};
  static constexpr const char* examples[] = {"f32[2,2,3], i64[4] = {2,3,4,5}"};

  static Tensor lower(NodeWriter& node) {
    const Tensor matrices = node.input(0);
    const Dims size = Dims::of(constant_indices(node.input(1)));
    const int rank = size.size() - 2;
    require((rank == 2 || rank == 3) && matrices.shape() == Dims{size[0], rank, rank + 1}, "theta ",
            matrices.shape(), " does not fit the size ", size);
    Dims column = size.slice(2);
    column.push_back(1);
    const bool aligns = node.attribute("align_corners", false);
    std::vector<Tensor> parts;
    for (int axis = rank - 1; axis >= 0; --axis) {
      const auto last = static_cast<float>(column[axis] - 1);
      const Tensor index = node.cast(node.positions(column[axis], axis, rank + 1), DType::f32);
      const float half = aligns ? std::max(last, 1.0F) / 2 : (last + 1) / 2;
      parts.push_back(node.apply("Div", node.apply("Sub", index, aligns ? half : last / 2), half));
    }
    parts.push_back(node.scalar(1));
    for (Tensor& part : parts) part = node.add("Expand", {part, node.ints(column)});
    const Tensor pixels =
        node.reshape(node.add("Concat", parts, {{"axis", -1}}), {column.product(), rank + 1});
    Dims grid = size.slice(1);
    grid[0] = size[0];
    grid.push_back(rank);
    return node.reshape(node.add("MatMul", {node.cast(pixels, matrices.dtype()),
                                            node.transpose(matrices, {0, 2, 1})}),
                        grid);
  }
};

// The ONNX importer emits this node where a model reads one member of a SplitToSequence. Without
// a position, it gives the number of members.
struct SplitPart : Lowering<SplitPart> {
  static constexpr Id anchor{"lamina", "SplitPart"};
  static constexpr const char* examples[] = {"f32[2,7], i64[] = {3}, i64[] = {-1}; axis=1"};

  static Tensor lower(NodeWriter& node) {
    const Tensor x = node.input(0), split = node.optional_input(1);
    const int axis = x.axis(node.attribute<int64_t>("axis", 0));
    const int64_t extent = fixed_extent(node, x, axis);
    const IndexList sizes = split ? constant_indices(split) : IndexList{1};
    const bool is_even = !split || split.rank() == 0;
    for (const int64_t size : sizes) {
      require(size >= (is_even ? 1 : 0) && (is_even || size <= extent), "split holds ", size);
    }
    const int64_t step = is_even ? std::min(sizes[0], std::max<int64_t>(extent, 1)) : 0;
    const int64_t count = is_even ? ceil_div(extent, step) : std::ssize(sizes);
    if (!node.has_input(2)) return node.graph().constant<int64_t>({}, {count});
    int64_t index = single_integer(node.input(2));
    require(index >= -count && index < count, "there is no part ", index, " among ", count);
    if (index < 0) index += count;
    const int64_t begin =
        is_even ? index * step : std::accumulate(sizes.begin(), sizes.begin() + index, int64_t{0});
    const Tensor part = node.slice(x, axis, begin, begin + (is_even ? step : sizes[index]));
    if (split || node.attribute("keepdims", true)) return part;
    return node.add("Squeeze", {part, node.ints({axis})});
  }
};

}  // namespace

LAMINA_REGISTER(OneHot, Hardmax, EyeLike, AffineGrid, SplitPart)

}  // namespace lamina::composite
