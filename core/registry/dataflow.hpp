// A layer's dataflow, checked and completed: it also covers what the core adds to a kernel's call,
// so that whoever tiles a layer treats all memory that it touches alike.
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

// What a tile touches of an operand, clipped to it.
struct Region : Box {
  Dims pad_before, pad_after;
};

struct Operand {
  // Scales and zero points are operands of their own where an input has one per channel.
  enum class Kind : uint8_t { input, output, kept, table, residual, scales, zero_points };

  Kind kind = Kind::input;
  int index = 0;                // Among the node's inputs, outputs or kept buffers.
  TensorId tensor = no_tensor;  // In the graph. For scales and zero points: whose they are.
  DType dtype = DType::unknown;
  Dims shape;
  lamina_quantization quantization{};
  const std::byte* constant = nullptr;  // Its values, dense, if it is one.

  bool is_parameter() const { return kind == Kind::scales || kind == Kind::zero_points; }
};

struct Access {
  int operand = 0;  // Into Dataflow::operands.
  lamina_access_mode mode = LAMINA_ACCESS_READ;
  std::array<lamina_axis_map, max_rank> axes{};  // One for each of the operand's.

  bool writes() const { return mode == LAMINA_ACCESS_WRITE; }
  bool follows(int iteration_axis) const;
};

struct Pass {
  Dims extent;
  std::array<lamina_axis_kind, max_rank> kind{};
  Dims granule;  // At least 1.
  DType accumulator_dtype = DType::unknown;
  int64_t accumulator_count = 0;
  lamina_merge merge = LAMINA_MERGE_NEVER;
  std::vector<Access> accesses;  // Scales and zero points come after the input that has them.

  bool is_parallel(int axis) const { return kind[axis] == LAMINA_AXIS_PARALLEL; }
  // For a tile of that extent which is not alone along the other axes.
  int64_t accumulator_bytes(const Dims& tile) const;
};

struct Dataflow {
  bool declared = false;  // If not, there is one pass of no axes that takes every operand whole.
  std::vector<Operand> operands;
  std::vector<Pass> passes;
  int input_count = 0, output_count = 0, kept_count = 0;

  // Whether any pass needs the values of that input.
  bool uses_input(int index) const;
};

}  // namespace lamina::core
