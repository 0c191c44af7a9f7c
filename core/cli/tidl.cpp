#include "core/toolchain/tidl/tidl.hpp"

#include "core/cli/command.hpp"
#include "core/cli/console.hpp"
#include "core/cli/summary.hpp"
#include "core/graph/files.hpp"
#include "core/toolchain/compiler/compile.hpp"
#include "core/toolchain/compiler/config.hpp"
#include "core/toolchain/data/paths.hpp"
#include "core/toolchain/data/tensors.hpp"
#include "core/toolchain/evaluate.hpp"
#include "core/toolchain/trace.hpp"
#include "core/toolchain/words.hpp"

namespace lamina::cli {
namespace {

using namespace core;

tidl::Request read_request(const Arguments& arguments) {
  tidl::Request request{arguments.value("FILE")};
  if (arguments.has("--dialect")) {
    request.dialect =
        arguments.value("--dialect") == "tda2" ? tidl::Dialect::tda2 : tidl::Dialect::tda4;
  }
  // A list may be several words: --inMean 104 117 123
  for (const std::string& word : arguments.extras) {
    if (word.starts_with("--")) {
      const size_t equals = std::min(word.find('='), word.size());
      request.overrides.emplace_back(word.substr(2, equals - 2),
                                     word.substr(std::min(equals + 1, word.size())));
    } else if (request.overrides.empty()) {
      throw UsageError(text("after the file come --key value pairs, not ", in_quotes(word)));
    } else {
      std::string& value = request.overrides.back().second;
      value += (value.empty() ? "" : " ") + word;
    }
  }
  for (const auto& [key, value] : request.overrides) {
    if (value.empty()) throw UsageError(text("--", key, " needs a value"));
  }
  return request;
}

// Shows what became of each key, writes the config if it is wanted, and refuses a faulty file.
void report(const tidl::Translation& translation, const Arguments& arguments) {
  std::vector<Row> rows;
  for (const tidl::Key& key : translation.keys)
    rows.push_back({key.name, name_of(key.verdict), key.value, key.note});
  if (!arguments.json()) {
    print_table({text(translation.dialect, " key"), "status", "value", "note"}, rows);
    print("");
  }
  if (!translation.problems.empty())
    throw Problems(arguments.value("FILE") + " cannot be used", translation.problems);
  if (!arguments.has("--emit-config")) return;
  const std::string out = arguments.value("--emit-config");
  check(!is_same_file(out, arguments.value("FILE")), "--emit-config ", out,
        " would overwrite TIDL's file");
  write_file(out, config_text(translation.settings));
}

// With --emit-config, a file can be translated on a machine that lacks what it names.
bool only_translates(const std::string& needed, const Arguments& arguments) {
  if (!arguments.has("--emit-config") || path_exists(needed)) return false;
  warn(
      text(needed, " is not there, so nothing was written but ", arguments.value("--emit-config")));
  return true;
}

void prepare_output(const std::string& path) {
  make_folder(folder_of(path));
  check_writable(path);
}

int run_import(const Arguments& arguments) {
  tidl::Import job = tidl::translate_import(read_request(arguments));
  if (arguments.has("--target"))
    job.settings = flags_over_config(job.settings, {{"target", "", arguments.value("--target")}});
  report(job, arguments);
  Json::Object json = to_json(job);
  if (!only_translates(job.model, arguments)) {
    CompileOptions options = parse_options(job.settings);
    options.threads = arguments.threads();
    for (const std::string& out : {job.net_file, job.params_file}) {
      check(!is_same_file(out, options.model) && !is_same_file(out, options.import.weights), out,
            " is to be written, but it is the model");
    }
    const Registry registry = arguments.registry();
    const Artifact artifact = compile(options, registry, console_feedback());
    const Inspection inspection = inspect(artifact, registry);
    if (!job.params_file.empty()) {
      prepare_output(job.params_file);
      write_file(job.params_file, to_json(inspection).dump() + "\n");
    }
    prepare_output(job.net_file);
    save_artifact(artifact, job.net_file);
    json.emplace_back("net", to_json(inspection));
    if (!arguments.json()) {
      print_inspection(inspection);
      print("wrote ", job.net_file);
    }
  }
  if (arguments.json()) print_json(json);
  return 0;
}

SampleSet open_frames(tidl::Inference& job, const Graph& graph) {
  const std::vector<InputSpec> inputs = input_specs(graph);
  for (size_t i = 0; job.random_data && i < inputs.size(); ++i) {
    job.data.push_back(
        {inputs[i].name, "random", random_values(inputs[i].dtype, inputs[i].shape, i)});
  }
  SampleSet samples(inputs, job.data, console_feedback());
  if (job.frames > samples.size())
    warn(text("numFrames is ", job.frames, ", but the data have ", samples.size()));
  if (job.frames > 0) samples.keep_first(job.frames);
  return samples;
}

// Frame after frame, as TIDL writes them. The last may be a batch that is not full.
std::string frame_bytes(const Graph& graph, const std::vector<Array>& outputs, int64_t frames) {
  std::string bytes;
  for (int64_t frame = 0; frame < frames; ++frame) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Array& output = outputs[i];
      const Tensor& tensor = graph[graph.outputs[i].tensor];
      const int64_t each =
          tensor.bound ? ceil_div(output.count(), frames) * size_of(output.dtype) : tensor.bytes();
      bytes += as_text(output.data).substr(std::min(frame * each, output.data.size()), each);
    }
  }
  return bytes;
}

int run_infer(const Arguments& arguments) {
  tidl::Inference job = tidl::translate_inference(read_request(arguments));
  report(job, arguments);
  Json::Object json = to_json(job);
  if (!only_translates(job.net_file, arguments)) {
    check(looks_like_artifact(map_file(job.net_file)), job.net_file,
          " is no Lamina artifact: TI's own nets cannot be read, so import the model with lamina "
          "tidl import");
    check(!is_same_file(job.out_file, job.net_file), "outData ", job.out_file,
          " would overwrite the net");
    Runner runner(load_artifact(job.net_file), arguments.registry(), ExecutorKind::host,
                  arguments.threads());
    const Graph& graph = runner.graph();
    const SampleSet samples = open_frames(job, graph);
    if (!job.out_file.empty()) prepare_output(job.out_file);

    const Results results =
        run_samples(runner, samples, false, job.traces_integers, console_feedback());
    if (!job.out_file.empty())
      write_file(job.out_file, frame_bytes(graph, results.outputs, samples.size()));
    if (job.traces_integers) write_trace("trace/integers", graph, results.trace, true);
    if (job.traces_floats) write_trace("trace/floats", graph, results.trace, false);
    json.emplace_back("outputs", outputs_json(graph, results.outputs));
    if (!arguments.json()) print_outputs(graph, samples, results.outputs);
    if (job.classifies && samples.label(0)) {
      const Evaluation accuracy = evaluate(runner, {.data = job.data, .count = samples.size()});
      json.emplace_back("accuracy", to_json(accuracy));
      if (!arguments.json()) print_evaluation(accuracy);
    }
  }
  if (arguments.json()) print_json(json);
  return 0;
}

}  // namespace

Command tidl_command() {
  std::vector<Option> options{
      {"FILE", "", "TIDL's config file. --key value after it overrides a key",
       Option::Count::required},
      {"--dialect", "tda2|tda4", "By default, told by the keys"},
      {"--emit-config", "F.yaml", "Also write the equivalent config for lamina compile"}};
  const Command infer_command{"infer",
                              "Run a net as a TIDL inference config says",
                              "lamina tidl infer tidl_config_net.txt --numFrames 10",
                              options,
                              run_infer,
                              {},
                              true};
  options.push_back(
      {"--target", "NAME|FILE.yaml", "The device to plan for, in place of deviceName"});
  const Command import_command{
      "import",
      "Compile a model as a TIDL import config says",
      "lamina tidl import tidl_import_net.txt --numParamBits 16 --emit-config net.yaml",
      options,
      run_import,
      {},
      true};
  return {.name = "tidl",
          .summary = "Use the config files of TI's Deep Learning library",
          .example = import_command.example + "\n" + infer_command.example,
          .subcommands = {import_command, infer_command}};
}

}  // namespace lamina::cli
