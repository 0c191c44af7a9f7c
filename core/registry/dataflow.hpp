// A layer's dataflow says which elements each part of its work reads and writes. It is all that the
// core needs in order to tile a layer.
//
// The work is a sequence of passes. A pass is one loop nest over an iteration space, and a tile is
// a box of that space. Each access of a pass maps a tile to a region of one operand.
//
// These structs hold the dataflow hook's answer after it has been checked. They also list the
// operands that the core adds to a kernel's call, such as the epilogue's table and per-channel
// scales, so that whoever tiles a layer treats all the memory that it touches alike.
#pragma once

#include <array>
#include <vector>

#include "core/graph/graph.hpp"
#include "lamina/abi/dataflow.h"

namespace lamina::core {

// The indices begin[a] <= i < begin[a] + extent[a].
struct Box {
  Dims begin, extent;

  static Box whole(const Dims& shape) { return {Dims::filled(shape.size(), 0), shape}; }
  int64_t end(int axis) const { return begin[axis] + extent[axis]; }
  bool operator==(const Box&) const = default;
};

// The part of an operand that a tile touches, clipped to the operand's shape. The pads say how much
// was clipped on each side.
struct Region : Box {
  Dims pad_before, pad_after;
};

struct Operand {
  // Scales and zero points are operands of their own where an input has one per channel.
  enum class Kind : uint8_t { input, output, kept, table, residual, scales, zero_points };

  Kind kind = Kind::input;
  int index = 0;                // Among the node's inputs, outputs or kept buffers.
  TensorId tensor = no_tensor;  // For scales and zero points, this is the tensor that has them.
  DType dtype = DType::unknown;
  Dims shape;
  lamina_quantization quantization{};
  const std::byte* constant = nullptr;  // The dense values of a constant, and otherwise null.

  bool is_parameter() const { return kind == Kind::scales || kind == Kind::zero_points; }
};

struct Access {
  int operand = 0;  // An index into Dataflow::operands.
  lamina_access_mode mode = LAMINA_ACCESS_READ;
  std::array<lamina_axis_map, max_rank> axes{};  // One for each axis of the operand.

  bool writes() const { return mode == LAMINA_ACCESS_WRITE || mode == LAMINA_ACCESS_STORE; }
  // Whether the kernel starts the transfers itself, so that the operand has no tile buffer.
  bool is_moved_by_kernel() const {
    return mode == LAMINA_ACCESS_FETCH || mode == LAMINA_ACCESS_STORE;
  }
  bool follows(int iteration_axis) const;
};

struct Pass {
  Dims extent;
  std::array<lamina_axis_kind, max_rank> kind{};
  Dims granule;  // On each axis, tiles begin at multiples of this. It is at least 1.
  DType accumulator_dtype = DType::unknown;
  int64_t accumulator_count = 0;
  lamina_merge merge = LAMINA_MERGE_NEVER;
  std::vector<Access> accesses;  // Scales and zero points come after the input that has them.

  bool is_parallel(int axis) const { return kind[axis] == LAMINA_AXIS_PARALLEL; }
  // The bytes that carry a tile's partial results from one slice of a reduction to the next.
  int64_t accumulator_bytes(const Dims& tile) const;
  // Whether several compute units may each take some slices, and then merge their accumulators.
  bool can_merge() const;
};

// Whether a tile of that extent has anything to write. One that is empty on a parallel axis has
// not.
bool has_work(const Pass& pass, const Dims& extent);

struct Dataflow {
  // Whether the layer has a dataflow hook. If not, it has one pass of no axes, which takes every
  // operand whole.
  bool declared = false;
  std::vector<Operand> operands;
  std::vector<Pass> passes;
  int input_count = 0, output_count = 0, kept_count = 0;

  // Whether any pass needs the values of that input.
  bool uses_input(int index) const;
};

}  // namespace lamina::core
