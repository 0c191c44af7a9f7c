#include <nlohmann/json.hpp>

#include "core/frontends/commands/arguments.hpp"
#include "core/frontends/commands/console.hpp"
#include "core/frontends/commands/summary.hpp"
#include "core/tools/measure/trace.hpp"

namespace lamina::cli {
namespace {

using namespace core;

void warn_of_missing_integers(const Model& model) {
  for (const lamina_io& output : model.outputs()) {
    if (output.dtype == LAMINA_F32 && output.raw_dtype == LAMINA_DTYPE_UNKNOWN) {
      warn(fmt::format("output {} is computed in f32, so --raw gives its real values",
                       in_quotes(output.name)));
    }
  }
}

void do_run(const CLI::App& command) {
  const Registry registry = load_plugins(command);
  Runner runner(open_artifact(value_of(command, "ARTIFACT"), registry), registry,
                executor_named(value_of(command, "--executor", "host")), thread_count(command));
  const Graph& graph = runner.graph();
  SampleSet samples(input_specs(graph), Source::parse(command["--input"]->results()),
                    console_feedback());
  samples.hold_to_ranges(graph);
  samples.warn_of_assumed_sequence(graph);
  const bool raw = command.count("--raw") > 0;
  if (raw && command.count("--draw") > 0)
    throw UsageError("--draw needs real values: leave out --raw");
  if (raw) warn_of_missing_integers(runner.model());

  Viewer viewer(runner.model().artifact(), samples,
                {value_of(command, "--draw"), value_of(command, "--class-names"),
                 wants_json(command) || command.count("--out") == 0},
                console_feedback());
  std::optional<ResultFolder> out;
  if (command.count("--out") > 0) out = open_output_folder(value_of(command, "--out"), graph);
  std::optional<TraceWriter> trace;
  if (command.count("--trace") > 0) trace.emplace(value_of(command, "--trace"), graph, raw);
  std::vector<OutputStatistics> statistics;
  if (wants_json(command) || !out) statistics = output_statistics(graph);

  const auto take = [&](const SampleResult& result) {
    if (trace) trace->add(result.trace);
    const std::vector<Array> outputs = viewer.add(result.outputs);
    for (size_t i = 0; out && i < outputs.size(); ++i) out->add(outputs[i]);
    for (size_t i = 0; i < statistics.size(); ++i) statistics[i].add(outputs[i]);
  };
  run_samples(runner, samples, raw, trace.has_value(), take, console_feedback());
  if (trace) trace->commit();
  if (out) out->commit();

  if (wants_json(command)) {
    Json json{{"samples", samples.size()}, {"outputs", to_json(statistics)}};
    add_json(viewer, json);
    return print_json(json);
  }
  if (out) {
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const ResultFolder::File& file = out->files()[i];
      print("wrote {}: {}, {} {}", out->path_of(file.name), in_quotes(graph.outputs[i].name),
            file.dtype, file.shape.joined());
    }
  } else if (viewer.listed().empty()) {
    print_outputs(samples, statistics);
  } else {
    print_detections(viewer);
  }
  print_pictures(viewer);
}

}  // namespace

void add_run_command(CLI::App& program) {
  CLI::App* command = program.add_subcommand("run", "Run an artifact on images or tensors");
  command->footer(
      "Example:\n"
      "  lamina run net.lam -i cat.jpg\n"
      "  lamina run detector.lam -i street.jpg --draw out/ --class-names coco.names\n"
      "  lamina run net.lam -i left=l.npy right=r.npy -o out --executor reference");
  command->add_option("ARTIFACT", "A .lam file")->required();
  command->add_option("-i,--input", "Images, tensor files, folders or list files")
      ->option_text("[NAME=]PATH ...")
      ->take_all()
      ->allow_extra_args();
  command->add_option("-o,--out", "Write output_0.npy, output_1.npy, ... instead of a summary")
      ->option_text("DIR");
  command->add_option("--draw", "Write each picture there, with its boxes or its classes")
      ->option_text("DIR");
  command->add_option("--class-names", "A file with a class's name on each line")
      ->option_text("FILE");
  command->add_option("--executor", "Tuned kernels (default), plain ones, or the simulated target")
      ->option_text("host|reference|sim");
  command->add_flag("--raw")->description("Give the stored integers, not real values");
  command->add_option("--trace", "Write every layer's output there")->option_text("DIR");
  command->callback([command] { do_run(*command); });
}

}  // namespace lamina::cli
