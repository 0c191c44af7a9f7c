#include "core/runtime/firmware/bare_metal/placed_model.hpp"

#include "core/base/address_space.hpp"
#include "core/planning/verify_plan.hpp"
#include "core/runtime/firmware/linked_plugins.hpp"
#include "core/runtime/firmware/single_call.hpp"

// lamina_add_firmware() generates the list.
extern "C" const lamina_static_plugin lamina_firmware_plugins[];

namespace lamina::core {
namespace {

constinit const LinkedPlugins linked(lamina_firmware_plugins);

constexpr size_t least_work_bytes = 2048;      // Room for a message, even if the groups need less.
constexpr int64_t most_idle_bytes = 16 << 10;  // A single call has no use for more.

size_t aligned(size_t bytes) { return (bytes + alignment - 1) & -size_t{alignment}; }

// Makes layers in the heap that outlasts the idle one, with copies of their nodes.
struct LastingLayers final : LayerSource {
  Layer create(const Graph& graph, const Node& node) const override {
    Heap* const idle = std::exchange(idle_heap, nullptr);
    Layer layer = linked.create(graph, node);
    idle_heap = idle;
    return layer;
  }
};

// Returns the largest part of the arena that holds nothing when that group begins.
std::pair<int64_t, int64_t> idle_part(std::span<const Allocation> tensors, int time, int64_t size) {
  const auto is_live = [&](const Allocation& each) {
    return each.first < time && time <= each.last;
  };
  std::pair<int64_t, int64_t> largest;
  const auto try_from = [&](int64_t begin) {
    int64_t end = size;
    for (const Allocation& each : tensors) {
      if (is_live(each) && each.offset + each.bytes > begin) end = std::min(end, each.offset);
    }
    if (end - begin > largest.second) largest = {begin, end - begin};
  };
  try_from(0);
  for (const Allocation& each : tensors) {
    if (is_live(each)) try_from(each.offset + each.bytes);
  }
  return largest;
}

}  // namespace

PlacedModel::PlacedModel(const StoredArtifact& stored, const lamina_port* port)
    : StreamedModel(stored, port), ways_(stored.group_count()) {}

PlacedModel* PlacedModel::load(const lamina_firmware_options& options, lamina_firmware& loaded) {
  const std::span block(static_cast<std::byte*>(options.memory),
                        options.memory_bytes & -size_t{alignment});
  PlacedModel* model = nullptr;
  size_t own_bytes = 0, arena_bytes = 0;
  const size_t to_open = allocating_in(block, [&] {
    const auto* file = static_cast<const std::byte*>(options.artifact.data);
    model = new PlacedModel(StoredArtifact({file, options.artifact.bytes}), options.port);
    own_bytes = aligned(current_heap->used_bytes());
    model->describe();
    check_addressable(model->arena_bytes(), "the model's arena");
    arena_bytes = model->arena_bytes();
    loaded.needed_bytes = own_bytes + arena_bytes;
  });
  const std::span rest = block.subspan(own_bytes);
  const size_t to_verify = own_bytes + allocating_in(rest, [&] {
                             model->place_memories(model->arena_ = rest.data());
                             model->find_ways(options.port != nullptr);
                           });
  size_t work_bytes = least_work_bytes;
  for (int group = 0; group < std::ssize(model->ways_); ++group) {
    const size_t idle_bytes = model->ways_[group].idle_bytes;
    if (idle_bytes > rest.size()) fail_for_memory();
    work_bytes = std::max(work_bytes, model->visit(group, rest.first(idle_bytes),
                                                   rest.subspan(idle_bytes), Purpose::measure));
  }

  work_bytes = aligned(work_bytes);
  loaded.needed_bytes =
      aligned(std::max({to_open, to_verify, own_bytes + arena_bytes + work_bytes}));
  loaded.is_exact = true;
  if (loaded.needed_bytes > block.size()) fail_for_memory();
  model->work_ = rest.subspan(arena_bytes, work_bytes);
  model->keep_groups(rest.first(loaded.needed_bytes - own_bytes),
                     block.subspan(loaded.needed_bytes));
  model->reset_state();
  return model;
}

void PlacedModel::find_ways(bool has_port) {
  const std::vector<Allocation> tensors = verify_in_parts(stored(), linked);
  if (has_port || stored().memory_count() > 1) return;
  for (int group = 0; group < std::ssize(ways_); ++group) {
    const std::unique_ptr<Part> part = load_part(group, linked, port());
    if (!SingleCall::suits(part->program, part->executor.plan().groups[0])) continue;
    const auto [offset, bytes] = idle_part(tensors, group, memory_bytes(0));
    ways_[group] = {static_cast<uint32_t>(offset),
                    static_cast<uint32_t>(std::min(bytes, most_idle_bytes))};
  }
}

// Loads a group and, if that is the purpose, runs it. Returns the bytes of `work` that this takes.
// Measuring and running share this code and begin with empty heaps, so both take the same.
size_t PlacedModel::visit(int group, std::span<std::byte> idle, std::span<std::byte> work,
                          Purpose purpose) {
  return allocating_in(work, [&] {
    if (!idle.empty()) return visit_single_call(group, idle, purpose);
    const std::unique_ptr<Part> part = load_part(group, linked, port());
    if (purpose == Purpose::run) StreamedModel::run(*part);
    current_heap = nullptr;  // What the part holds need not be given back piece by piece.
  });
}

void PlacedModel::visit_single_call(int group, std::span<std::byte> idle, Purpose purpose) {
  const auto call = std::make_unique<SingleCall>();
  Heap heap(idle);
  idle_heap = &heap;
  // The part is not destroyed, but overwritten. It owns nothing but memory once its layer is taken.
  Part& part = *load_part(group, LastingLayers(), call->on(port())).release();
  idle_heap = nullptr;
  call->make_room(part.program, part.executor.plan().groups[0]);
  if (purpose == Purpose::run) StreamedModel::run(part);
  const Layer layer = part.program.take_layer(0);
  call->run(layer);
  current_heap = nullptr;
}

// Loads groups for good, for as long as the spare memory lasts. `least` is idle, and has held each
// group before.
void PlacedModel::keep_groups(std::span<std::byte> least, std::span<std::byte> spare) {
  for (int group = 0; group < std::ssize(ways_); ++group) {
    const size_t bytes = aligned(visit(group, {}, least, Purpose::measure));
    if (bytes > spare.size()) return;
    allocating_in(spare, [&] { ways_[group].kept = load_part(group, linked, port()).release(); });
    spare = spare.subspan(bytes);
  }
}

void PlacedModel::run() {
  begin_run();
  for (int group = 0; group < std::ssize(ways_); ++group) {
    const Way& way = ways_[group];
    if (way.kept != nullptr) {
      StreamedModel::run(*way.kept);
    } else {
      visit(group, {arena_ + way.idle_offset, way.idle_bytes}, work_, Purpose::run);
    }
  }
  end_run();
}

}  // namespace lamina::core
