#include <nlohmann/json.hpp>

#include "core/frontends/cli/commands.hpp"
#include "core/frontends/commands/arguments.hpp"
#include "core/frontends/commands/console.hpp"
#include "core/frontends/commands/summary.hpp"

namespace lamina::cli {
namespace {

using namespace core;

void do_eval(const CLI::App& command) {
  if (command.count("--data") == 0) throw UsageError("--data is required");
  EvalOptions options{.data = Source::parse(command["--data"]->results())};
  if (command.count("--label-offset") > 0) {
    options.label_offset = integer_of(command, "--label-offset", 0, -1'000'000, 1'000'000);
  }
  options.labels_path = value_of(command, "--labels");
  options.class_names = value_of(command, "--class-names");

  const Registry registry = load_plugins(command);
  const auto open = [&](const char* name) {
    return std::make_unique<Runner>(open_artifact(value_of(command, name), registry), registry,
                                    executor_named(value_of(command, "--executor", "host")),
                                    thread_count(command));
  };
  const std::unique_ptr<Runner> runner = open("ARTIFACT");
  const std::unique_ptr<Runner> other =
      command.count("--against") > 0 ? open("--against") : nullptr;
  options.against = other.get();

  const Evaluation result = evaluate(*runner, options, console_feedback());
  if (wants_json(command)) {
    print_json(to_json(result));
  } else {
    print_evaluation(result, value_of(command, "--against"));
  }
}

}  // namespace

void add_eval_command(CLI::App& program) {
  CLI::App* command = program.add_subcommand(
      "eval", "Measure top-1, mAP or mIoU, or the agreement with another artifact");
  command->footer(
      "Example:\n"
      "  lamina eval net.lam --data validation/\n"
      "  lamina eval detector.lam --data coco/images/val\n"
      "  lamina eval net.lam --data photos/ --against f32.lam");
  command->add_option("ARTIFACT", "A .lam file")->required();
  command
      ->add_option("--data",
                   "A folder for each class, a list of \"file label\", images, or other samples")
      ->option_text("[NAME=]PATH")
      ->take_all();
  command
      ->add_option("--labels",
                   "A file of classes, a COCO file, or a folder of YOLO's labels or of masks")
      ->option_text("PATH");
  command->add_option("--class-names", "As for run")->option_text("FILE");
  command->add_option("--label-offset", "Add this to each label: 1 where class 0 is the background")
      ->option_text("N");
  command->add_option("--against", "Also compare with this artifact, which needs no labels")
      ->option_text("F32.lam");
  command->add_option("--executor", "As for run")->option_text("host|reference|sim");
  command->callback([command] { do_eval(*command); });
}

}  // namespace lamina::cli
