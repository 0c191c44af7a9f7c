// What the graph compiler makes of a graph. Steps say what is computed and how it is laid out; a
// plan says in which tiles, and where in memory. The host keeps the steps and makes its own plan.
#pragma once

#include <string>
#include <vector>

#include "core/graph/graph.hpp"

namespace lamina::core {

// Bytes that hold a tensor, and those that are views or parts of it.
struct Storage {
  enum class Kind : uint8_t { arena, constant, input, output, raw_output };

  Kind kind = Kind::arena;
  int index = 0;  // A constant's tensor, or which of the model's inputs or outputs.
  int64_t bytes = 0;
};

// Where an operand lies. In an application's buffer, it lies as that was bound.
struct Place {
  static constexpr int none = -1;  // A constant that lies where it is, or an unused input.

  int storage = none;
  int64_t offset = 0;  // In elements, like the strides.
  Dims strides;
  Dims order;  // Of the axes in a tile buffer, from outermost to innermost.
};

// A layer to run. Views and concatenations have none: they are places, or copies.
struct Step {
  int node = -1;  // For a copy: the node that needs it, if any.
  bool is_copy = false;
  DType dtype = DType::unknown;  // What a copy moves.
  Dims shape;
  std::vector<Place> places;  // One for each of the layer's Dataflow::operands.
};

// Memory for tiles, within a group's block.
struct Buffer {
  int64_t offset = 0, bytes = 0;
  int copies =
      0;  // Two let the next transfer overlap the kernel. None: the operand is used in place.
};

// One pass of a step.
struct Stage {
  int step = 0, pass = 0;
  std::vector<Buffer> buffers;  // One for each of the pass's accesses.
};

// One rectangular loop over the iteration space of its last stage. For each tile, the stages before
// compute just the part that is needed, into buffers that never leave the nearest memory.
struct Group {
  std::vector<Stage> stages;
  Dims tile;
  Dims loops;  // The axes from outermost to innermost.
  bool on_application_core = false;
  int workers = 1;  // Each has a block of its own, one after the other.
  // In the nearest memory; for the application core, in the last.
  int64_t block_offset = 0, block_bytes = 0;
  Buffer scratch, accumulators;
};

struct Address {
  static constexpr int nowhere = -1;  // Not of the arena, or only ever held as tiles.

  int memory = nowhere;
  int64_t offset = 0;
};

struct MemoryUse {
  std::string name;
  int64_t size_bytes = 0;
  int64_t arena_bytes = 0;      // Planned, for activations and tiles.
  int64_t peak_live_bytes = 0;  // The least that any plan of these buffers could take.
  int64_t used_bytes = 0;       // In the last memory, this adds constants, inputs and outputs.
};

struct Plan {
  std::vector<MemoryUse> memories;  // Nearest first.
  std::vector<Address> addresses;   // One for each storage.
  std::vector<Group> groups;
  int dma_channels = 1, dma_dimensions = 1;
};

struct Program {
  Node copier;  // The conversion service, which runs the copies.
  std::vector<Storage> storages;
  std::vector<Step> steps;
  // For each of the model's inputs and outputs: the tensor of integers behind it, or no_tensor.
  std::vector<TensorId> raw_inputs, raw_outputs;
  Plan plan;
};

}  // namespace lamina::core
