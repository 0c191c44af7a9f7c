#pragma once

#include <array>
#include <exception>
#include <vector>

#include "core/base/attempt.hpp"
#include "core/planning/tiling.hpp"
#include "core/registry/tile_frame.hpp"
#include "core/runtime/dma_queue.hpp"
#include "core/runtime/kernel_runner.hpp"
#include "core/runtime/model.hpp"

namespace lamina::core {

// Aligning to this keeps threads from sharing a cache line. Firmware has none, and no RAM to spare.
inline constexpr size_t apart_from_other_threads = is_firmware ? 8 : 128;

// A group whose operands have addresses.
struct LoadedGroup {
  // Where a slot's whole tensor lies, and its buffer if it has one.
  struct Route {
    std::byte* data = nullptr;
    Dims strides, order;
    Buffer buffer;
    bool is_addressable = true;  // False for an operand that a kernel can reach only by DMA.
  };
  struct LoadedStage {
    std::vector<lamina_tile_buffer> scratch;
    std::vector<int64_t> scratch_bytes;
    uint32_t written_kept = 0;
    int64_t* real_extent = nullptr;
  };

  const Group* group;
  GroupGeometry geometry;
  Dims counts;
  int64_t slices = 1;               // The tiles in each series.
  std::vector<Route> routes;        // By slot.
  std::vector<LoadedStage> stages;  // By stage.
};

// Takes one worker through its share of a group's tiles. While a kernel runs, the next tile's
// operands are copied in and the previous tile's results are copied out. An operand whose region is
// the same as in the previous tile is not transferred again, and a stage whose box is the same is
// not computed again.
class alignas(apart_from_other_threads) TileWalker final : private KernelDma {
 public:
  // The tiles from `first` up to `end`. A partial share is some slices of a reduction that is
  // merged later: it starts accumulators of its own, and leaves the outputs to the last slice.
  struct Share {
    int64_t first = 0, end = 0;
    bool is_partial = false;
  };

  TileWalker(const lamina_port& port, const Plan& plan, int unit)
      : port_(port), plan_(plan), unit_(unit), queue_(port, plan, unit) {}

  // After this, walking the group allocates nothing.
  void make_room(const LoadedGroup& group);
  // Computes the share, with its buffers in that block. If there is a `frame`, the arguments of the
  // last call remain in it.
  void walk(const LoadedGroup& group, std::byte* block, Share share, const Recording& recording,
            TileFrame* frame = nullptr);
  // Merges the accumulators in another worker's block into those of the partial share that this
  // walker has just computed.
  void merge_from(const std::byte* other_block);
  void run_kernels_with(KernelRunner* runner, int worker) {
    runner_ = runner;
    worker_ = worker;
  }

  std::vector<double> seconds;  // The time spent in each step, if the recording asks for it.
  // The exception that walk() threw on a pool's thread, for the executor to rethrow.
  std::exception_ptr failure;

 private:
  // Whether a slot's region differs from the previous tile's, and which copy of its buffer holds
  // it.
  struct Use {
    bool has_moved = true;
    int copy = 0;
    int shift = 0;  // Where the region begins in the buffer: its address modulo the DMA alignment.
  };
  // One tile, and the work that it needs. The walker holds the current tile and the next.
  struct Position {
    int64_t index = 0;
    GroupGeometry::Tile tile;
    std::vector<bool> runs;  // By stage.
    std::vector<Use> uses;   // By slot.
  };

  Box box_of(int64_t index) const;
  void move_to(int64_t index, const Position* previous, Position& position) const;
  void compute(int stage, const Position& position, const Position* next);
  void bind(int slot, const Position& position);
  void run_kernel(int stage, const Position& position);
  void call_kernel();
  void record(int slot, const Position& position);

  // Where a slot's region lies in its whole tensor, and in its buffer.
  std::byte* home_of(int slot, const Position& position) const;
  std::byte* buffer_of(int slot, const Position& position) const;
  // Tells the port that a buffer's old content is dead, and how many bytes the new region takes.
  void claim(int slot, const Position& position);
  void transfer(int slot, const Position& position);
  void await(int slot, int copy);
  // Tells the port which layer and tile the next transfers and waits belong to.
  void take_turn(int stage, int64_t tile) const;
  int64_t start(const KernelTransfer& transfer) override;
  void wait(int64_t ticket) override;

  const lamina_port& port_;
  const Plan& plan_;
  int unit_;
  DmaQueue queue_;
  const LoadedGroup* group_ = nullptr;
  const Recording* recording_ = nullptr;
  std::byte* block_ = nullptr;
  Share share_;
  // The stage and the tile whose kernel is running, and the ticket of its last transfer.
  int stage_ = 0;
  const Position* position_ = nullptr;
  int64_t kernel_ticket_ = no_ticket;
  KernelRunner* runner_ = nullptr;
  int worker_ = 0;
  TileFrame own_frame_;
  TileFrame* frame_ = nullptr;
  std::array<Position, 2> positions_;
  std::vector<std::array<int64_t, 2>> tickets_;  // By slot and copy.
  // An exception from wait(), which has no way to report it to the kernel.
  std::exception_ptr pending_failure_;
};

}  // namespace lamina::core
