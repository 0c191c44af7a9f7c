#pragma once

#include <memory>
#include <vector>

#include "core/runtime/tile_walker.hpp"

namespace lamina::core {

// Keeps the arguments of kernels from one run to the next.
//
// In most groups of a host's plan, each worker makes a single call, on tensors that stay where they
// are. Working its arguments out again would take a tenth of the time of a small network. In a
// large one it would wait for all of the plan's data, which the weights have pushed out of the
// cache. So the walker fills a frame that belongs to the group, and later runs only repeat the
// call.
class KeptCalls {
 public:
  // Adds the plan's next group. It `is_connected` if it touches the application's buffers. It gets
  // frames only if each worker has one call, without transfers, and the same one in each run.
  void add(const LoadedGroup& group, bool has_fixed_shares, bool is_connected);

  // Returns the frame that a worker should fill, or null if the group has none.
  TileFrame* frame(size_t group, int worker) const;
  // Notes that the group's workers have filled their frames.
  void keep(size_t group);
  bool has(size_t group) const { return group < groups_.size() && groups_[group].is_kept; }
  int workers(size_t group) const { return groups_[group].workers; }
  void repeat(size_t group, int worker) const;

  // The first is for a change of the application's buffers, and the second for any other address.
  void forget_connected();
  void forget_all();

 private:
  struct Calls {
    std::unique_ptr<TileFrame[]> frames;
    int workers = 0;
    bool is_kept = false;
  };

  std::vector<Calls> groups_;
  std::vector<size_t> connected_;
};

}  // namespace lamina::core
