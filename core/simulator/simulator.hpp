// The simulator runs an artifact's stored plan on a model of its target. It is a port (device.hpp)
// under the runtime's own executor, so it sees exactly the transfers and jobs that a device would.
//
// It has two uses. Simulator computes the outputs, and tracks the state of every byte of the
// device's memories (memories.hpp) to catch a schedule or a kernel that would fail on hardware.
// simulate() predicts latency and traffic, by keeping time (timeline.hpp) with the target's cost
// model.
//
// Kernels run as portable code on the host, and no instruction of the device is emulated. So
// outputs and byte counts are real, but times are estimates.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/runtime/model.hpp"
#include "core/target/target.hpp"

namespace lamina::core {

// What a run would cost on the target. Times are estimates; bytes are counted.
struct Prediction {
  // A layer, or a copy that the schedule added.
  struct Row {
    std::string name, op;
    int node = -1;  // For a copy: the node that needs it, if any.
    int group = 0;  // Rows of one group are computed depth-first, tile by tile.
    int64_t tiles = 0;
    double cycles = 0;  // Its share of the latency: computing, and waiting for its transfers.
    double compute_cycles = 0, transfer_cycles = 0;
    int64_t ddr_bytes = 0;
    int64_t scratchpad_bytes = 0;  // The size of its group's tile buffers.
    bool on_application_core = false;
    int units = 1;  // The compute units that share its tiles.

    bool is_transfer_bound() const { return transfer_cycles > compute_cycles; }
  };
  struct Event {
    int row = 0;
    int lane = 0;               // See lane_name().
    double begin = 0, end = 0;  // In cycles.
    int64_t bytes = 0;
  };

  double cycles = 0, latency_ms = 0;
  int64_t ddr_bytes = 0;
  int64_t ddr_bytes_min = 0;  // The least possible traffic: each input, output and constant, once.
  // The bytes of all transfers, and those of them that the DMA engine's alignment left to the core.
  int64_t moved_bytes = 0, unaligned_bytes = 0;
  bool depends_on_data = false;  // A kernel starts transfers of its own.
  std::vector<Row> rows;
  std::vector<Event> timeline;  // Only if asked for.
};

// Walks the artifact's schedule without computing anything, unless a layer's transfers depend on
// data: then it runs on `inputs`, or on zeros if there are none. To compare targets, schedule() the
// graph for each.
Prediction simulate(const Artifact& artifact, const Registry& registry, bool with_timeline = false,
                    std::span<const Array> inputs = {});

// Each compute unit has a lane for its work, one that only the first unit uses, for the application
// core, and one for each of its DMA channels.
inline int lanes_per_unit(const Target& target) { return 2 + target.dma.channels; }
std::string lane_name(const Target& target, int lane);

// Returns the prediction's timeline in Chrome's trace format.
std::string chrome_trace(const Prediction& prediction, const Target& target);

class SimulatedDevice;

// Runs an artifact and performs every transfer, into memories of the target's sizes. At an access
// that would go wrong on hardware, it stops with an Error that names the layer, the tile and the
// address.
class Simulator {
 public:
  Simulator(const Artifact& artifact, const Registry& registry);
  ~Simulator();

  // As Context::run().
  std::vector<Array> run(std::span<const Array> inputs, bool raw = false,
                         const Recording& recording = {});
  const StateArrays& state() const { return context_->state(); }

 private:
  std::unique_ptr<SimulatedDevice> device_;
  std::unique_ptr<Context> context_;
};

}  // namespace lamina::core
