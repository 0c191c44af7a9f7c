// The views that reorder or repeat the elements.
#include "rearrangement.hpp"

namespace lamina::shape {
namespace {

struct Transpose : Rearrangement {
  static constexpr Id id{"", "Transpose"};
  static constexpr const char* examples[] = {"f32[2,3,4]", "f32[1,2,3,5,4]; perm=[0,2,1,3,4]",
                                             "i64[2,3,4,5]; perm=[0,2,3,1]"};

  explicit Transpose(const Node& node) : Rearrangement(node) {
    IndexList reversed;
    for (int axis = x.rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
    const Dims order = distinct_axes(node.attribute("perm", reversed), x.rank());
    require(order.size() == x.rank(), "perm ", order, " must name each axis of ", x.shape());
    Dims shape;
    for (const int64_t axis : order) shape.push_back(x.dim(axis));
    add_permuted(x.shape(), order, shape);
  }
};

int64_t block_size(const Node& node) {
  require(node.input(0).rank() == 4, "the input must have 4 axes, but it is ",
          node.input(0).shape());
  const auto block = node.attribute<int64_t>("blocksize");
  require(block > 0 && block <= 1 << 14, "blocksize must be from 1 to 16384, not ", block);
  return block;
}

bool has_blocks_outermost(const Node& node) {
  const std::string mode = node.attribute("mode", "DCR");
  require(mode == "DCR" || mode == "CRD", "mode must be DCR or CRD, not \"", mode, "\"");
  return mode == "DCR";
}

struct DepthToSpace : Rearrangement {
  static constexpr Id id{"", "DepthToSpace"};
  static constexpr const char* examples[] = {"f32[1,8,3,5]; blocksize=2",
                                             "f32[2,18,2,3]; blocksize=3 mode=\"CRD\""};

  explicit DepthToSpace(const Node& node) : Rearrangement(node) {
    const int64_t b = block_size(node), n = x.dim(0), h = x.dim(2), w = x.dim(3);
    require(x.dim(1) % (b * b) == 0, x.dim(1), " channels do not divide into blocks of ", b * b);
    const int64_t c = x.dim(1) / (b * b);
    const Dims shape{n, c, h * b, w * b};
    if (has_blocks_outermost(node)) {
      add_permuted({n, b, b, c, h, w}, {0, 3, 4, 1, 5, 2}, shape);
    } else {
      add_permuted({n, c, b, b, h, w}, {0, 1, 4, 2, 5, 3}, shape);
    }
  }
};

struct SpaceToDepth : Rearrangement {
  static constexpr Id id{"", "SpaceToDepth"};
  static constexpr const char* examples[] = {"f32[2,3,4,6]; blocksize=2"};

  explicit SpaceToDepth(const Node& node) : Rearrangement(node) {
    const int64_t b = block_size(node), n = x.dim(0), c = x.dim(1);
    require(x.dim(2) % b == 0 && x.dim(3) % b == 0, "the planes of ", x.shape(),
            " do not divide into blocks of side ", b);
    const int64_t h = x.dim(2) / b, w = x.dim(3) / b;
    add_permuted({n, c, h, b, w, b},
                 has_blocks_outermost(node) ? Dims{0, 3, 5, 1, 2, 4} : Dims{0, 1, 3, 5, 2, 4},
                 {n, c * b * b, h, w});
  }
};

struct Expand : Rearrangement {
  static constexpr Id id{"", "Expand"};
  static constexpr const char* examples[] = {"f32[3,1], i64[3] = {2,1,6}"};

  explicit Expand(const Node& node) : Rearrangement(node) {
    const Dims shape = broadcast(x.shape(), Dims::of(constant_indices(node.input(1))));
    const Dims strides = dense_strides(x.shape());
    IndexMap map;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const int own = axis - (shape.size() - x.rank());
      map.then(shape[axis], own >= 0 && x.dim(own) != 1 ? strides[own] : 0);
    }
    add_output(shape, map);
  }
};

// ONNX's Tile. The struct has another name because the SDK has a Tile.
struct Repeat : Rearrangement {
  static constexpr Id id{"", "Tile", 6};
  static constexpr const char* examples[] = {"f32[2,3,4], i64[3] = {2,1,3}"};

  explicit Repeat(const Node& node) : Rearrangement(node) {
    const Dims repeats = Dims::of(constant_indices(node.input(1)));
    require(repeats.size() == x.rank(), "repeats ", repeats, " must have one value for each axis ",
            "of ", x.shape());
    require_addressable(repeats);
    const Dims strides = dense_strides(x.shape());
    Dims shape;
    IndexMap map;
    for (int axis = 0; axis < x.rank(); ++axis) {
      shape.push_back(Dims{repeats[axis], x.dim(axis)}.product());
      map.then(repeats[axis], 0).then(x.dim(axis), strides[axis]);
    }
    add_output(shape, map);
  }
};

}  // namespace

LAMINA_REGISTER(Transpose, DepthToSpace, SpaceToDepth, Expand, Repeat)

}  // namespace lamina::shape
