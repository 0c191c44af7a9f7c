#include "core/tools/tidl/tidl.hpp"

#include <nlohmann/json.hpp>

#include "core/base/files.hpp"
#include "core/base/paths.hpp"
#include "core/base/shell.hpp"
#include "core/base/words.hpp"
#include "core/driver/compile.hpp"
#include "core/driver/config.hpp"
#include "core/driver/inputs.hpp"
#include "core/frontends/cli/commands.hpp"
#include "core/frontends/commands/arguments.hpp"
#include "core/frontends/commands/console.hpp"
#include "core/frontends/commands/summary.hpp"
#include "core/tools/measure/evaluate.hpp"
#include "core/tools/measure/trace.hpp"
#include "core/tools/tidl/files.hpp"
#include "core/tools/tidl/frame_data.hpp"

namespace lamina::cli {
namespace {

using namespace core;

tidl::Request read_request(const CLI::App& command) {
  tidl::Request request{value_of(command, "FILE")};
  if (command.count("--dialect") > 0) {
    request.dialect =
        value_of(command, "--dialect") == "tda2" ? tidl::Dialect::tda2 : tidl::Dialect::tda4;
  }
  // A key's value may be several words, as in --inMean 104 117 123.
  for (const std::string& word : command.remaining()) {
    if (word.starts_with("--")) {
      const size_t equals = std::min(word.find('='), word.size());
      request.overrides.emplace_back(word.substr(2, equals - 2),
                                     word.substr(std::min(equals + 1, word.size())));
    } else if (request.overrides.empty()) {
      throw UsageError(
          fmt::format("after the file come --key value pairs, not {}", in_quotes(word)));
    } else {
      std::string& value = request.overrides.back().second;
      value += (value.empty() ? "" : " ") + word;
    }
  }
  for (const auto& [key, value] : request.overrides) {
    if (value.empty()) throw UsageError(fmt::format("--{} needs a value", key));
  }
  return request;
}

// Shows what became of each key, and refuses a faulty file.
void report_keys(const tidl::Translation& translation, const CLI::App& command) {
  std::vector<Row> rows;
  for (const tidl::Key& key : translation.keys)
    rows.push_back({key.name, name_of(key.status), key.value, key.note});
  if (!wants_json(command)) {
    print_table({fmt::format("{} key", translation.dialect), "status", "value", "note"}, rows);
    print("");
  }
  if (!translation.problems.empty())
    throw Problems(value_of(command, "FILE") + " cannot be used", translation.problems);
  for (const tidl::Key& key : translation.keys) {
    if (key.is_unknown)
      warn(fmt::format("{}: the key {} is unknown, and has no effect", key.origin,
                       in_quotes(key.name)));
  }
  if (command.count("--emit-config") > 0)
    check_writable(value_of(command, "--emit-config"), tidl::emitted_config);
}

// If --calib would read TIDL's data files differently than TIDL does, the frames are saved in a
// .npy file for each input, which the emitted config names instead.
std::string frames_file(size_t input, const CLI::App& command) {
  return fmt::format("{}.calib{}.npy", value_of(command, "--emit-config"), input);
}

void save_frames(const std::vector<InputSpec>& inputs, const tidl::FrameData& data,
                 const CLI::App& command) {
  SampleSet samples(inputs, tidl::open_frames(data, inputs).sources);
  if (data.count > 0) samples.keep_first(data.count);
  std::vector<ResultFolder::File> files;
  for (const InputSpec& input : inputs) {
    files.push_back({.name = file_name_of(frames_file(files.size(), command)),
                     .most_elements = input.shape.product(),
                     .shape = JoinedShape(Tensor{})});
  }
  ResultFolder folder(folder_of(frames_file(0, command)), std::move(files), {});
  for (int64_t i = 0; i < samples.size(); ++i) {
    for (const Array& frame : samples.read(i)) folder.add(frame);
  }
  folder.commit();
}

void emit_config(const tidl::Translation& translation, const CLI::App& command) {
  if (command.count("--emit-config") == 0) return;
  std::vector<Setting> settings = translation.settings;
  for (size_t i = 0; translation.converts_data && i < translation.data.input_count; ++i) {
    settings.push_back({"calib", "", frames_file(i, command)});
  }
  write_file(value_of(command, "--emit-config"), tidl::emitted_config,
             fmt::format("{}{}", tidl::emitted_config_heading, config_text(settings)));
}

// With --emit-config, a file can be translated on a machine that lacks what it names.
bool only_translates(const std::string& needed, const CLI::App& command) {
  if (command.count("--emit-config") == 0 || path_exists(needed)) return false;
  warn(fmt::format("{} is not there, so nothing was written but {}", needed,
                   value_of(command, "--emit-config")));
  return true;
}

// Checks that the file may be written. It makes the folder too, since TI's configs name folders
// that come with TI's tools.
void prepare_output(const char* key, const std::string& path, const FileKind& kind,
                    std::vector<std::string>& problems) {
  if (path.empty()) return;
  try {
    make_folder(folder_of(path));
    check_writable(path, kind);
  } catch (const Error& error) {
    problems.push_back(fmt::format("{}: {}\nto leave the config as it is, add --{} {}", key,
                                   error.what(), key,
                                   shell_word(folder_of(path) + "/lamina_" + file_name_of(path))));
  }
}

void run_import(const CLI::App& command) {
  tidl::Import translation = tidl::translate_import(read_request(command));
  if (command.count("--target") > 0)
    translation.settings =
        flags_over_config(translation.settings, {{"target", "", value_of(command, "--target")}});
  report_keys(translation, command);
  Json json = to_json(translation);
  if (only_translates(translation.model, command)) {
    emit_config(translation, command);
  } else {
    std::vector<std::string> problems;
    prepare_output("outputNetFile", translation.net_file, artifact_file, problems);
    prepare_output("outputParamsFile", translation.params_file, tidl::params_file, problems);
    if (!problems.empty()) throw Problems(value_of(command, "FILE") + " cannot be used", problems);
    const Registry registry = load_plugins(command);
    const CompileOptions options =
        tidl::prepare_import(translation, registry, thread_count(command), console_feedback());
    if (translation.converts_data && command.count("--emit-config") > 0) {
      save_frames(input_specs(open_model(options, registry).graph), translation.data, command);
    }
    emit_config(translation, command);
    Artifact artifact = compile(options, registry, console_feedback());
    tidl::annotate(artifact, translation);
    const Inspection inspection = inspect(artifact, registry);
    if (!translation.params_file.empty()) {
      write_file(translation.params_file, tidl::params_file, json_text(to_json(inspection)) + "\n");
    }
    save_artifact(artifact, translation.net_file);
    json["net"] = to_json(inspection);
    if (!wants_json(command)) {
      print_inspection(inspection);
      print("wrote {}", translation.net_file);
    }
  }
  if (wants_json(command)) print_json(json);
}

SampleSet open_samples(const tidl::Inference& translation, const tidl::Frames& frames,
                       const Graph& graph) {
  SampleSet samples(input_specs(graph), frames.sources, console_feedback());
  if (translation.data.format != tidl::FrameData::Format::random) samples.hold_to_ranges(graph);
  if (translation.data.count > samples.size())
    warn(fmt::format("numFrames is {}, but the data have {}", translation.data.count,
                     samples.size()));
  if (translation.data.count > 0) samples.keep_first(translation.data.count);
  return samples;
}

void run_infer(const CLI::App& command) {
  tidl::Inference translation = tidl::translate_inference(read_request(command));
  report_keys(translation, command);
  Json json = to_json(translation);
  emit_config(translation, command);
  if (!only_translates(translation.net_file, command)) {
    check(looks_like_artifact(InputFile(translation.net_file).read(0, 64)),
          "{} is no Lamina artifact: TI's own nets cannot be read, so import the model with lamina "
          "tidl import",
          translation.net_file);
    const Registry registry = load_plugins(command);
    Artifact net = open_artifact(translation.net_file, registry);
    check(net.graph.inputs.size() == translation.inputs.size(),
          "{} changed while it was being read", translation.net_file);
    for (size_t i = 0; i < translation.inputs.size(); ++i)
      net.graph.inputs[i].preprocessing = translation.inputs[i].preprocessing;
    Runner runner(std::move(net), registry, ExecutorKind::host, thread_count(command));
    const Graph& graph = runner.graph();
    const tidl::Frames frames = tidl::open_frames(translation.data, translation.inputs);
    const SampleSet samples = open_samples(translation, frames, graph);
    std::vector<std::string> problems;
    prepare_output("outData", translation.out_file, tidl::OutData::kind, problems);
    if (!problems.empty()) throw Problems(value_of(command, "FILE") + " cannot be used", problems);
    if (translation.converts_data && command.count("--emit-config") > 0)
      save_frames(translation.inputs, translation.data, command);

    Viewer viewer(runner.model().artifact(), samples, {translation.picture_folder, "", true});
    std::optional<tidl::OutData> out;
    if (!translation.out_file.empty()) out.emplace(translation.out_file);
    std::vector<TraceWriter> traces;
    if (translation.traces_integers) traces.emplace_back("trace/integers", graph, true);
    if (translation.traces_floats) traces.emplace_back("trace/floats", graph, false);
    std::vector<OutputStatistics> statistics = output_statistics(graph);
    const auto take = [&](const SampleResult& result) {
      for (TraceWriter& trace : traces) trace.add(result.trace);
      const std::vector<Array> outputs = viewer.add(result.outputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        statistics[i].add(outputs[i]);
        if (!out) continue;
        const Tensor& tensor = graph[graph.outputs[i].tensor];
        out->add(translation.writes_real_values ? real_values(tensor, outputs[i]).cast(DType::f32)
                                                : outputs[i],
                 tensor);
      }
    };
    run_samples(runner, samples, false, !traces.empty(), take, console_feedback());
    if (out) out->commit();
    for (TraceWriter& trace : traces) trace.commit();
    if (translation.traces_integers && !translation.traces_floats) remove_trace("trace/floats");
    json["outputs"] = to_json(statistics);
    add_json(viewer, json);
    if (!wants_json(command)) {
      viewer.listed().empty() ? print_outputs(samples, statistics) : print_detections(viewer);
      print_pictures(viewer);
    }
    if ((translation.classifies && (samples.label(0) || !frames.labels.empty())) ||
        (translation.segments && !frames.masks.empty())) {
      std::vector<int64_t> labels = frames.labels;
      if (translation.data.count > 0)
        labels.resize(std::min<int64_t>(std::ssize(labels), samples.size() * samples.batch()));
      const Evaluation accuracy = evaluate(runner, {.data = frames.sources,
                                                    .count = samples.size(),
                                                    .labels = labels,
                                                    .masks = frames.masks});
      json["accuracy"] = to_json(accuracy);
      if (!wants_json(command)) print_evaluation(accuracy);
    }
  }
  if (wants_json(command)) print_json(json);
}

void add_config_options(CLI::App& command) {
  command.add_option("FILE", "TIDL's config file. --key value after it overrides a key")
      ->required();
  command.add_option("--dialect", "By default, told by the keys")->option_text("tda2|tda4");
  command.add_option("--emit-config", "Also write the equivalent config for lamina compile")
      ->option_text("F.yaml");
  command.allow_extras();  // read_request() takes them as overrides of keys.
}

void add_tidl_import_command(CLI::App& parent) {
  CLI::App* command =
      parent.add_subcommand("import", "Compile a model as a TIDL import config says");
  command->footer(
      "Example:\n"
      "  lamina tidl import tidl_import_net.txt --numParamBits 16 --emit-config net.yaml");
  add_config_options(*command);
  command->add_option("--target", "The device to plan for, in place of deviceName")
      ->option_text("NAME|FILE.yaml");
  command->callback([command] { run_import(*command); });
}

void add_tidl_infer_command(CLI::App& parent) {
  CLI::App* command = parent.add_subcommand("infer", "Run a net as a TIDL inference config says");
  command->footer(
      "Example:\n"
      "  lamina tidl infer tidl_config_net.txt --numFrames 10");
  add_config_options(*command);
  command->callback([command] { run_infer(*command); });
}

}  // namespace

void add_tidl_command(CLI::App& program) {
  CLI::App* command =
      program.add_subcommand("tidl", "Use the config files of TI's Deep Learning library");
  command->footer(
      "Example:\n"
      "  lamina tidl import tidl_import_net.txt --numParamBits 16 --emit-config net.yaml\n"
      "  lamina tidl infer tidl_config_net.txt --numFrames 10");
  add_tidl_import_command(*command);
  add_tidl_infer_command(*command);
}

}  // namespace lamina::cli
