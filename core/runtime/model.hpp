// The runtime loads an artifact and executes it. It holds no importer or compiler, so that it stays
// small enough for a board.
//
// A Model is a loaded artifact whose layers are bound to plugins. It never changes, so threads may
// share it. A Context has the memory and threads for one run at a time. Inside a context, the
// Executor runs the plan's groups in order, and a TileWalker takes each worker through its tiles.
//
// The executor reaches memories, DMA and cores only through a port, the table of functions in
// lamina/port.h. So one executor serves the host, the simulator and real devices, and what the
// simulator checks is the code that a device runs.
// - All memory is allocated when a context is made or a buffer is bound. A run on bound buffers
//   allocates nothing, unless it fails or is recorded.
// - A stored plan is verified against the layers before it runs.
// - With exact kernels, the outputs do not depend on the plan, the port or the number of threads.
//
// To add a port, describe the device in a target file, fill in a lamina_port (see lamina/port.h)
// and pass it to lamina_context_create_on_port(). Nothing in the core changes. linux/host_port.cpp
// is the shortest example, and simulator/device.cpp has transfers that complete later. The folder
// linux/ also holds the host's planner and the C API.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/artifact/artifact.hpp"
#include "core/graph/frame_formats.hpp"
#include "core/graph/image_fit.hpp"
#include "core/graph/state.hpp"
#include "core/registry/registry.hpp"
#include "core/runtime/bound_buffer.hpp"
#include "lamina/port.h"

namespace lamina::core {

class BoundProgram;
class Executor;
class HostPort;
class KernelRunner;

// These describe the inputs and outputs as applications see them. The names point into the
// artifact.
std::vector<lamina_io> describe_inputs(const Artifact& artifact);
std::vector<lamina_io> describe_outputs(const Artifact& artifact);

// Fails if the port names another target than the one that an artifact was planned for.
void check_target(std::string_view planned, const lamina_port& port);

// An artifact whose layers are bound to plugins, with its schedule verified against them. It never
// changes, and serves any number of contexts on any threads.
class Model {
 public:
  enum class Kernels { portable, tuned };

  Model(Artifact artifact, const Registry& registry, Kernels kernels = Kernels::tuned);
  Model(const Model&) = delete;
  ~Model();

  const Artifact& artifact() const { return artifact_; }
  const Registry& registry() const { return registry_; }
  const BoundProgram& program() const { return *program_; }
  Kernels kernels() const { return kernels_; }
  Isa isa() const { return isa_; }
  const std::vector<lamina_io>& inputs() const { return inputs_; }
  const std::vector<lamina_io>& outputs() const { return outputs_; }

  // These three are for an input that takes a camera's frames, and fail for any other. They and the
  // context's functions for frames are defined in frames.cpp.
  lamina_frame frame(int input) const;
  // How the model fits that part of a frame, or the whole frame, to the network. Fails for a crop
  // that cannot be set.
  ImageFit fit(int input, const std::optional<Rect>& crop) const;
  // Returns the artifact with the crop built in, for an executor that has no context.
  Artifact cropped(int input, const Rect& crop, Artifact artifact) const;

 private:
  Artifact artifact_;
  Registry registry_;
  Kernels kernels_;
  Isa isa_;
  std::unique_ptr<BoundProgram> program_;
  std::vector<lamina_io> inputs_, outputs_;
};

// What a run can record, at the price of time and memory.
struct Recording {
  // Receives the outputs of the layers that ran, by tensor id. Views and concatenations are not
  // computed, so their entries stay empty.
  std::vector<Array>* trace = nullptr;
  // Each node's time in seconds, averaged over the workers, is added to its entry. An extra entry
  // at the end takes the copies to and from the application's buffers.
  std::vector<double>* seconds = nullptr;
};

// The memory and threads of one run at a time. See runtime.h.
class Context {
 public:
  // Plans for the host and runs on it. 0 threads means one per core. This constructor is defined in
  // linux/host_context.cpp.
  Context(std::shared_ptr<const Model> model, int threads);
  // Runs the stored plan on a port, with the portable kernels or with those that `tune` returns.
  using Tune = std::unique_ptr<KernelRunner>(const Model& portable);
  Context(std::shared_ptr<const Model> model, const lamina_port& port, Tune* tune = nullptr);
  ~Context();

  const Model& model() const { return *model_; }
  int threads() const { return threads_; }
  const Plan& plan() const;

  // Strides are in bytes; null means dense.
  void bind_input(int index, const void* data, const int64_t* strides = nullptr);
  void bind_output(int index, void* data, const int64_t* strides = nullptr);
  void bind_raw_output(int index, void* data, const int64_t* strides = nullptr);
  void bind_planes(int index, std::span<const lamina_plane> planes);
  void set_crop(int index, const std::optional<Rect>& crop);
  // The fit of the present crop, which maps boxes back to the frame.
  ImageFit fit(int index) const;
  void run(const Recording& recording = {});
  Dims real_shape(int output) const;
  // What the next run begins with. It may be changed between runs.
  const StateArrays& state() const { return state_; }

  // Binds the inputs and new output arrays, runs, and unbinds them. Outputs are cut to their real
  // size. With `raw`, an output that is converted from integers gives those integers.
  std::vector<Array> run(std::span<const Array> inputs, bool raw = false,
                         const Recording& recording = {});

 private:
  // What the application has set for an input that takes frames.
  struct FrameState {
    std::array<BoundBuffer, FramePlanes::most> planes;  // Null unless they were bound one by one.
    std::optional<Rect> crop;
    Blob placement;  // Takes the place of the layer's constant, once a crop has been set.
  };

  void bind(Storage::Kind kind, int index, const void* data, const int64_t* strides);
  bool overlaps_an_output(const BoundBuffer& input) const;
  void connect_inputs();
  void bind_state();
  void unbind_all();

  std::shared_ptr<const Model> model_;
  std::vector<BoundBuffer> inputs_{model_->inputs().size()};
  // Two for each output: its real values, then its raw integers.
  std::vector<BoundBuffer> outputs_{2 * model_->outputs().size()};
  // Tiles of an output are written while others of an input are still to be read. So a run begins
  // by copying each input that shares memory with an output.
  std::vector<Blob> input_copies_{model_->inputs().size()};
  std::vector<FrameState> frames_{model_->inputs().size()};
  // A run reads the first and writes the second, which is then copied back. Swapping the two would
  // save that copy, but a port would have to be told of its buffers anew before each run.
  StateArrays state_ = initial_state(model_->artifact().graph);
  StateArrays next_state_ = initial_state(model_->artifact().graph);
  bool is_state_bound_ = false;
  int threads_ = 1;
  // A shared_ptr stores its deleter, so only linux/ needs the definition of HostPort.
  std::shared_ptr<HostPort> host_;
  std::shared_ptr<KernelRunner> tuned_;
  std::unique_ptr<Executor> executor_;
};

}  // namespace lamina::core
