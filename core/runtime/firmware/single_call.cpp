#include "core/runtime/firmware/single_call.hpp"

namespace lamina::core {

bool SingleCall::suits(const BoundProgram& program, const Group& group) {
  if (group.stages.size() != 1 || group.scratch.bytes > 0) return false;
  const Stage& stage = group.stages[0];
  const BoundStep& bound = program.steps()[stage.step];
  const Pass& pass = bound.flow.passes[stage.pass];
  for (size_t i = 0; i < pass.accesses.size(); ++i) {
    const Access& access = pass.accesses[i];
    const TensorId id = bound.flow.operands[access.operand].tensor;
    // The executor keeps the real extent that a kernel finds.
    const bool finds_extent = access.writes() && id != no_tensor && !bound.step->is_copy &&
                              program.artifact().graph[id].bound;
    const bool is_plain = access.mode == LAMINA_ACCESS_READ || access.mode == LAMINA_ACCESS_WRITE;
    if (stage.buffers[i].copies > 0 || !is_plain || finds_extent) return false;
  }
  return group.tile == pass.extent && bound.layer.scratch(stage.pass, pass.extent).empty();
}

lamina_port SingleCall::on(lamina_port port) {
  port.context = this;
  port.compute = [](void* self, const lamina_job* job, lamina_error*) -> lamina_status {
    static_cast<SingleCall*>(self)->take_down(*job->tile);
    return LAMINA_OK;
  };
  return port;
}

void SingleCall::make_room(const BoundProgram& program, const Group& group) {
  const Dataflow& flow = program.steps()[group.stages[0].step].flow;
  views_.reserve(std::ranges::count(flow.operands, false, &Operand::is_parameter));
  pointers_.resize(flow.input_count + flow.output_count + flow.kept_count);
}

void SingleCall::take_down(const lamina_tile& given) {
  const auto keep = [&](const lamina_view* view) {
    return view == nullptr ? nullptr : &views_.emplace_back(*view);
  };
  lamina_tile& tile = tile_.emplace(given);
  // A TileFrame has the pointers to inputs, outputs and kept buffers in one list.
  std::transform(given.inputs, given.inputs + pointers_.size(), pointers_.begin(), keep);
  tile.inputs = pointers_.data();
  tile.outputs = tile.inputs + tile.input_count;
  tile.kept = tile.outputs + tile.output_count;
  tile.table = keep(given.table);
  tile.residual = keep(given.residual);
  tile.real_extent = &real_extent_;
  tile.dma = nullptr;
}

void SingleCall::run(const Layer& layer) const {
  if (tile_) layer.run(*tile_);
}

}  // namespace lamina::core
