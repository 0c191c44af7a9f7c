#include "core/simulator/simulator.hpp"

#include "core/simulator/device.hpp"

namespace lamina::core {
namespace {

Target target_of(const Artifact& artifact) {
  Target target = parse_target(artifact.target_text, "the artifact's target");
  const Plan& plan = artifact.program.plan;
  bool matches = plan.memories.size() == target.memories.size();
  for (const Group& group : plan.groups)
    matches = matches && (!group.on_application_core || target.application_core);
  check(matches, "the stored schedule was not made for the artifact's target");
  return target;
}

bool has_fetches(const BoundProgram& program) {
  for (const StageId stage : program.stages()) {
    for (const Access& access : program.steps()[stage.step].flow.passes[stage.pass].accesses) {
      if (access.mode == LAMINA_ACCESS_FETCH) return true;
    }
  }
  return false;
}

}  // namespace

Prediction simulate(const Artifact& artifact, const Registry& registry, bool with_timeline) {
  const auto model = std::make_shared<const Model>(artifact, registry, Model::Kernels::portable);
  SimulatedDevice device(target_of(artifact), has_fetches(model->program()));
  Timeline timeline(model->program(), device.target(), with_timeline);
  Context context(model, device.port());
  std::vector<Array> inputs;
  for (const lamina_io& input : model->inputs())
    inputs.push_back(Array::zeros(DType{input.dtype}, input.shape));
  device.reset(&timeline);
  context.run(inputs);
  return std::move(timeline).finish();
}

Simulator::Simulator(const Artifact& artifact, const Registry& registry)
    : device_(std::make_unique<SimulatedDevice>(target_of(artifact))),
      context_(std::make_unique<Context>(
          std::make_shared<const Model>(artifact, registry, Model::Kernels::portable),
          device_->port())) {}

Simulator::~Simulator() = default;

std::vector<Array> Simulator::run(std::span<const Array> inputs, bool raw,
                                  const Recording& recording) {
  device_->reset();
  return context_->run(inputs, raw, recording);
}

}  // namespace lamina::core
