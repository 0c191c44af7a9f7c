#include "core/tools/diagnose/report.hpp"

#include <nlohmann/json.hpp>

#include "core/base/paths.hpp"
#include "core/frontends/cli/commands.hpp"
#include "core/frontends/commands/arguments.hpp"
#include "core/frontends/commands/console.hpp"
#include "core/io/accuracy_text.hpp"

namespace lamina::cli {
namespace {

using namespace core;

void do_report(const CLI::App& command) {
  const std::string path = value_of(command, "ARTIFACT"), out = value_of(command, "--out");
  check_writable(out, report_file);
  const Registry registry = load_plugins(command);
  const Artifact artifact = open_artifact(path, registry);
  std::optional<Artifact> against;
  if (command.count("--against") > 0)
    against = open_artifact(value_of(command, "--against"), registry);

  const Report report = gather_report(
      artifact, against ? &*against : nullptr, Source::parse(command["--input"]->results()),
      registry, thread_count(command), console_feedback(), value_of(command, "--class-names"));
  write_file(out, report_file, report_page(report, file_name_of(path)));

  const std::vector<Advice> advice = advise(report);
  if (wants_json(command)) {
    print_json(Json{{"page", out},
                    {"accuracy", report.accuracy ? to_json(*report.accuracy) : Json()},
                    {"advice", to_json(advice)}});
    return;
  }
  print("{}", verdict_of(report));
  for (const Advice& item : advice)
    print("{}{}{}", item.text, item.config.empty() ? "" : "\n", item.config);
  print("wrote {}", out);
}

}  // namespace

void add_report_command(CLI::App& program) {
  CLI::App* command = program.add_subcommand(
      "report", "Write a page on an artifact's accuracy, time and memory, and on what to do next");
  command->footer(
      "Example:\n"
      "  lamina report net.lam -o net.html --against f32.lam -i photos/");
  command->add_option("ARTIFACT", "A .lam file")->required();
  command->add_option("-o,--out", "The page to write")->option_text("FILE.html")->required();
  command->add_option("--against", "Measure each layer's error against this artifact")
      ->option_text("F32.lam");
  command->add_option("-i,--input", "As for run. By default, random values")
      ->option_text("[NAME=]PATH ...")
      ->take_all()
      ->allow_extra_args();
  command->add_option("--class-names", "As for run")->option_text("FILE");
  command->callback([command] { do_report(*command); });
}

}  // namespace lamina::cli
