#include "core/tools/diagnose/report.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/graph/links.hpp"
#include "core/planning/memory_plan.hpp"
#include "core/tools/measure/trace.hpp"

namespace lamina::core {
namespace {

constexpr int bin_count = 48;
constexpr int timed_runs = 5;

std::vector<Report::Layer> list_layers(const Artifact& artifact, const Registry& registry) {
  const Graph& graph = artifact.graph;
  const Links links(graph);
  std::vector<Report::Layer> layers;
  for (const Inspection::LayerRow& facts : inspect(artifact, registry).layers) {
    const Node& node = graph.nodes.at(layers.size());
    Report::Layer& layer = layers.emplace_back(Report::Layer{facts});
    for (const TensorId id : node.reads()) {
      if (links.producer[id] != no_node) layer.sources.push_back(links.producer[id]);
    }
    for (const TensorId id : node.outputs) {
      if (id != no_tensor && !layer.tensor.is_known()) layer.tensor = graph[id];
    }
  }
  return layers;
}

void add_errors(Report& report, const Graph& graph, const Diff& diff) {
  std::map<std::string, const Diff::Row*> rows;
  for (const Diff::Row& row : diff.layers) rows[row.tensor] = &row;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    Report::Layer& layer = report.layers[index];
    for (const TensorId id : graph.nodes[index].outputs) {
      if (id == no_tensor || !rows.contains(graph[id].name)) continue;
      const Diff::Row& row = *rows[graph[id].name];
      if (layer.error && layer.error->own.value().snr_db() <= row.own.value().snr_db()) continue;
      layer.error = row;
      layer.tensor = graph[id];
    }
  }
  report.outputs = diff.outputs;
  report.is_compared = true;
  report.has_decisions = diff.has_decisions;
}

void widen(Distribution& distribution, const std::vector<float>& values) {
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    if (distribution.bins.empty()) distribution = {value, value, std::vector<int64_t>(bin_count)};
    distribution.low = std::min(distribution.low, value);
    distribution.high = std::max(distribution.high, value);
  }
}

void tally(Distribution& distribution, const std::vector<float>& values) {
  const double width = distribution.high - distribution.low;
  for (const double value : values) {
    if (!(value >= distribution.low && value <= distribution.high) || distribution.bins.empty()) {
      continue;
    }
    const double place = width > 0 ? (value - distribution.low) / width * bin_count : 0;
    ++distribution.bins[std::min(static_cast<int>(place), bin_count - 1)];
  }
}

// Fills the layers' histograms. The samples run twice, since the bins depend on their range.
void add_distributions(const std::vector<Report::Layer*>& layers, Runner& runner,
                       const std::vector<Source>& inputs, const Feedback& feedback) {
  const Graph& graph = runner.graph();
  std::map<std::string, TensorId> ids;
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    if (!graph[id].is_constant()) ids[graph[id].name] = id;
  }
  const SampleSet samples(input_specs(graph), inputs);
  std::vector<Array> trace;
  for (int64_t run = 0; !layers.empty() && run < 2 * samples.size(); ++run) {
    runner.run(samples, run % samples.size(), false, &trace);
    for (Report::Layer* layer : layers) {
      const auto found = ids.find(layer->tensor.name);
      if (found == ids.end() || !trace[found->second].data) continue;
      const Array real = real_values(graph[found->second], trace[found->second]);
      if (real.shape != layer->tensor.shape) continue;
      (run < samples.size() ? widen : tally)(
          layer->values, equalized_values(layer->tensor, real).to_vector<float>());
    }
    feedback.progress("measuring ranges", run + 1, 2 * samples.size());
  }
}

// Records each layer's shortest time in a few runs, which other work on the machine disturbs least.
void add_host_times(Report& report, const Model& model, const std::vector<Array>& inputs) {
  Context context(std::shared_ptr<const Model>(std::shared_ptr<void>(), &model), report.threads);
  for (int run = 0; run < timed_runs; ++run) {
    std::vector<double> seconds(report.layers.size() + 1);
    context.run(inputs, false, {.seconds = &seconds});
    for (size_t i = 0; i < report.layers.size(); ++i) {
      double& least = report.layers[i].host_ms;
      least = run == 0 ? seconds[i] * 1000 : std::min(least, seconds[i] * 1000);
    }
  }
}

std::vector<Report::Block> memory_map(const Model& model) {
  const Program& program = model.artifact().program;
  const Plan& plan = program.plan;
  const auto writer = [&](int group) {
    return program.steps[plan.groups[group].stages.back().step].node;
  };
  std::vector<Report::Block> blocks;
  std::vector<GroupGeometry> geometries;
  for (const Group& group : plan.groups) {
    const int time = static_cast<int>(geometries.size());
    std::vector<StageId> stages;
    for (const Stage& stage : group.stages) stages.push_back({stage.step, stage.pass});
    geometries.push_back(GroupGeometry::link(model.program(), stages).value());
    if (group.block_bytes == 0) continue;
    const int memory = group.on_application_core ? static_cast<int>(plan.memories.size()) - 1 : 0;
    blocks.push_back({memory, time, time, group.block_offset, group.block_bytes * group.workers,
                      writer(time), true});
  }
  for (const Allocation& tensor : find_allocations(model.program(), geometries)) {
    const Address& address = plan.addresses[tensor.storages.at(0)];
    blocks.push_back({address.memory, tensor.first, tensor.last, address.offset, tensor.bytes,
                      writer(tensor.first)});
  }
  return blocks;
}

}  // namespace

Report gather_report(const Artifact& artifact, const Artifact* against,
                     const std::vector<Source>& inputs, const Registry& registry, int threads,
                     const Feedback& feedback, const std::string& class_names) {
  Runner runner(artifact, registry, ExecutorKind::host, threads);
  Report report{.layers = list_layers(artifact, registry),
                .blocks = memory_map(runner.model()),
                .accuracy = artifact.accuracy,
                .threads = threads,
                .has_real_inputs = !inputs.empty()};
  const std::vector<Source> sources = or_random(inputs, artifact.graph, feedback);
  const SampleSet samples(input_specs(artifact.graph), sources);
  report.samples = samples.size();
  add_host_times(report, runner.model(), samples.read(0));

  std::optional<Runner> other;
  if (against != nullptr) {
    other.emplace(*against, registry, ExecutorKind::host, threads);
    if (report.has_real_inputs)
      report.pictures = find_differing_pictures(runner, *other, sources, class_names, feedback);
    add_errors(report, artifact.graph, diff_artifacts(*other, runner, sources, true, feedback));
  }
  std::vector<Report::Layer*> compared, alone;
  for (Report::Layer& layer : report.layers) (layer.error ? compared : alone).push_back(&layer);
  if (other) add_distributions(compared, *other, sources, feedback);
  add_distributions(alone, runner, sources, feedback);

  report.simulation = simulate_on(artifact, {}, registry, true, inputs, feedback);
  for (const Prediction::Row& row : report.simulation.prediction.rows) {
    if (row.node < 0) continue;
    report.layers[row.node].target_ms += report.simulation.target.milliseconds(row.cycles);
  }
  return report;
}

}  // namespace lamina::core
