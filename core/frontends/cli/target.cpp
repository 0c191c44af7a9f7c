#include <nlohmann/json.hpp>

#include "core/base/words.hpp"
#include "core/frontends/cli/commands.hpp"
#include "core/frontends/commands/arguments.hpp"
#include "core/frontends/commands/console.hpp"
#include "core/tools/diagnose/simulation.hpp"

namespace lamina::cli {
namespace {

using namespace core;

void list_targets(const CLI::App& command) {
  const std::vector<Target> targets = builtin_targets();
  if (wants_json(command)) {
    print_json(json_array(targets, [](const Target& target) { return to_json(target); }));
    return;
  }
  std::vector<Row> rows;
  for (const Target& target : targets) {
    std::vector<std::string> memories;
    for (const Target::Memory& memory : target.memories) memories.push_back(byte_size(memory.size));
    rows.push_back(
        {target.name, fmt::format("{}", target.units), fmt::format("{:g}", target.unit.clock_mhz),
         fmt::format("{:g}", target.unit.macs_per_cycle[static_cast<size_t>(Precision::int8)]),
         joined(memories), target.description});
  }
  print_table({"target", ">units", ">MHz", ">int8 MACs/cycle", "memories", ""}, rows);
}

void show_target(const CLI::App& command) {
  const Target target = find_target(value_of(command, "NAME"));
  if (wants_json(command)) {
    print_json(to_json(target));
  } else {
    print("{}", trimmed(target.text));
  }
}

void add_target_list_command(CLI::App& target) {
  CLI::App* command = target.add_subcommand("list", "List the built-in targets");
  command->footer(
      "Example:\n"
      "  lamina target list");
  command->callback([command] { list_targets(*command); });
}

void add_target_show_command(CLI::App& target) {
  CLI::App* command =
      target.add_subcommand("show", "Print a target's file, which can be the start of your own");
  command->footer(
      "Example:\n"
      "  lamina target show tda4vm > my-board.yaml");
  command->add_option("NAME", "A built-in target, or a file to check")->required();
  command->callback([command] { show_target(*command); });
}

}  // namespace

void add_target_command(CLI::App& program) {
  CLI::App* command =
      program.add_subcommand("target", "List or show the devices that Lamina plans for");
  command->footer(
      "Example:\n"
      "  lamina target list\n"
      "  lamina target show tda4vm > my-board.yaml");
  add_target_list_command(*command);
  add_target_show_command(*command);
}

}  // namespace lamina::cli
