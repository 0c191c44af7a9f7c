// planning/ holds what the scheduler and the runtime share. The host plans its own tiles when it
// makes a context, so this code ships on a board, while the scheduler's search does not.
//
// The parts build on each other in this order:
// - BoundProgram, in this file, gives each step of a program its layer and its dataflow.
// - GroupGeometry links stages into a group, and finds the regions that one tile touches.
// - Tiler sums those regions up over all tiles, and lays out the group's buffers.
// - memory_plan.hpp finds the tensors' lifetimes, and packs the tensors into a memory.
// - transfer.hpp turns the copy of a region into DMA descriptors.
// - verify_plan.hpp checks a stored plan, which is not trusted, with the same geometry.
//
// Nothing here chooses groups or tiles. That is left to compiler/schedule for a target, and to
// runtime/linux/host_plan.hpp for the host. Since both planners and the executor use one geometry,
// they agree on the size of every buffer.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "core/artifact/artifact.hpp"
#include "core/base/process.hpp"
#include "core/registry/registry.hpp"

namespace lamina::core {

// A step with its layer.
struct BoundStep {
  const Step* step;
  Layer layer;
  Dataflow flow;
  // Whether the layer may write its output 0 over an input.
  bool in_place = false;
  // The placement, if the layer has LAMINA_TRAIT_READS_FRAME.
  TensorId placement = no_tensor;
};

// One pass of one step.
struct StageId {
  int step = 0, pass = 0;
};

// The layers of a program's steps. The constructor checks that every operand lies inside its
// storage, in a layout that its layer accepts. It does not look at the plan. The artifact must
// outlive this object.
class BoundProgram {
 public:
  // If an instruction set is given, the layers are prepared for it.
  BoundProgram(const Artifact& artifact, const LayerSource& source, std::optional<Isa> isa = {});
  // Binds an artifact again that has passed the checks before. The result serves only to execute
  // the stored plan, since it lacks what the layers' traits say.
  struct Verified {};
  BoundProgram(const Artifact& artifact, const LayerSource& source, Verified);

  const Artifact& artifact() const { return artifact_; }
  const std::vector<Storage>& storages() const { return artifact_.program.storages; }
  const std::vector<BoundStep>& steps() const { return steps_; }
  // Afterwards the program is of no further use.
  Layer take_layer(int step) { return std::move(steps_[step].layer); }
  // Every pass of every step, in the order in which they run.
  std::vector<StageId> stages() const;
  // How many accesses of all passes touch the storage.
  int access_count(int storage) const { return access_counts_[storage]; }

  // Most hooks may not be called from two threads at once. Hold this mutex while planning from a
  // program that other threads may use.
  ForkSafeMutex& hook_mutex() const { return hook_mutex_; }

 private:
  void count_accesses();

  const Artifact& artifact_;
  std::vector<BoundStep> steps_;
  std::vector<int> access_counts_;
  mutable ForkSafeMutex hook_mutex_;
};

// Makes the layer for a node of a stored graph. Fails unless the stored outputs match the shape
// hook's answer, since the layer's other hooks rely on that.
Layer load_layer(const Graph& graph, const Node& node, const LayerSource& source);
// The same for a step, which may be a copy that the schedule added. The artifact must outlive it.
Layer load_layer(const Artifact& artifact, const Step& step, const LayerSource& source);

// Returns which plane of a frame an operand in the storage of that input is, or -1 if it is the
// whole input or no plane of it.
int plane_of(const Graph& graph, int input, const Place& place, const Operand& operand);

}  // namespace lamina::core
