// A program is what the scheduler makes of a graph. It has two parts.
//
// The steps say what is computed and how it is laid out. A step is a node to run or a copy, and
// gives each operand a place: a storage, with an offset and strides.
//
// The plan says in which tiles the steps run, and at which addresses. A stage is one pass of one
// step, and a group is a run of stages that share one loop over tiles.
//
// The parts are separate because the host keeps the steps, but makes a plan for its own cache and
// threads. The simulator and other ports run the stored plan.
#pragma once

#include <string>
#include <vector>

#include "core/graph/graph.hpp"

namespace lamina::core {

// The bytes that hold a tensor, and also the tensors that are views or parts of it.
struct Storage {
  enum class Kind : uint8_t { arena, constant, input, output, raw_output };

  Kind kind = Kind::arena;
  int index = 0;  // A constant's TensorId, or an index for Graph::input_at() or output_at().
  int64_t bytes = 0;
};

// Where an operand lies. For an application's buffer, the strides that it was bound with replace
// those given here.
struct Place {
  // The storage of an unused input, or of a constant that is read directly from the graph.
  static constexpr int none = -1;

  int storage = none;
  int64_t offset = 0;  // In elements, like the strides.
  Dims strides;
  Dims order;  // The order of the axes in a tile buffer, from outermost to innermost.
};

// A node to run, or a copy that the scheduler added. Views and concatenations need no step of their
// own, since they become places or copies.
struct Step {
  int node = -1;  // For a copy: the node that needs it, if any.
  bool is_copy = false;
  DType dtype = DType::unknown;  // The type and shape of the data that a copy moves.
  Dims shape;
  std::vector<Place> places;  // One for each of the layer's Dataflow::operands.
};

// Memory for tiles. The offset counts from the start of the group's block.
struct Buffer {
  int64_t offset = 0, bytes = 0;
  // With 2 copies, the next transfer overlaps the kernel. With 0, the kernel addresses the operand
  // where it lies.
  int copies = 0;
};

// One pass of a step.
struct Stage {
  int step = 0, pass = 0;
  std::vector<Buffer> buffers;  // One for each of the pass's accesses.
};

// Stages that run depth-first, in one loop over the iteration space of the last stage. For each
// tile, the earlier stages compute just the part that the later ones need. Their results, the fused
// intermediates, exist only in tile buffers in the nearest memory.
struct Group {
  std::vector<Stage> stages;
  Dims tile;
  Dims loops;  // The axes from outermost to innermost.
  bool on_application_core = false;
  // The threads or compute units that share the tiles. The blocks of threads lie one after the
  // other, and that of a unit lies in its own nearest memory.
  int workers = 1;
  // The block holds all of one worker's buffers. It lies in the nearest memory, or in the last
  // memory if the group runs on the application core.
  int64_t block_offset = 0, block_bytes = 0;
  Buffer scratch, accumulators;
  // If set, the workers share the slices of each reduction. The first worker then fetches the
  // others' accumulators into its second copy of that buffer, merges them, and runs the last slice.
  bool merges = false;
};

struct Address {
  // The memory of a storage that is outside the arena, or is a fused intermediate.
  static constexpr int nowhere = -1;

  int memory = nowhere;
  int64_t offset = 0;
};

struct MemoryUse {
  std::string name;
  int64_t size_bytes = 0;
  int64_t arena_bytes = 0;  // What the plan lays out for activations and tiles.
  // The most bytes that are live at once, which no packing can go below.
  int64_t peak_live_bytes = 0;
  // The arena and, in the last memory, also the constants, inputs and outputs.
  int64_t used_bytes = 0;
};

struct Plan {
  std::vector<MemoryUse> memories;  // Nearest first.
  std::vector<Address> addresses;   // One for each storage.
  std::vector<Group> groups;
  int dma_channels = 1, dma_dimensions = 1;
  // Addresses, lengths and pitches of descriptors are multiples of this.
  int dma_alignment = 1;
  // Each compute unit has its own nearest memory and DMA channels. With more than one, no whole
  // tensor lies in the nearest memory.
  int units = 1;
  int first_step = 0;  // In an excerpt, the index that its step 0 has in the whole artifact.
};

struct Program {
  Node copier;  // A node of the conversion layer, which runs the copy steps.
  std::vector<Storage> storages;
  std::vector<Step> steps;
  // For each of the model's inputs and outputs, the quantized tensor that it is converted to or
  // from, or no_tensor. Applications know these as raw values.
  std::vector<TensorId> raw_inputs, raw_outputs;
  Plan plan;
};

}  // namespace lamina::core
