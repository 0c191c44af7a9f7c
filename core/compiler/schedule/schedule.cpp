#include "core/compiler/schedule/schedule.hpp"

#include <algorithm>

#include "core/artifact/plugin_versions.hpp"
#include "core/base/words.hpp"
#include "core/compiler/schedule/lower.hpp"
#include "core/compiler/schedule/residency.hpp"
#include "core/target/cost_model.hpp"

namespace lamina::core {
namespace {

// The price of external traffic. Adding a tenth of the least possible traffic is as bad as adding
// this many tenths of the latency.
constexpr double weight_of_traffic = 0.5;

// Returns the bytes of the constants, inputs and outputs, which every plan keeps in external
// memory.
int64_t fixed_bytes(const Artifact& artifact) {
  int64_t bytes = 0;
  for (const Tensor& tensor : artifact.graph.tensors) {
    if (tensor.is_constant()) bytes += tensor.bytes() + std::ssize(tensor.quantization.scales) * 4;
  }
  for (const Storage& storage : artifact.program.storages) {
    if (storage.kind == Storage::Kind::input || storage.kind == Storage::Kind::output)
      bytes += storage.bytes;
  }
  return bytes;
}

double untiled_cycles(const Target& target, const Layer& layer, const Dataflow& flow) {
  const bool on_application_core = target.application_core && !target.accelerates(layer);
  double cycles = 0;
  for (int pass = 0; pass < std::ssize(flow.passes); ++pass) {
    if (!has_work(flow.passes[pass], flow.passes[pass].extent)) continue;
    cycles +=
        target.unit.layer_cycles +
        kernel_cycles(target, layer, flow, pass, flow.passes[pass].extent, on_application_core) /
            (on_application_core ? 1 : target.units);
  }
  return cycles;
}

Objective objective_for(const BoundProgram& program, const Target& target) {
  if (target.cached) return {target};
  double cycles = 0;
  for (const BoundStep& bound : program.steps())
    cycles += untiled_cycles(target, bound.layer, bound.flow);
  const auto least_traffic = static_cast<double>(fixed_bytes(program.artifact()) + 1);
  return {target, std::max(weight_of_traffic * cycles / least_traffic,
                           1 / target.memories.back().bytes_per_cycle)};
}

// Words why a pass does not fit the nearest memory, and which hook is the cause.
std::string explain_misfit(const GroupGeometry& geometry, const Objective& objective) {
  const Target& target = objective.target;
  const GroupGeometry::BoundStage& stage = geometry.stages()[0];
  const Group least =
      TileSearch(geometry, std::vector<int>(geometry.slots().size(), target.external()), objective)
          .smallest();
  const std::vector<Buffer>& buffers = least.stages[0].buffers;
  const auto largest =
      std::max_element(buffers.begin(), buffers.end(),
                       [](const Buffer& a, const Buffer& b) { return a.bytes < b.bytes; });
  std::string remedy = "it has no dataflow hook, which would let it be tiled";
  if (stage.bound->flow.declared &&
      (largest == buffers.end() || least.scratch.bytes >= largest->bytes)) {
    remedy = fmt::format("its scratch hook asks for {} bytes even for the smallest tile",
                         least.scratch.bytes);
  } else if (stage.bound->flow.declared) {
    const Operand& operand = *geometry.slots()[largest - buffers.begin()].operand;
    remedy = fmt::format("its dataflow hook lets no tile take less than {} bytes of {}{} {}",
                         largest->bytes,
                         operand.kind == Operand::Kind::output ? "output "
                         : operand.kind == Operand::Kind::kept ? "kept buffer "
                                                               : "input ",
                         operand.index, operand.shape);
  }
  return fmt::format("{} needs {} bytes of {}, which has {}: {}",
                     stage.bound->layer.node().describe(),
                     least.block_bytes + LAMINA_OVERREAD_BYTES, target.memories[0].name,
                     target.memories[0].size, remedy);
}

// A misspelt name in `runs` would move layers to the application core without a word.
void warn_of_unknown_names(const Target& target, const Registry& registry,
                           std::vector<std::string>& warnings) {
  const auto expect = [&](const std::vector<std::string>& words, const char* kind,
                          const auto& is_named) {
    for (const std::string& word : words) {
      const auto has_it = [&](const auto& plugin) { return is_named(word, *plugin); };
      if (std::ranges::any_of(registry.plugins(), has_it)) continue;
      warnings.push_back(fmt::format(
          "{} runs the {} {}, which is not loaded: check the spelling and the plugin path",
          target.name, kind, in_quotes(word)));
    }
  };
  expect(target.runs.plugins, "plugin", [](const std::string& word, const Plugin& plugin) {
    return lower_case(word) == lower_case(plugin.name);
  });
  expect(target.runs.layers, "layer", [](const std::string& word, const Plugin& plugin) {
    return std::ranges::any_of(plugin.layers, [&](const LayerType& type) {
      return names_operator(word, type.layer.domain, type.layer.type);
    });
  });
}

// Takes the next remedy for a group that did not fit. It first gets all of the nearest memory, then
// it is split into single stages, and at last a stage runs untiled on the application core.
void relax(const Draft& draft, int64_t capacity, std::vector<Draft>& into) {
  if (draft.wanted_bytes < capacity) {
    into.push_back({draft.stages, capacity});
  } else if (draft.stages.size() > 1) {
    for (const StageId stage : draft.stages) into.push_back({{stage}, capacity});
  } else {
    into.push_back({.stages = draft.stages, .is_untiled = true});
  }
}

// Finds the tensors' addresses, then the best tiles for the gaps between them. If a group does not
// fit, this relaxes its draft and returns nothing, and the caller tries again.
std::optional<Plan> try_plan(const BoundProgram& program, std::vector<Draft>& drafts,
                             const Objective& objective) {
  const Target& target = objective.target;
  std::vector<GroupGeometry> geometries;
  for (const Draft& draft : drafts)
    geometries.push_back(GroupGeometry::link(program, draft.stages).value());
  std::vector<std::vector<Allocation>> residents =
      choose_residents(program, drafts, geometries, target);
  std::vector<int> levels(program.storages().size(), target.external());
  for (int level = 0; level < target.external(); ++level) {
    for (const Allocation& allocation : residents[level]) {
      for (const int storage : allocation.storages) levels[storage] = level;
    }
  }

  Plan plan{.addresses = std::vector<Address>(levels.size()),
            .dma_channels = target.dma.channels,
            .dma_dimensions = target.dma.dimensions,
            .dma_alignment = target.dma.alignment,
            .units = target.units};
  const int64_t capacity = usable_bytes(target.memories[0]);
  std::vector<Draft> next_drafts;
  std::vector<Allocation> near_blocks;
  for (int time = 0; time < std::ssize(drafts); ++time) {
    const GroupGeometry& geometry = geometries[time];
    if (drafts[time].is_untiled) {
      Tiler tiler(geometry);
      Group& group = plan.groups.emplace_back(
          tiler.lay_out(tiler.whole(), std::vector<bool>(geometry.slots().size()), false));
      group.on_application_core =
          target.external() > 0 || !target.accelerates(*geometry.stages()[0].bound);
      residents.back().push_back({time, time, group.block_bytes});
      next_drafts.push_back(drafts[time]);
      continue;
    }
    std::vector<int> slot_levels;
    for (const GroupGeometry::Slot& slot : geometry.slots()) {
      slot_levels.push_back(slot.place->storage == Place::none ? target.external()
                                                               : levels[slot.place->storage]);
    }
    Allocation gap = largest_gap(residents[0], time, capacity);
    if (const auto best = TileSearch(geometry, slot_levels, objective)
                              .best_within(gap.bytes, TileSearch::Effort::thorough)) {
      gap.bytes = plan.groups.emplace_back(best->group).block_bytes;
      near_blocks.push_back(gap);
      next_drafts.push_back(drafts[time]);
    } else {
      relax(drafts[time], capacity, next_drafts);
    }
  }
  if (plan.groups.size() != drafts.size()) {
    drafts = std::move(next_drafts);
    return std::nullopt;
  }

  pack(residents.back());
  residents[0].insert(residents[0].end(), near_blocks.begin(), near_blocks.end());
  for (int level = 0; level <= target.external(); ++level) {
    int64_t end = 0;
    for (const Allocation& allocation : residents[level]) {
      end = std::max(end, allocation.offset + allocation.bytes);
      if (allocation.storages.empty())
        plan.groups[allocation.first].block_offset = allocation.offset;
      for (const int storage : allocation.storages)
        plan.addresses[storage] = {level, allocation.offset};
    }
    if (!residents[level].empty()) end += LAMINA_OVERREAD_BYTES;
    plan.memories.push_back({target.memories[level].name, target.memories[level].size, end,
                             peak_live_bytes(residents[level]), end});
  }
  plan.memories.back().used_bytes += fixed_bytes(program.artifact());
  return plan;
}

}  // namespace

Artifact schedule(Graph graph, const Registry& registry, const Target& target,
                  std::vector<std::string>* warnings) {
  Artifact artifact{std::move(graph), {}, target.name, target.text};
  artifact.program = lower(artifact.graph, registry);
  artifact.plugin_versions = plugin_versions(artifact.graph, registry);
  const BoundProgram program(artifact, registry);
  const Objective objective = objective_for(program, target);
  std::vector<Draft> drafts = choose_groups(program, objective);
  std::optional<Plan> plan;
  while (!plan) plan = try_plan(program, drafts, objective);

  if (warnings != nullptr) warn_of_unknown_names(target, registry, *warnings);
  std::vector<std::string> problems;
  const MemoryUse& external = plan->memories.back();
  int last_reported = -1;
  for (const Group& group : plan->groups) {
    if (!group.on_application_core || group.stages[0].step == last_reported ||
        (target.cached && target.application_core))
      continue;
    last_reported = group.stages[0].step;
    if (const BoundStep& bound = program.steps()[last_reported]; !target.accelerates(bound)) {
      if (target.application_core) continue;
      const Node& node = bound.layer.node();
      problems.push_back(fmt::format(
          "{}, in {} from the plugin {}, is not among what {} `runs`, and there is no application "
          "core to run it instead",
          node.describe(), node.precision, in_quotes(bound.layer.plugin().name), target.name));
      continue;
    }
    const std::string misfit =
        explain_misfit(*GroupGeometry::link(program, stage_ids(group)), objective);
    if (!target.application_core) {
      problems.push_back(
          fmt::format("{}\n{} has no application core to run it instead", misfit, target.name));
    } else if (warnings != nullptr) {
      warnings->push_back(
          fmt::format("{}. It runs on the application core, from {}", misfit, external.name));
    }
  }
  if (external.used_bytes > external.size_bytes) {
    problems.push_back(fmt::format("the model needs {} bytes of {}, which has {}",
                                   external.used_bytes, external.name, external.size_bytes));
  }
  if (!problems.empty())
    throw Problems("the model does not fit " + target.name, std::move(problems));
  artifact.program.plan = std::move(*plan);
  return artifact;
}

std::vector<double> estimate_node_latencies(const Graph& graph, const Registry& registry,
                                            const Target& target) {
  std::vector<double> latencies;
  for (const Node& node : graph.nodes) {
    const Layer layer = registry.create(graph, node);
    const Traits traits = layer.traits();
    if (traits.is_view || traits.has(LAMINA_TRAIT_CONCATENATION)) {
      latencies.push_back(0);
      continue;
    }
    const Dataflow flow = layer.dataflow();
    double moving = 0;
    for (const Operand& operand : flow.operands) {
      const int64_t bytes = byte_count(operand.dtype, operand.shape);
      int level = operand.constant == nullptr ? 0 : target.external();
      while (level < target.external() && bytes > target.memories[level].size / 2) ++level;
      moving += static_cast<double>(bytes) / target.memories[level].bytes_per_cycle;
    }
    latencies.push_back(target.milliseconds(std::max(untiled_cycles(target, layer, flow), moving)));
  }
  return latencies;
}

}  // namespace lamina::core
