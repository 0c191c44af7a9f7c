#include "core/driver/compile.hpp"

#include <nlohmann/json.hpp>

#include "core/driver/pass_list.hpp"
#include "core/frontends/cli/commands.hpp"
#include "core/frontends/cli/compile_flags.hpp"
#include "core/frontends/commands/console.hpp"
#include "core/frontends/commands/summary.hpp"

namespace lamina::cli {
namespace {

using namespace core;

void print_passes(const CLI::App& command) {
  const Registry registry = load_plugins(command);
  const std::vector<ListedPass> passes = list_passes(registry);
  if (wants_json(command)) return print_json(to_json(passes));
  std::vector<Row> rows;
  for (const ListedPass& pass : passes) {
    const char* own = pass.is_required ? "built-in, required" : "built-in";
    rows.push_back({pass.name, pass.plugin ? pass.plugin->name : own, pass.summary});
  }
  print_table({"pass", "from", "what it does"}, rows);
}

void do_compile(const CLI::App& command) {
  if (command.count("--list-passes") > 0) return print_passes(command);
  if (command.count("--out") == 0) throw CLI::RequiredError("--out");
  const CompileOptions options = read_compile_flags(command);
  const std::string out = value_of(command, "--out");
  check_writable(out, artifact_file);
  const Registry registry = load_plugins(command);
  const Artifact artifact = compile(options, registry, console_feedback());
  const Inspection inspection = inspect(artifact, registry);
  save_artifact(artifact, out);
  if (wants_json(command)) {
    print_json(to_json(inspection));
  } else {
    print_summary(inspection);
    print("wrote {}", out);
  }
}

}  // namespace

void add_compile_command(CLI::App& program) {
  CLI::App* command =
      program.add_subcommand("compile", "Turn a model into a quantized, scheduled artifact");
  command->footer(
      "Example:\n"
      "  lamina compile net.onnx --calib photos/ --mean 127.5 --scale 1/127.5 -o net.lam\n"
      "  lamina compile net.prototxt --weights net.caffemodel --config net.yaml -o net.lam");
  command->add_option("MODEL", "A .onnx, .tflite or .prototxt file");
  command->add_option("-o,--out", "The artifact to write")->option_text("OUT.lam");
  add_compile_flags(*command);
  command->add_flag("--list-passes")->description("Show the graph passes in order, and stop");
  command->callback([command] { do_compile(*command); });
}

}  // namespace lamina::cli
