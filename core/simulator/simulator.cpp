#include "core/simulator/simulator.hpp"

#include "core/simulator/device.hpp"

namespace lamina::core {
namespace {

// Returns the artifact's target, unless the stored plan asks of it what it does not have.
Target target_of(const Model& model) {
  const Artifact& artifact = model.artifact();
  Target target = parse_target(artifact.target_text, "the artifact's target");
  const Plan& plan = artifact.program.plan;
  bool matches = plan.memories.size() == target.memories.size() && plan.units == target.units &&
                 (plan.units == 1 || plan.dma_channels == target.dma.channels);
  for (const Group& group : plan.groups) {
    matches = matches && (!group.on_application_core || target.application_core);
    for (const Stage& stage : group.stages) {
      matches = matches && (group.on_application_core ||
                            target.accelerates(model.program().steps()[stage.step]));
    }
  }
  check(matches, "the stored schedule was not made for the artifact's target");
  return target;
}

bool has_kernel_transfers(const BoundProgram& program) {
  for (const StageId stage : program.stages()) {
    for (const Access& access : program.steps()[stage.step].flow.passes[stage.pass].accesses) {
      if (access.is_moved_by_kernel()) return true;
    }
  }
  return false;
}

}  // namespace

Prediction simulate(const Artifact& artifact, const Registry& registry, bool with_timeline,
                    std::span<const Array> inputs) {
  const auto model = std::make_shared<const Model>(artifact, registry, Model::Kernels::portable);
  const bool depends_on_data = has_kernel_transfers(model->program());
  SimulatedDevice device(target_of(*model), depends_on_data);
  Timeline timeline(model->program(), device.target(), with_timeline);
  Context context(model, device.port());
  std::vector<Array> zeros;
  for (size_t i = 0; inputs.empty() && i < model->inputs().size(); ++i)
    zeros.push_back(Array::zeros(DType{model->inputs()[i].dtype}, model->inputs()[i].shape));
  device.reset(&timeline);
  context.run(inputs.empty() ? zeros : inputs);
  Prediction prediction = std::move(timeline).finish();
  prediction.depends_on_data = depends_on_data;
  return prediction;
}

Simulator::Simulator(const Artifact& artifact, const Registry& registry) {
  const auto model = std::make_shared<const Model>(artifact, registry, Model::Kernels::portable);
  device_ = std::make_unique<SimulatedDevice>(target_of(*model));
  context_ = std::make_unique<Context>(model, device_->port());
}

Simulator::~Simulator() = default;

std::vector<Array> Simulator::run(std::span<const Array> inputs, bool raw,
                                  const Recording& recording) {
  device_->reset();
  return context_->run(inputs, raw, recording);
}

}  // namespace lamina::core
