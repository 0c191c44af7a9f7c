#include "core/runtime/firmware/streamed_model.hpp"

#include "core/base/address_space.hpp"
#include "core/planning/transfer.hpp"
#include "core/registry/abi_error.hpp"
#include "core/registry/sized.hpp"

namespace lamina::core {
namespace {

using Kind = Storage::Kind;

// The port of a core that does its own transfers.
lamina_port port_of_core() {
  lamina_port port{sizeof port};
  port.memory = [](void*, int32_t, int64_t) -> void* { return nullptr; };
  port.start = [](void*, int32_t, const lamina_transfer* transfer, int64_t* ticket,
                  lamina_error*) -> lamina_status {
    if (links_transfers) perform(*transfer);
    *ticket = 0;
    return LAMINA_OK;
  };
  port.wait = [](void*, int32_t, int64_t, lamina_error*) -> lamina_status { return LAMINA_OK; };
  return port;
}

}  // namespace

StreamedModel::Part::Part(const StreamedModel& model, int group, const LayerSource& layers,
                          const lamina_port& port)
    : excerpt(model.stored_.group(group, Detail::running)),
      program(excerpt.artifact, layers, BoundProgram::Verified{}),
      executor(program, std::move(excerpt.artifact.program.plan), port, TileSharing::equal,
               model.addresses_) {}

[[gnu::noinline]] std::unique_ptr<StreamedModel::Part> StreamedModel::load_part(
    int group, const LayerSource& layers, const lamina_port& port) const {
  return std::make_unique<Part>(*this, group, layers, port);
}

StreamedModel::StreamedModel(const StoredArtifact& stored, const lamina_port* port)
    : stored_(stored),
      port_(port == nullptr ? port_of_core() : read_sized(port)),
      inputs_(stored.input_count()),
      outputs_(stored.output_count()),
      states_(links_state ? stored.state_count() : 0),
      memories_(stored.memory_count()),
      addresses_(memories_.size()) {
  for (size_t i = 0; port != nullptr && i + 1 < memories_.size(); ++i)
    memories_[i].is_in_arena = false;
}

void StreamedModel::describe() {
  check_target(stored_.target_name(), port_);
  const Excerpt interface = stored_.interface();
  const Plan& plan = interface.artifact.program.plan;
  check((links_transfers || plan.memories.size() <= 1) && (links_workers || plan.units <= 1) &&
            (links_state || stored_.state_count() == 0),
        "the code for the memories, compute units or state of this artifact for {} was not linked: "
        "build the firmware with "
        "this artifact",
        in_quotes(stored_.target_name()));
  const Graph& graph = interface.artifact.graph;
  const std::vector<lamina_io> inputs = describe_inputs(interface.artifact);
  for (int i = 0; i < input_count(); ++i) {
    inputs_[i].io = inputs[i];
    inputs_[i].io.name = stored_.input_name(i);
    inputs_[i].format = graph.inputs[i].preprocessing.format;
  }
  const std::vector<lamina_io> outputs = describe_outputs(interface.artifact);
  for (int i = 0; i < output_count(); ++i) {
    OutputState& output = outputs_[i];
    output.io = outputs[i];
    output.io.name = stored_.output_name(i);
    output.bound = graph[graph.outputs[i].tensor].bound;
    if (output.bound) output.bound->source = interface.tensors[output.bound->source];
  }
  describe_states(graph);
  for (size_t i = 0; i < memories_.size(); ++i) {
    const MemoryUse& memory = plan.memories[i];
    check_addressable(memory.arena_bytes, "the model's arena in {} memory", memory.name);
    memories_[i].bytes = std::max<int64_t>(memory.arena_bytes, 0);
  }
}

int64_t StreamedModel::arena_bytes() const {
  int64_t bytes = 0;
  for (const Memory& memory : memories_) {
    if (memory.is_in_arena) bytes += round_up(memory.bytes, alignment);
  }
  for (const State& state : if_linked(states_)) bytes += 2 * state.room();
  return bytes;
}

void StreamedModel::place_memories(std::byte* arena) {
  check(port_.memory != nullptr, "a port needs `memory`, `start` and `wait`");
  for (size_t i = 0; i < memories_.size(); ++i) {
    const int64_t bytes = memories_[i].bytes;
    if (memories_[i].is_in_arena) {
      addresses_[i] = std::exchange(arena, arena + round_up(bytes, alignment));
      continue;
    }
    addresses_[i] =
        static_cast<std::byte*>(port_.memory(port_.context, static_cast<int32_t>(i), bytes));
    check(addresses_[i] != nullptr, "the port does not have {} bytes of memory {}", bytes, i);
  }
  for (State& state : if_linked(states_)) {
    state.current.data = std::exchange(arena, arena + state.room());
    state.next.data = std::exchange(arena, arena + state.room());
  }
  share(stored_.bytes().data(), stored_.bytes().size(), false);
}

void StreamedModel::share(const std::byte* data, size_t bytes, bool writable) const {
  if (port_.share == nullptr || bytes == 0) return;
  lamina_error error{};
  if (port_.share(port_.context, data, static_cast<int64_t>(bytes), writable, &error) != LAMINA_OK)
    fail("{}", reason_in(error));
}

BoundBuffer& StreamedModel::buffer_of(Kind kind, int index) {
  const int state = index - (kind == Kind::input ? input_count() : output_count());
  if (links_state && state >= 0)
    return kind == Kind::input ? states_[state].current : states_[state].next;
  return kind == Kind::input    ? inputs_[index].buffer
         : kind == Kind::output ? outputs_[index].real
                                : outputs_[index].raw;
}

void StreamedModel::bind(Kind kind, int index, const void* data, const int64_t* strides) {
  const bool is_input = kind == Kind::input;
  check_io_index(index, is_input ? inputs_.size() : outputs_.size(), is_input ? "input" : "output");
  const BoundBuffer buffer =
      checked_buffer(is_input ? input(index) : output(index), kind, data, strides);
  if (is_input) check_frame(input(index), inputs_[index].format, buffer);
  if (buffer.end > buffer.begin) share(buffer.lowest(), buffer.end - buffer.begin, !is_input);
  buffer_of(kind, index) = buffer;
}

void StreamedModel::begin_run() const {
  for (const InputState& input : inputs_) {
    if (input.buffer.data == nullptr) fail("input {} is not bound", in_quotes(input.io.name));
    for (const OutputState& output : outputs_) {
      if (input.buffer.overlaps(output.real) || input.buffer.overlaps(output.raw)) {
        fail("input {} shares memory with output {}, and firmware has no room for a copy",
             in_quotes(input.io.name), in_quotes(output.io.name));
      }
    }
  }
}

void StreamedModel::run(Part& part) {
  const Excerpt& excerpt = part.excerpt;
  for (const Storage& storage : excerpt.artifact.program.storages) {
    if (storage.kind < Kind::input) continue;
    const std::vector<int>& origins =
        storage.kind == Kind::input ? excerpt.inputs : excerpt.outputs;
    const BoundBuffer& buffer = buffer_of(storage.kind, origins[storage.index]);
    part.executor.bind(storage.kind, storage.index, buffer.data, buffer.strides);
  }
  part.executor.run({});
  for (OutputState& output : outputs_) {
    if (!output.bound) continue;
    for (const Node& node : excerpt.artifact.graph.nodes) {
      for (const TensorId id : node.outputs) {
        if (id != no_tensor && excerpt.tensors[id] == output.bound->source)
          output.real_extent = part.executor.real_extent(id);
      }
    }
  }
}

void StreamedModel::end_run() const {
  for (const State& state : if_linked(states_))
    std::copy_n(state.next.data, state.bytes, state.current.data);
}

void StreamedModel::describe_states(const Graph& graph) {
  for (size_t i = 0; i < if_linked(states_).size(); ++i) {
    const Tensor& current = graph[graph.inputs[inputs_.size() + i].tensor];
    const Tensor& next = graph[graph.outputs[outputs_.size() + i].tensor];
    check(current.dtype == next.dtype && current.shape == next.shape && !next.bound,
          "the artifact is damaged: the next value of {} does not match it",
          in_quotes(current.name));
    const BoundBuffer dense{nullptr, dense_strides(current.shape)};
    states_[i] = {current.dtype, current.quantization.zero_point(), current.bytes(), dense, dense};
  }
}

void StreamedModel::reset_state() const {
  for (const State& state : if_linked(states_)) {
    visit_dtype(state.dtype, [&]<class T>(T) {
      std::fill_n(reinterpret_cast<T*>(state.current.data), state.bytes / sizeof(T),
                  static_cast<T>(state.zero_point));
    });
  }
}

int64_t StreamedModel::state_bytes() const {
  int64_t bytes = 0;
  for (const State& state : if_linked(states_)) bytes += state.bytes;
  return bytes;
}

void StreamedModel::check_saved_size(size_t bytes) const {
  check(state_bytes() == bytes, "the model's state has {} bytes, not {}", state_bytes(), bytes);
}

void StreamedModel::save_state(std::span<std::byte> to) const {
  check_saved_size(to.size());
  std::byte* next = to.data();
  for (const State& state : if_linked(states_))
    next = std::copy_n(state.current.data, state.bytes, next);
}

void StreamedModel::restore_state(std::span<const std::byte> from) const {
  check_saved_size(from.size());
  for (const State& state : if_linked(states_)) {
    std::copy_n(from.data(), state.bytes, state.current.data);
    from = from.subspan(state.bytes);
  }
}

Dims StreamedModel::real_shape(int index) const {
  check_io_index(index, outputs_.size(), "output");
  const OutputState& output = outputs_[index];
  Dims shape = output.io.shape;
  if (output.bound) {
    shape[output.bound->axis] =
        std::clamp<int64_t>(output.real_extent, 0, shape[output.bound->axis]);
  }
  return shape;
}

}  // namespace lamina::core
