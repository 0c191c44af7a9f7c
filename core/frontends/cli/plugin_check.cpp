#include <climits>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/driver/boundary.hpp"
#include "core/frontends/cli/plugin.hpp"
#include "core/frontends/commands/arguments.hpp"
#include "core/frontends/commands/console.hpp"
#include "core/io/tensors.hpp"
#include "core/tools/validator/validator.hpp"

namespace lamina::cli {
namespace {

using core::Json;

constexpr const char* model_flags[] = {"--model", "--weights", "--shape", "--input", "--expect"};

core::CheckedModel read_model(const CLI::App& command) {
  core::CheckedModel model{value_of(command, "--model")};
  std::vector<core::Setting> settings;
  for (const std::string& shape : command["--shape"]->results()) {
    settings.push_back(core::make_setting("shape", shape));
  }
  std::vector<std::string> problems;
  model.graph = core::fix_inputs(core::import_model(model.path, {value_of(command, "--weights")}),
                                 core::parse_options(settings), problems);
  if (!problems.empty()) throw core::Problems(model.path + " cannot be checked", problems);
  model.graph = core::import_encodings(std::move(model.graph));
  for (core::Tensor& tensor : model.graph.tensors) tensor.encoding.reset();

  if (command.count("--input") > 0) {
    const core::SampleSet samples(core::input_specs(model.graph),
                                  core::Source::parse(command["--input"]->results()));
    if (samples.size() > 1) warn("only the first sample is checked");
    model.inputs = samples.read(0);
  }
  for (const std::string& file : command["--expect"]->results()) {
    model.expected.push_back(core::read_tensor_file(file));
  }
  for (const char* flag : model_flags) {
    for (const std::string& value : command[flag]->results()) {
      model.arguments.insert(model.arguments.end(), {flag, value});
    }
  }
  return model;
}

core::CheckOptions read_options(const CLI::App& command) {
  const bool has_model = command.count("--model") > 0;
  for (const char* flag : model_flags) {
    if (!has_model && command.count(flag) > 0)
      throw UsageError(fmt::format("{} needs --model", flag));
  }
  if (has_model && (command.count("--node") > 0 || command.count("--example") > 0)) {
    throw UsageError("--model takes the place of examples: leave --node and --example out");
  }
  if (command.count("--expect") > 0 && command.count("--input") == 0) {
    throw UsageError("--expect needs the inputs that give it, with -i");
  }
  core::CheckOptions options{value_of(command, "LIBRARY"), plugin_search(command),
                             value_of(command, "--layer")};
  options.example = static_cast<int>(integer_of(command, "--example", -1, 0, INT_MAX));
  if (core::is_python(options.library)) {
    throw UsageError(
        "a Python file has no hooks to check: give it as the --reference of a library");
  }
  if (std::filesystem::is_directory(options.library)) {
    throw UsageError(fmt::format("{} is a folder: name the library in it, such as {}/libNAME.so",
                                 options.library, options.library));
  }
  options.reference = value_of(command, "--reference");
  options.node = value_of(command, "--node");
  options.seed = integer_of(command, "--seed", options.seed, 0, INT64_MAX);
  // A model's nodes are far larger than examples, so by default they get fewer trials and more
  // time.
  options.trials =
      static_cast<int>(integer_of(command, "--trials", has_model ? 4 : options.trials, 1, 100'000));
  options.timeout_seconds = static_cast<int>(
      integer_of(command, "--timeout", has_model ? 120 : options.timeout_seconds, 1, 100'000));
  if (has_model) options.model = read_model(command);
  return options;
}

void do_check(const CLI::App& command) {
  const core::CheckOptions options = read_options(command);
  const core::CheckReport report = check_plugin(options);
  const auto finding_json = [&](const core::Finding& finding) {
    return Json{{"layer", finding.layer},
                {"hook", finding.hook},
                {"problem", finding.problem},
                {"fix", finding.fix},
                {"node", finding.node},
                {"circumstances", finding.circumstances},
                {"replay", replay_command(options, finding)}};
  };
  const auto omission_json = [](const core::Omission& omission) {
    return Json{{"layer", omission.layer}, {"what", omission.what}, {"remedy", omission.remedy}};
  };
  if (wants_json(command)) {
    print_json(Json{{"library", options.library},
                    {"passed", report.findings.empty()},
                    {"seed", options.seed},
                    {"nodes", report.nodes},
                    {"runs", report.runs},
                    {"compared", report.compared},
                    {"findings", core::json_array(report.findings, finding_json)},
                    {"omissions", core::json_array(report.omissions, omission_json)}});
  } else {
    const std::string lines = to_text(options, report);
    print_line(lines.substr(0, lines.size() - 1));
  }
  if (!report.findings.empty()) throw CLI::RuntimeError(1);
}

}  // namespace

void add_plugin_check_command(CLI::App& plugin) {
  CLI::App* command =
      plugin.add_subcommand("check", "Hold a plugin to what the ABI and its own hooks promise.");
  command->footer(
      "Example:\n"
      "  lamina plugin check warp/build/libwarp.so\n"
      "  lamina plugin check warp/build/libwarp.so --model net.onnx -i x.npy --expect y.npy");
  command->add_option("LIBRARY", "The plugin's .so file")->required();
  command->add_option("--layer", "Only this operator, rewrite or graph pass")->option_text("NAME");
  command->add_option("--example", "Only this one of its examples, counted from 0")
      ->option_text("N");
  command->add_option("--node", "Try this example instead, as in \"f32[1,8,9,9]; alpha=2\"")
      ->option_text("LINE");
  command->add_option("--reference", "Layers in NumPy, whose results the library's must give")
      ->option_text("FILE.py");
  command->add_option("--model", "Try this model's nodes instead")->option_text("MODEL");
  command->add_option("--weights", "The model's .caffemodel")->option_text("FILE");
  command->add_option("--shape", "Fixes an input of the model")
      ->option_text("NAME=1x3x224x224")
      ->take_all();
  command->add_option("-i,--input", "The model's inputs; by default, random")
      ->option_text("[NAME=]PATH")
      ->take_all()
      ->allow_extra_args();
  command->add_option("--expect", "The model's outputs in order, as .npy or .pb")
      ->option_text("FILE")
      ->take_all()
      ->allow_extra_args();
  command->add_option("--seed", "Of all random values, tiles and strides; by default, 1")
      ->option_text("N");
  command->add_option("--trials", "Tilings of each node; by default 12, and 4 for a model")
      ->option_text("N");
  command->add_option("--timeout", "For one run; by default 10, and 120 for a model")
      ->option_text("SECONDS");
  command->callback([command] { do_check(*command); });
}

}  // namespace lamina::cli
