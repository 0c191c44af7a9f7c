#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/shell.hpp"
#include "core/base/words.hpp"
#include "core/frontends/cli/plugin.hpp"
#include "core/frontends/commands/arguments.hpp"
#include "core/frontends/commands/console.hpp"
#include "core/importer/import.hpp"
#include "core/tools/scaffold/scaffold.hpp"

namespace lamina::cli {
namespace {

using namespace core::scaffold;

std::string chosen_template(const CLI::App& command) {
  const std::vector<std::string> names = template_names();
  const std::string name = core::lower_case(value_of(command, "--template"));
  if (name.empty() ? command.count("--from") > 0
                   : std::count(names.begin(), names.end(), name) > 0) {
    return name;
  }
  throw UsageError(fmt::format("{}\n  the templates: {}",
                               name.empty() ? "give --from MODEL or --template T"
                                            : "there is no template " + core::in_quotes(name) +
                                                  core::suggestion(name, names),
                               core::joined(names)));
}

Operator named_operator(const CLI::App& command) {
  const std::string name = value_of(command, "NAME");
  const size_t colons = name.rfind("::");
  Operator op{value_of(command, "--domain", "com.example"), name};
  if (colons != std::string::npos) op = {name.substr(0, colons), name.substr(colons + 2)};
  if (op.type.empty()) throw UsageError("NAME must be an operator, as in Warp or com.acme::Warp");
  return op;
}

// When `compile` refuses an operator, it suggests this command without --weights. So the weights of
// a Caffe net are looked for beside its .prototxt.
core::Graph imported(const CLI::App& command) {
  const std::string path = value_of(command, "--from");
  core::ImportOptions options{value_of(command, "--weights")};
  if (options.weights.empty() && core::lower_case(path).ends_with(".prototxt")) {
    const std::string beside = path.substr(0, path.rfind('.')) + ".caffemodel";
    options.random_weights = ::access(beside.c_str(), R_OK) != 0;
    if (options.random_weights) {
      warn("without --weights, the layer gets none of the weights that it may have");
    } else {
      options.weights = beside;
    }
  }
  return core::import_model(path, options);
}

void print_next_steps(const Project& project, const std::string& folder, const std::string& name) {
  const std::string build = core::shell_word(folder + "/build");
  for (const auto& [file, content] : project) print("wrote {}/{}", folder, file);
  print(
      "Fill in what is marked \"Decide\", then:\n"
      "  cmake -S {} -B {} && cmake --build {}\n"
      "  lamina plugin check {}\n"
      "  lamina compile MODEL --plugin-path {} -o net.lam",
      core::shell_word(folder), build, build,
      core::shell_word(folder + "/build/lib" + name + ".so"), build);
}

void do_new(const CLI::App& command) {
  const std::string kind = chosen_template(command);
  Operator op = named_operator(command);
  Project project;
  if (command.count("--from") > 0) {
    const core::Registry registry = load_plugins(command);
    const core::Graph model = imported(command);
    op = find_operator(model, value_of(command, "NAME"), registry);
    if (kind.empty() || kind == "pointwise") {
      project =
          project_from_model(model, core::declared_tensors(value_of(command, "--from")), op,
                             kind.empty() ? Skeleton::general : Skeleton::pointwise, registry);
    }
  }
  if (project.empty()) project = project_from_template(kind, op);

  const std::string name = project_name(op), folder = value_of(command, "--out", name);
  write_project(project, folder);
  if (!wants_json(command)) {
    print_next_steps(project, folder, name);
    return;
  }
  print_json(
      core::Json{{"domain", op.domain},
                 {"op", op.type},
                 {"folder", folder},
                 {"files", core::json_array(project, [](const auto& file) { return file.first; })},
                 {"library", "lib" + name + ".so"}});
}

}  // namespace

void add_plugin_new_command(CLI::App& plugin) {
  CLI::App* command = plugin.add_subcommand(
      "new", "Write a plugin's project, from a template or from a model's node.");
  command->footer(
      "Example:\n"
      "  lamina plugin new Warp --from net.onnx -o warp\n"
      "  lamina plugin new com.acme::Gate --template pointwise -o gate");
  command->add_option("NAME", "The operator: Warp, or com.acme::Warp")->required();
  command
      ->add_option("--template",
                   "pointwise, window, two-activations, sequential, convolution, "
                   "weights-bias-scratch, gather-dma, rewrite, pass or plain-c")
      ->option_text("T");
  command->add_option("--from", "Take the domain, operands and attributes from this model's nodes")
      ->option_text("MODEL");
  command->add_option("--weights", "The .caffemodel; by default, the one beside the .prototxt")
      ->option_text("FILE");
  command->add_option("--domain", "Where nothing else says it; by default, com.example")
      ->option_text("DOMAIN");
  command->add_option("-o,--out", "The project's folder; by default, the operator's name")
      ->option_text("DIR");
  command->callback([command] { do_new(*command); });
}

}  // namespace lamina::cli
