#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/output_file.hpp"
#include "core/frontends/cli/commands.hpp"
#include "core/frontends/commands/arguments.hpp"
#include "core/frontends/commands/console.hpp"
#include "core/frontends/commands/summary.hpp"
#include "core/tools/diagnose/simulation.hpp"

namespace lamina::cli {
namespace {

using namespace core;

const FileKind timeline_file{"a timeline", [](const std::string&, std::string_view head) {
                               return head.starts_with("{\"traceEvents\": [");
                             }};

void print_sample(const Simulation& simulation, bool has_inputs) {
  if (!simulation.prediction.depends_on_data) return;
  if (has_inputs) {
    print("some transfers depend on data: these are those of the slowest sample, {}",
          in_quotes(simulation.sample));
  } else {
    print("some transfers depend on data, and were counted on zeros: give real input with -i");
  }
}

void print_one(const Simulation& simulation) {
  const Prediction& prediction = simulation.prediction;
  std::vector<Row> rows;
  for (const Prediction::Row& row : prediction.rows) {
    rows.push_back({row.name, row.op, fmt::format("{}", row.group), fmt::format("{}", row.tiles),
                    fixed(row.cycles, 0), fixed(simulation.target.milliseconds(row.cycles), 4),
                    byte_size(row.ddr_bytes), byte_size(row.scratchpad_bytes), limit_of(row)});
  }
  print_table(
      {"layer", "op", ">group", ">tiles", ">cycles", ">ms", ">external", ">scratchpad", "limit"},
      rows);
  print("\nestimated latency on {}: {} ms ({} cycles)", in_quotes(simulation.target.name),
        fixed(prediction.latency_ms, 3), fixed(prediction.cycles, 0));
  print("external traffic: {}; inputs, outputs and constants are {}",
        byte_size(prediction.ddr_bytes), byte_size(prediction.ddr_bytes_min));
  if (prediction.unaligned_bytes > 0) {
    print("not aligned for DMA, and so copied by the core: {} of {}",
          byte_size(prediction.unaligned_bytes), byte_size(prediction.moved_bytes));
  }
  print_memory(simulation.memory);
}

// Prints a column for each target. The time of a copy that the schedule added counts towards the
// layer that needs the copy.
void print_side_by_side(const Graph& graph, const std::vector<Simulation>& simulations) {
  Row headings{"estimated ms"};
  std::vector<Row> rows;
  for (const Node& node : graph.nodes) rows.push_back({node.name});
  for (const char* title : {"other copies", "total ms", "cycles", "external traffic",
                            "nearest memory", "limited by transfers"}) {
    rows.push_back({title});
  }
  for (const Simulation& simulation : simulations) {
    const Prediction& prediction = simulation.prediction;
    headings.push_back(">" + simulation.target.name);
    std::vector<double> cycles(graph.nodes.size() + 1);
    double waiting = 0;
    for (const Prediction::Row& row : prediction.rows) {
      cycles[std::min<size_t>(row.node, graph.nodes.size())] += row.cycles;
      waiting += row.is_transfer_bound() ? row.cycles : 0;
    }
    Row column;
    for (const double share : cycles)
      column.push_back(fixed(simulation.target.milliseconds(share), 4));
    column.insert(column.end(),
                  {fixed(prediction.latency_ms, 4), fixed(prediction.cycles, 0),
                   byte_size(prediction.ddr_bytes), byte_size(simulation.memory.at(0).used_bytes),
                   fixed(100 * waiting / std::max(prediction.cycles, 1.0), 0) + "%"});
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(column[i]);
  }
  print_table(headings, rows);
}

void do_simulate(const CLI::App& command) {
  const bool with_timeline = command.count("--timeline") > 0;
  if (with_timeline && command["--target"]->results().size() > 1) {
    throw UsageError("--timeline is for one target at a time");
  }
  const std::string path = value_of(command, "ARTIFACT"),
                    timeline = value_of(command, "--timeline");
  if (with_timeline) check_writable(timeline, timeline_file);
  const Registry registry = load_plugins(command);
  const Artifact artifact = open_artifact(path, registry);
  std::vector<std::optional<Target>> targets;
  for (const std::string& name : command["--target"]->results())
    targets.emplace_back(find_target(name));
  if (targets.empty()) targets.emplace_back();

  const std::vector<Source> inputs = Source::parse(command["--input"]->results());
  std::vector<Simulation> simulations;
  for (const std::optional<Target>& target : targets) {
    simulations.push_back(
        simulate_on(artifact, target, registry, with_timeline, inputs, console_feedback()));
  }
  const Simulation& first = simulations[0];
  if (with_timeline)
    write_file(timeline, timeline_file, chrome_trace(first.prediction, first.target));
  if (wants_json(command)) {
    const auto describe = [](const Simulation& simulation) { return to_json(simulation); };
    print_json(simulations.size() == 1 ? to_json(first) : Json(json_array(simulations, describe)));
  } else if (simulations.size() == 1) {
    print_one(first);
  } else {
    print_side_by_side(artifact.graph, simulations);
  }
  if (!wants_json(command)) print_sample(first, !inputs.empty());
}

}  // namespace

void add_simulate_command(CLI::App& program) {
  CLI::App* command =
      program.add_subcommand("simulate", "Estimate latency and memory traffic on a target");
  command->footer(
      "Example:\n"
      "  lamina simulate net.lam --target tda4vm am62a\n"
      "  lamina simulate net.lam -i frames.npy --timeline trace.json");
  command->add_option("ARTIFACT", "A .lam file")->required();
  command->add_option("--target", "By default, the artifact's own. Several: side by side")
      ->option_text("NAME|FILE.yaml ...")
      ->take_all()
      ->allow_extra_args();
  command->add_option("-i,--input", "Samples on which to count the transfers that depend on data")
      ->option_text("[NAME=]PATH ...")
      ->take_all()
      ->allow_extra_args();
  command->add_option("--timeline", "Write computing and transfers in Chrome's trace format")
      ->option_text("FILE.json");
  command->callback([command] { do_simulate(*command); });
}

}  // namespace lamina::cli
