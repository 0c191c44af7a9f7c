#include "core/runtime/linux/tuned_layers.hpp"

#include <algorithm>

#include "core/base/huge_page_pool.hpp"
#include "core/planning/tiling.hpp"
#include "core/registry/isa.hpp"

namespace lamina::core {
namespace {

// The boxes that a plan gives one pass.
struct PlannedPass {
  Dims largest;
  // Set if each box begins at a multiple of `largest`, as in the stage that a group loops over.
  bool is_regular = false;
};

std::vector<std::vector<PlannedPass>> planned_passes(const BoundProgram& program,
                                                     const Plan& plan) {
  std::vector<std::vector<PlannedPass>> steps(program.steps().size());
  for (const Group& group : plan.groups) {
    const GroupGeometry geometry = GroupGeometry::link(program, stage_ids(group)).value();
    const Tiling tiling = Tiler(geometry).tiling(group.tile);
    for (size_t i = 0; i < group.stages.size(); ++i) {
      steps[group.stages[i].step].push_back(
          {tiling.boxes[i].largest, i + 1 == group.stages.size()});
    }
  }
  return steps;
}

bool moves_operands(const Dataflow& flow) {
  return std::ranges::any_of(flow.passes, [](const Pass& pass) {
    return std::ranges::any_of(pass.accesses,
                               [](const Access& access) { return access.is_moved_by_kernel(); });
  });
}

bool keeps_granules(const PlannedPass& planned, const Pass& verified, const Pass& prepared) {
  for (int axis = 0; axis < verified.extent.size(); ++axis) {
    const int64_t granule = prepared.granule[axis], extent = planned.largest[axis];
    const bool is_kept =
        verified.granule[axis] % granule == 0 ||
        (planned.is_regular && (extent >= verified.extent[axis] || extent % granule == 0));
    if (!is_kept) return false;
  }
  return true;
}

bool is_sliced(const PlannedPass& planned, const Pass& pass) {
  for (int axis = 0; axis < pass.extent.size(); ++axis) {
    if (!pass.is_parallel(axis) && planned.largest[axis] < pass.extent[axis]) return true;
  }
  return false;
}

class TunedLayers final : public KernelRunner {
 public:
  TunedLayers(const Model& model, Isa isa) : program_(model.program()) {
    const Plan& plan = model.artifact().program.plan;
    const auto planned = planned_passes(program_, plan);
    HugePagePool pool;
    for (size_t i = 0; i < planned.size(); ++i) {
      steps_.push_back(tuned_step(model, program_.steps()[i], planned[i], isa, pool));
    }
    for (const Group& group : plan.groups) {
      while (std::ssize(workers_) < group.workers) {
        workers_.push_back({Blob::zeros(workspace_bytes_ + LAMINA_OVERREAD_BYTES),
                            std::vector<void*>(most_buffers_),
                            std::vector<int64_t>(most_buffers_)});
      }
    }
  }

  void run(int step, int worker, const lamina_tile& planned) override {
    const std::optional<TunedStep>& tuned = steps_[step];
    if (!tuned) return program_.steps()[step].layer.run(planned);
    const std::vector<lamina_tile_buffer>& buffers = tuned->scratch[planned.pass];
    Worker& own = workers_[worker];
    std::byte* spare = own.workspace.data();
    for (int i = 0; i < std::ssize(buffers); ++i) {
      const lamina_tile_buffer& buffer = buffers[i];
      const bool suffices = i < planned.scratch_count && buffer.bytes <= planned.scratch_bytes[i] &&
                            reinterpret_cast<uintptr_t>(planned.scratch[i]) % buffer.alignment == 0;
      own.scratch[i] = suffices ? planned.scratch[i] : spare;
      own.scratch_bytes[i] = buffer.bytes;
      spare += round_up(buffer.bytes, alignment);
    }
    lamina_tile tile = planned;
    tile.isa = static_cast<lamina_isa>(tuned->layer.isa());
    tile.scratch_count = static_cast<int32_t>(buffers.size());
    tile.scratch = own.scratch.data();
    tile.scratch_bytes = own.scratch_bytes.data();
    tuned->layer.run(tile);
  }

 private:
  struct TunedStep {
    Layer layer;
    std::vector<std::vector<lamina_tile_buffer>> scratch;  // By pass.
  };
  struct Worker {
    Blob workspace;
    std::vector<void*> scratch;
    std::vector<int64_t> scratch_bytes;
  };

  std::optional<TunedStep> tuned_step(const Model& model, const BoundStep& verified,
                                      const std::vector<PlannedPass>& planned, Isa isa,
                                      HugePagePool& pool) {
    if (planned.empty()) return std::nullopt;
    TunedStep tuned{load_layer(model.artifact(), *verified.step, model.registry())};
    const bool takes_slices = tuned.layer.prepare(isa, &planned[0].largest, &pool);
    const Dataflow flow = tuned.layer.dataflow();
    if (flow.passes.size() != planned.size() || (!takes_slices && moves_operands(flow)))
      return std::nullopt;
    for (int pass = 0; pass < std::ssize(planned); ++pass) {
      if (!keeps_granules(planned[pass], verified.flow.passes[pass], flow.passes[pass]) ||
          (!takes_slices && is_sliced(planned[pass], flow.passes[pass]))) {
        return std::nullopt;
      }
      std::vector<lamina_tile_buffer>& buffers = tuned.scratch.emplace_back();
      if (!has_work(flow.passes[pass], planned[pass].largest)) continue;
      buffers = tuned.layer.scratch(pass, planned[pass].largest);
      int64_t total = 0;
      for (const lamina_tile_buffer& buffer : buffers) total += round_up(buffer.bytes, alignment);
      workspace_bytes_ = std::max(workspace_bytes_, total);
      most_buffers_ = std::max(most_buffers_, buffers.size());
    }
    return tuned;
  }

  const BoundProgram& program_;
  std::vector<std::optional<TunedStep>> steps_;
  std::vector<Worker> workers_;
  int64_t workspace_bytes_ = 0;
  size_t most_buffers_ = 0;
};

}  // namespace

std::unique_ptr<KernelRunner> tune_for_stored_plan(const Model& model) {
  const Isa isa = host_isa();
  if (isa == Isa::scalar) return nullptr;
  return std::make_unique<TunedLayers>(model, isa);
}

}  // namespace lamina::core
