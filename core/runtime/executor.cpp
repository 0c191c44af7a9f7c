#include "core/runtime/executor.hpp"

#include <algorithm>
#include <utility>

#include "core/base/address_space.hpp"
#include "core/base/process.hpp"
#include "core/graph/frame_formats.hpp"
#include "core/planning/memory_plan.hpp"
#include "core/runtime/linked_features.hpp"

namespace lamina::core {
namespace {

// A group is skipped if it writes to an output that the application has not bound.
bool is_wanted(const LoadedGroup& group) {
  const GroupGeometry::BoundStage& last = group.geometry.stages().back();
  for (int slot = last.first_slot; slot < last.end_slot; ++slot) {
    if (group.geometry.slots()[slot].access->writes() && group.routes[slot].data == nullptr)
      return false;
  }
  return true;
}

// Returns the counts of tiles and the largest boxes. A single stage needs no walk over its tiles.
Tiling boxes_of(const GroupGeometry& geometry, const Dims& tile) {
  if (geometry.stages().size() > 1) return Tiler(geometry).tiling(tile);
  Tiling tiling{tile, tile, {{tile}}};
  for (int axis = 0; axis < tile.size(); ++axis) {
    const int64_t extent = geometry.space().extent[axis];
    tiling.counts[axis] = tile[axis] >= extent ? 1 : ceil_div(extent, tile[axis]);
    tiling.boxes[0].largest[axis] = std::min(tile[axis], extent);
  }
  return tiling;
}

}  // namespace

Executor::Executor(const BoundProgram& program, Plan plan, const lamina_port& port,
                   TileSharing sharing, std::span<std::byte* const> memories)
    : program_(program),
      plan_(std::move(plan)),
      port_(port),
      sharing_(sharing),
      memories_(memories.begin(), memories.end()),
      real_extents_(program.artifact().graph.tensors.size()) {
  check(port.memory != nullptr && port.start != nullptr && port.wait != nullptr,
        "a port needs `memory`, `start` and `wait`");
  for (size_t i = memories.size(); !is_firmware && i < plan_.memories.size(); ++i) {
    const MemoryUse& memory = plan_.memories[i];
    check_addressable(memory.arena_bytes, "the model's arena in {} memory", memory.name);
    void* data =
        port.memory(port.context, static_cast<int32_t>(memories_.size()), memory.arena_bytes);
    check(data != nullptr, "the port does not have {} bytes of {}", memory.arena_bytes,
          memory.name);
    memories_.push_back(static_cast<std::byte*>(data));
  }
  unit_memories_.push_back(memories_[0]);
  check(!links_workers || plan_.units == 1 || port.unit_memory != nullptr,
        "the plan is for {} compute units, but the port has no `unit_memory`", plan_.units);
  for (int unit = 1; links_workers && unit < plan_.units; ++unit) {
    const MemoryUse& nearest = plan_.memories[0];
    void* data = port.unit_memory(port.context, unit, nearest.arena_bytes);
    check(data != nullptr, "the port does not have {} bytes of {} for compute unit {}",
          nearest.arena_bytes, nearest.name, unit);
    unit_memories_.push_back(static_cast<std::byte*>(data));
  }
  groups_.reserve(plan_.groups.size());
  if (!is_firmware && port.compute == nullptr && port.turn == nullptr && port.lifetime == nullptr)
    kept_ = std::make_unique<KeptCalls>();
  for (const Group& group : plan_.groups) {
    const size_t connections = connections_.size();
    load(group);
    if (is_firmware || !kept_) continue;
    kept_->add(groups_.back(), sharing == TileSharing::equal, connections_.size() > connections);
  }
  if (!is_firmware && port.lifetime != nullptr) find_lifetimes();
}

void Executor::load(const Group& group) {
  LoadedGroup& loaded = groups_.emplace_back(
      LoadedGroup{&group, GroupGeometry::link(program_, stage_ids(group)).value()});
  const GroupGeometry& geometry = loaded.geometry;
  const Tiling tiling = boxes_of(geometry, group.tile);
  loaded.counts = tiling.counts;
  loaded.slices = tiling.slice_count(geometry.space());
  loaded.routes.reserve(geometry.slots().size());

  const Graph& graph = program_.artifact().graph;
  for (size_t index = 0; index < geometry.stages().size(); ++index) {
    const GroupGeometry::BoundStage& stage = geometry.stages()[index];
    LoadedGroup::LoadedStage& loaded_stage = loaded.stages.emplace_back();
    if (has_work(*stage.pass, tiling.boxes[index].largest)) {
      loaded_stage.scratch = stage.bound->layer.scratch(stage.id.pass, tiling.boxes[index].largest);
    }
    for (const lamina_tile_buffer& buffer : loaded_stage.scratch)
      loaded_stage.scratch_bytes.push_back(buffer.bytes);
    loaded_stage.real_extent = &unused_extent_;
    for (const TensorId id : stage.bound->layer.node().outputs) {
      const bool is_real = !stage.bound->step->is_copy && id != no_tensor;
      if (is_real && graph[id].bound && graph[id].bound->source == id)
        loaded_stage.real_extent = &real_extents_[id];
    }
    for (int i = stage.first_slot; i < stage.end_slot; ++i) {
      const GroupGeometry::Slot& slot = geometry.slots()[i];
      loaded.routes.push_back(
          route(slot, group.stages[index].buffers[i - stage.first_slot], group));
      if (slot.operand->kind == Operand::Kind::kept && slot.access->writes()) {
        loaded_stage.written_kept |= 1U << slot.operand->index;
      }
      if (slot.place->storage == Place::none) continue;
      const Storage& storage = program_.storages()[slot.place->storage];
      if (storage.kind < Storage::Kind::input) continue;
      const bool is_input = storage.kind == Storage::Kind::input;
      connections_.push_back(
          {&storage, &loaded.routes.back(),
           is_input ? plane_of(graph, storage.index, *slot.place, *slot.operand) : -1});
    }
  }
  for (int worker = static_cast<int>(walkers_.size()); worker < group.workers; ++worker)
    walkers_.push_back(std::make_unique<TileWalker>(port_, plan_, plan_.units > 1 ? worker : 0));
  for (int worker = 0; worker < group.workers; ++worker) walkers_[worker]->make_room(loaded);
}

LoadedGroup::Route Executor::route(const GroupGeometry::Slot& slot, const Buffer& buffer,
                                   const Group& group) {
  const Operand& operand = *slot.operand;
  const Place& place = *slot.place;
  LoadedGroup::Route route{nullptr, place.strides, place.order, buffer};
  bool is_near = memories_.size() == 1 || group.on_application_core;
  if (place.storage == Place::none) {
    route.data = const_cast<std::byte*>(operand.constant);
    route.order = Dims::iota(operand.shape.size());
    route.strides = dense_strides(operand.shape);
    share(operand.constant, byte_count(operand.dtype, operand.shape), false);
  } else if (const Storage& storage = program_.storages()[place.storage];
             storage.kind == Storage::Kind::constant) {
    const Blob& values = program_.artifact().graph[storage.index].data;
    route.data = values.data() + place.offset * size_of(operand.dtype);
    share(values.data(), values.size(), false);
  } else if (storage.kind == Storage::Kind::arena && !slot.is_intermediate()) {
    const Address& address = plan_.addresses[place.storage];
    route.data = memories_[address.memory] + address.offset + place.offset * size_of(operand.dtype);
    is_near = is_near || address.memory == 0;
  }
  route.is_addressable = is_near || !slot.access->is_moved_by_kernel();
  return route;
}

void Executor::find_lifetimes() {
  std::vector<GroupGeometry> geometries;
  for (const LoadedGroup& group : groups_) geometries.push_back(group.geometry);
  lifetimes_.resize(groups_.size());
  for (const Allocation& allocation : find_allocations(program_, geometries)) {
    const int storage = allocation.storages[0];
    const Address& address = plan_.addresses[storage];
    const Span span{memories_[address.memory] + address.offset, program_.storages()[storage].bytes};
    lifetimes_[allocation.first].begin.push_back(span);
    lifetimes_[allocation.last].end.push_back(span);
  }
  for (size_t i = 0; i < groups_.size(); ++i) {
    const Group& group = *groups_[i].group;
    for (int worker = 0; worker < group.workers; ++worker) {
      std::byte* block = block_of(group, worker);
      for (const Buffer& buffer : {group.scratch, group.accumulators}) {
        lifetimes_[i].begin.push_back(
            {block + buffer.offset, buffer.bytes * std::max(buffer.copies, 1)});
      }
      lifetimes_[i].end.push_back({block, group.block_bytes});
    }
  }
}

void Executor::share(const std::byte* data, int64_t bytes, bool writable) const {
  if (is_firmware || port_.share == nullptr) return;  // Firmware shares its whole artifact at once.
  lamina_error error{};
  check(port_.share(port_.context, data, bytes, writable, &error) == LAMINA_OK, "{}", error.text);
}

void Executor::forget_connected_calls() {
  if (!is_firmware && kept_) kept_->forget_connected();
}

void Executor::bind(Storage::Kind kind, int index, std::byte* data, const Dims& strides) {
  forget_connected_calls();
  for (const Connection& connection : connections_) {
    if (connection.storage->kind != kind || connection.storage->index != index) continue;
    connection.route->data = data;
    connection.route->strides = strides;
    if (connection.plane < 0 || data == nullptr) continue;
    const Graph& graph = program_.artifact().graph;
    const Input& input = graph.inputs[index];
    const FramePlane plane = frame_planes(input.preprocessing.format, graph[input.tensor].shape,
                                          strides)[connection.plane];
    connection.route->data += plane.offset;
    connection.route->strides = plane.strides;
  }
}

void Executor::bind_plane(int input, int plane, std::byte* data, const Dims& strides) {
  forget_connected_calls();
  for (const Connection& connection : connections_) {
    if (connection.plane != plane || connection.storage->index != input) continue;
    connection.route->data = data;
    connection.route->strides = strides;
  }
}

void Executor::replace_constant(TensorId constant, std::byte* data) {
  if (!is_firmware && kept_) kept_->forget_all();
  for (LoadedGroup& group : groups_) {
    for (size_t i = 0; i < group.routes.size(); ++i) {
      const GroupGeometry::Slot& slot = group.geometry.slots()[i];
      const bool is_copy = group.geometry.stages()[slot.stage].bound->step->is_copy;
      if (!is_copy && slot.operand->kind == Operand::Kind::input &&
          slot.operand->tensor == constant && slot.place->storage == Place::none) {
        group.routes[i].data = data;
      }
    }
  }
}

void Executor::run_kernels_with(KernelRunner* runner) {
  if (!is_firmware && runner != nullptr) kept_.reset();
  for (int worker = 0; worker < std::ssize(walkers_); ++worker)
    walkers_[worker]->run_kernels_with(runner, worker);
}

void Executor::unbind_all() {
  forget_connected_calls();
  for (const Connection& connection : connections_) connection.route->data = nullptr;
}

void Executor::run(const Recording& recording) {
  if (!is_firmware) begin_recording(recording);
  const bool keeps_calls = !is_firmware && kept_;
  const bool repeats = keeps_calls && recording.trace == nullptr && recording.seconds == nullptr;
  for (size_t i = 0; i < groups_.size(); ++i) {
    if (repeats && kept_->has(i)) {
      repeat_group(i);
      continue;
    }
    const auto tell = [&](std::vector<Span> Lifetimes::*spans, bool live) {
      if (is_firmware || lifetimes_.empty()) return;
      for (const Span& span : lifetimes_[i].*spans)
        port_.lifetime(port_.context, span.data, span.bytes, live);
    };
    tell(&Lifetimes::begin, true);
    if (is_wanted(groups_[i])) {
      run_group(groups_[i], recording);
      if (keeps_calls) kept_->keep(i);
    }
    tell(&Lifetimes::end, false);
  }
  if (!is_firmware) end_recording(recording);
}

std::byte* Executor::block_of(const Group& group, int worker) const {
  if (group.on_application_core) return memories_.back() + group.block_offset;
  if (plan_.units > 1) return unit_memories_[worker] + group.block_offset;
  return memories_[0] + group.block_offset + worker * group.block_bytes;
}

void Executor::run_group(const LoadedGroup& group, const Recording& recording) {
  if (links_workers && group.group->merges) return run_merged(group, recording);
  const TileWalker::Share all{0, group.counts.product()};
  if (links_workers && group.group->workers > 1) return run_workers(group, all, recording);
  walkers_[0]->walk(group, block_of(*group.group, 0), all, recording, kept_frame(group, 0));
}

TileFrame* Executor::kept_frame(const LoadedGroup& group, int worker) const {
  return is_firmware || !kept_ ? nullptr : kept_->frame(&group - groups_.data(), worker);
}

template <class Work>
void Executor::in_parallel(int workers, Work work) {
  if (is_firmware || workers == 1 || port_.parallel == nullptr) {
    for (int worker = 0; worker < workers; ++worker) work(worker);
    return;
  }
  auto guarded_work = [&](int worker) {
    const DefaultFloatMode float_mode;  // A port's threads may be the application's own.
    try {
      work(worker);
    } catch (...) {
      walkers_[worker]->failure = std::current_exception();
    }
  };
  const auto call = [](void* argument, int32_t worker) {
    (*static_cast<decltype(guarded_work)*>(argument))(worker);
  };
  port_.parallel(port_.context, workers, call, &guarded_work);
  std::exception_ptr failure;
  for (int worker = 0; worker < workers; ++worker) {
    if (walkers_[worker]->failure) failure = std::exchange(walkers_[worker]->failure, nullptr);
  }
  if (failure) std::rethrow_exception(failure);
}

void Executor::repeat_group(size_t index) {
  in_parallel(kept_->workers(index), [&](int worker) { kept_->repeat(index, worker); });
}

// The last slice of a series adds what comes only once, such as a bias, and writes the outputs. So
// it runs after the merge.
void Executor::run_merged(const LoadedGroup& group, const Recording& recording) {
  for (int64_t first = 0; first < group.counts.product(); first += group.slices) {
    const int64_t last = first + group.slices - 1;
    run_workers(group, {first, last, true}, recording);
    for (int worker = 1; worker < group.group->workers; ++worker)
      walkers_[0]->merge_from(block_of(*group.group, worker));
    walkers_[0]->walk(group, block_of(*group.group, 0), {last, last + 1}, recording);
  }
}

void Executor::run_workers(const LoadedGroup& group, TileWalker::Share tiles,
                           const Recording& recording) {
  const int workers = group.group->workers;
  next_tile_.store(0, std::memory_order_relaxed);
  // Neighbouring workers both compute the halo of a fused intermediate, and would race to write it
  // into the trace. So while a trace is recorded, the workers run one after the other.
  const auto work = [&](int worker) { walk_share(group, worker, tiles, recording); };
  if (is_firmware || recording.trace == nullptr) return in_parallel(workers, work);
  for (int worker = 0; worker < workers; ++worker) work(worker);
}

void Executor::walk_share(const LoadedGroup& group, int worker, TileWalker::Share tiles,
                          const Recording& recording) {
  TileWalker& walker = *walkers_[worker];
  std::byte* block = block_of(*group.group, worker);
  // A series of slices stays with one worker, unless its accumulators are merged.
  const int64_t step = tiles.is_partial ? 1 : group.slices;
  const int64_t count = (tiles.end - tiles.first) / step, workers = group.group->workers;
  const auto walk = [&](int64_t from, int64_t to) {
    walker.walk(group, block,
                {tiles.first + from * step, tiles.first + to * step, tiles.is_partial}, recording,
                kept_frame(group, worker));
  };
  if (is_firmware || sharing_ == TileSharing::equal) {
    return walk(count * worker / workers, count * (worker + 1) / workers);
  }
  const auto take = [&] { return next_tile_.fetch_add(1, std::memory_order_relaxed); };
  for (int64_t next = take(); next < count; next = take()) walk(next, next + 1);
}

void Executor::begin_recording(const Recording& recording) {
  const Graph& graph = program_.artifact().graph;
  if (recording.seconds != nullptr) {
    for (const auto& walker : walkers_) walker->seconds.assign(program_.steps().size(), 0);
  }
  if (recording.trace == nullptr) return;
  recording.trace->assign(graph.tensors.size(), {});
  for (const BoundStep& bound : program_.steps()) {
    if (bound.step->is_copy) continue;
    for (const TensorId id : bound.layer.node().outputs) {
      if (id != no_tensor) (*recording.trace)[id] = Array::zeros(graph[id].dtype, graph[id].shape);
    }
  }
}

void Executor::end_recording(const Recording& recording) const {
  if (recording.seconds == nullptr) return;
  std::vector<double>& by_node = *recording.seconds;
  by_node.resize(program_.artifact().graph.nodes.size() + 1);
  for (size_t step = 0; step < program_.steps().size(); ++step) {
    const int node = program_.steps()[step].step->node;
    for (const auto& walker : walkers_) {
      (node < 0 ? by_node.back() : by_node[node]) += walker->seconds[step];
    }
  }
}

}  // namespace lamina::core
