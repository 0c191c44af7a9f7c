#include "core/tools/diagnose/simulation.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/compiler/schedule/schedule.hpp"
#include "core/planning/bound_program.hpp"
#include "core/tools/measure/inspect.hpp"

namespace lamina::core {
namespace {

bool has_asymmetric_activations(const Graph& graph) {
  const auto is_asymmetric = [&](TensorId id) {
    return id != no_tensor && graph[id].quantization &&
           graph[id].quantization.zero_point() != (graph[id].dtype == DType::u8 ? 128 : 0) &&
           graph[id].quantization.zero_point() != 0;
  };
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [&](const Node& node) {
    return std::any_of(node.outputs.begin(), node.outputs.end(), is_asymmetric);
  });
}

Json unit_rates(const ComputeUnit& unit) {
  Json rates;
  for (const Precision precision : {Precision::int8, Precision::int16, Precision::f32}) {
    rates[name_of(precision)] = unit.macs_per_cycle[static_cast<size_t>(precision)];
  }
  return rates;
}

Simulation simulate_slowest(const Artifact& artifact, const Target& target,
                            const Registry& registry, bool with_timeline,
                            const std::vector<Source>& inputs, const Feedback& feedback) {
  Simulation slowest{target, {}, artifact.program.plan.memories};
  if (inputs.empty()) {
    slowest.prediction = simulate(artifact, registry, with_timeline);
    if (slowest.prediction.depends_on_data) slowest.sample = "zeros";
    return slowest;
  }
  const SampleSet samples(input_specs(artifact.graph), inputs, feedback);
  for (int64_t i = 0; i < samples.size(); ++i) {
    Prediction prediction = simulate(artifact, registry, with_timeline, samples.read(i));
    if (i > 0 && prediction.cycles <= slowest.prediction.cycles) continue;
    slowest.prediction = std::move(prediction);
    if (!slowest.prediction.depends_on_data) break;
    slowest.sample = samples.name(i);
  }
  return slowest;
}

}  // namespace

Simulation simulate_on(const Artifact& artifact, const std::optional<Target>& target,
                       const Registry& registry, bool with_timeline,
                       const std::vector<Source>& inputs, const Feedback& feedback) {
  if (!target || target->text == artifact.target_text) {
    return simulate_slowest(artifact, parse_target(artifact.target_text, "the artifact's target"),
                            registry, with_timeline, inputs, feedback);
  }
  for (const Node& node : artifact.graph.nodes) load_layer(artifact.graph, node, registry);
  std::vector<std::string> warnings;
  const Artifact planned = schedule(artifact.graph, registry, *target, &warnings);
  if (target->symmetric_activations && has_asymmetric_activations(artifact.graph)) {
    warnings.emplace_back(
        "it takes only symmetric activations: compile for it before deploying there");
  }
  for (const std::string& warning : warnings)
    feedback.warn(fmt::format("{}: {}", target->name, warning));
  return simulate_slowest(planned, *target, registry, with_timeline, inputs, feedback);
}

const char* limit_of(const Prediction::Row& row) {
  return row.on_application_core   ? "application core"
         : row.is_transfer_bound() ? "transfer"
                                   : "compute";
}

Json to_json(const Simulation& simulation) {
  const Prediction& prediction = simulation.prediction;
  const auto layer = [&](const Prediction::Row& row) {
    return Json{{"name", row.name},
                {"op", row.op},
                {"group", row.group},
                {"tiles", row.tiles},
                {"units", row.units},
                {"cycles", row.cycles},
                {"latency_ms", simulation.target.milliseconds(row.cycles)},
                {"compute_cycles", row.compute_cycles},
                {"transfer_cycles", row.transfer_cycles},
                {"ddr_bytes", row.ddr_bytes},
                {"scratchpad_bytes", row.scratchpad_bytes},
                {"limit", limit_of(row)},
                {"on_application_core", row.on_application_core}};
  };
  return Json{{"target", simulation.target.name},
              {"latency_ms", prediction.latency_ms},
              {"cycles", prediction.cycles},
              {"ddr_bytes", prediction.ddr_bytes},
              {"ddr_bytes_min", prediction.ddr_bytes_min},
              {"moved_bytes", prediction.moved_bytes},
              {"unaligned_bytes", prediction.unaligned_bytes},
              {"sample", prediction.depends_on_data ? Json(simulation.sample) : Json()},
              {"memory", to_json(simulation.memory)},
              {"layers", json_array(prediction.rows, layer)}};
}

Json to_json(const Target& target) {
  const auto memory = [](const Target::Memory& level) {
    return Json{{"name", level.name},
                {"size_bytes", level.size},
                {"bytes_per_cycle", level.bytes_per_cycle}};
  };
  return Json{{"name", target.name},
              {"description", target.description},
              {"clock_mhz", target.unit.clock_mhz},
              {"units", target.units},
              {"macs_per_cycle", unit_rates(target.unit)},
              {"memories", json_array(target.memories, memory)},
              {"dma", Json{{"channels", target.dma.channels},
                           {"dimensions", target.dma.dimensions},
                           {"setup_cycles", target.dma.setup_cycles},
                           {"list_entry_cycles", target.dma.list_entry_cycles},
                           {"alignment", target.dma.alignment}}},
              {"runs", Json{{"plugins", target.runs.plugins},
                            {"layers", target.runs.layers},
                            {"precisions",
                             json_array(target.runs.precisions,
                                        [](Precision each) { return Json(name_of(each)); })}}},
              {"symmetric_activations", target.symmetric_activations},
              {"has_application_core", target.application_core.has_value()},
              {"assumed", target.assumed}};
}

}  // namespace lamina::core
