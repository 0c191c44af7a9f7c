// The runtime for cores without an operating system. lamina/firmware.h is its interface.
//
// It is the runtime of Linux with another way of loading. There, all layers of a model are loaded
// at once, at several kilobytes each, which is more than a microcontroller has for the activations.
// Here the artifact stays in flash, and a run takes one group after the other: it reads the group's
// excerpt (artifact/excerpt.hpp), makes its layers, and has an Executor run it. So the RAM that is
// needed is the arena and the state of one group, however deep the network is.
//
// - StreamedModel, in this file, is that loop. It is ordinary C++, and is tested on Linux.
// - linked_plugins.hpp finds the layers among the static plugins.
// - single_call.hpp lets most of a group's state lie in the idle part of the arena.
// - heap.hpp divides the caller's block.
// - bare_metal/ lays the model out in that block. It also has the C API, and what the code above
// expects of a C++ library and cannot have:
//   it turns `new` into a request to a Heap, and `throw` into a jump.
#pragma once

#include "core/artifact/excerpt.hpp"
#include "core/runtime/executor.hpp"
#include "core/runtime/linked_features.hpp"

namespace lamina::core {

class StreamedModel {
 public:
  // One group, ready to run.
  struct Part {
    Part(const StreamedModel& model, int group, const LayerSource& layers, const lamina_port& port);

    Excerpt excerpt;
    BoundProgram program;
    Executor executor;
  };

  // This only allocates what the model keeps, so that it leaves no gaps in the caller's block.
  // Before the first run, call describe(), place_memories() and verify_in_parts(). `port` may be
  // null.
  StreamedModel(const StoredArtifact& stored, const lamina_port* port);

  // Reads the inputs, the outputs and the sizes of the memories.
  void describe();

  // The bytes of the arenas that the port does not provide, and then those of the states.
  int64_t arena_bytes() const;
  int64_t memory_bytes(int index) const { return memories_[index].bytes; }
  // Puts those at `arena`, which is aligned to 64, and asks the port for the others.
  void place_memories(std::byte* arena);

  const StoredArtifact& stored() const { return stored_; }
  const lamina_port& port() const { return port_; }
  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  const lamina_io& input(int index) const { return inputs_[index].io; }
  const lamina_io& output(int index) const { return outputs_[index].io; }

  // Strides are in bytes; null means dense.
  void bind(Storage::Kind kind, int index, const void* data, const int64_t* strides);
  // A run is begin_run(), and then run() for the part of each group in order, and end_run().
  void begin_run() const;
  std::unique_ptr<Part> load_part(int group, const LayerSource& layers,
                                  const lamina_port& port) const;
  void run(Part& part);
  void end_run() const;
  Dims real_shape(int output) const;

  // See graph/state.hpp. The states must be reset before the first run.
  void reset_state() const;
  int64_t state_bytes() const;
  void save_state(std::span<std::byte> to) const;
  void restore_state(std::span<const std::byte> from) const;

 private:
  struct InputState {
    lamina_io io;
    BoundBuffer buffer;
    Preprocessing::Format format;
  };
  struct OutputState {
    lamina_io io;
    BoundBuffer real, raw;
    std::optional<Bound> bound;  // Its source is numbered as in the file.
    int64_t real_extent = 0;
  };
  struct State {
    DType dtype;
    int32_t zero_point;
    int64_t bytes;
    BoundBuffer current, next;

    int64_t room() const { return round_up(bytes + LAMINA_OVERREAD_BYTES, alignment); }
  };
  struct Memory {
    int64_t bytes = 0;
    bool is_in_arena = true;
  };

  // Empty where the code for state is not linked, so that the compiler drops the loops over it.
  template <class List>
  static auto if_linked(List& states) {
    return std::span(states).first(links_state ? states.size() : 0);
  }
  void describe_states(const Graph& graph);
  void check_saved_size(size_t bytes) const;
  BoundBuffer& buffer_of(Storage::Kind kind, int index);
  void share(const std::byte* data, size_t bytes, bool writable) const;

  StoredArtifact stored_;
  lamina_port port_;
  std::vector<InputState> inputs_;
  std::vector<OutputState> outputs_;
  std::vector<State> states_;
  std::vector<Memory> memories_;
  std::vector<std::byte*> addresses_;  // Of the memories.
};

}  // namespace lamina::core
