#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "core/runtime/kept_calls.hpp"
#include "core/runtime/tile_walker.hpp"

namespace lamina::core {

// How the workers of a group divide its tiles.
enum class TileSharing {
  // Each worker has an equal run of them. It gets the same part of one layer after another, which
  // is then still in its cache.
  equal,
  // A worker takes one more whenever it is free, so that a slow core takes fewer. The tiles must be
  // independent of each other, as the host's are.
  on_demand,
};

// Runs a plan on a port. The host, the simulator and real devices all use this one executor.
class Executor {
 public:
  // The plan must have been verified against the program. Firmware gives the plan's memories, and
  // otherwise the port is asked for them.
  Executor(const BoundProgram& program, Plan plan, const lamina_port& port,
           TileSharing sharing = TileSharing::equal, std::span<std::byte* const> memories = {});
  Executor(const Executor&) = delete;

  const Plan& plan() const { return plan_; }
  // Strides are in elements. A group that writes to an output that is not bound is skipped.
  void bind(Storage::Kind kind, int index, std::byte* data, const Dims& strides);
  // Gives one plane of an input's frame a place of its own, until the input is bound again.
  void bind_plane(int input, int plane, std::byte* data, const Dims& strides);
  void unbind_all();
  // Makes the layers read a constant from other memory, which must have been shared.
  void replace_constant(TensorId constant, std::byte* data);
  // Has the runner compute every tile, unless it is null.
  void run_kernels_with(KernelRunner* runner);
  // Tells the port of memory outside the arena that transfers and kernels will touch.
  void share(const std::byte* data, int64_t bytes, bool writable) const;
  void run(const Recording& recording);
  int64_t real_extent(TensorId bound_source) const { return real_extents_[bound_source]; }

 private:
  struct Span {
    std::byte* data;
    int64_t bytes;
  };
  // The memory that comes into use before a group, and the memory that falls out of use after it.
  struct Lifetimes {
    std::vector<Span> begin, end;
  };
  struct Connection {
    const Storage* storage;
    LoadedGroup::Route* route;
    int plane;  // As plane_of() gives it.
  };

  void load(const Group& group);
  LoadedGroup::Route route(const GroupGeometry::Slot& slot, const Buffer& buffer,
                           const Group& group);
  void find_lifetimes();
  void run_group(const LoadedGroup& group, const Recording& recording);
  void repeat_group(size_t index);
  void run_merged(const LoadedGroup& group, const Recording& recording);
  // Has each worker walk its share of those tiles, and returns when all have finished.
  void run_workers(const LoadedGroup& group, TileWalker::Share tiles, const Recording& recording);
  // Calls work(worker) on a thread for each worker, and rethrows a failure.
  template <class Work>
  void in_parallel(int workers, Work work);
  void walk_share(const LoadedGroup& group, int worker, TileWalker::Share tiles,
                  const Recording& recording);
  // Returns the frame in which a worker's call is kept, or null.
  TileFrame* kept_frame(const LoadedGroup& group, int worker) const;
  void forget_connected_calls();
  std::byte* block_of(const Group& group, int worker) const;
  void begin_recording(const Recording& recording);
  void end_recording(const Recording& recording) const;

  const BoundProgram& program_;
  Plan plan_;
  lamina_port port_;
  TileSharing sharing_;
  std::vector<std::byte*> memories_;
  std::vector<std::byte*> unit_memories_;  // Each compute unit's nearest memory.
  std::vector<LoadedGroup> groups_;
  std::vector<Lifetimes> lifetimes_;
  std::vector<Connection> connections_;  // The routes that lead to the application's buffers.
  std::vector<int64_t> real_extents_;    // By tensor.
  int64_t unused_extent_ = 0;
  std::vector<std::unique_ptr<TileWalker>> walkers_;
  // Null in firmware, which has no RAM for it, and wherever the port or a runner must see each
  // call.
  std::unique_ptr<KeptCalls> kept_;
  alignas(apart_from_other_threads) std::atomic<int64_t> next_tile_{
      0};  // For TileSharing::on_demand.
};

}  // namespace lamina::core
