#include "core/driver/pass_runner.hpp"

#include <cctype>

#include "core/base/output_file.hpp"
#include "core/base/paths.hpp"
#include "core/base/shell.hpp"
#include "core/compiler/passes/graph_text.hpp"
#include "core/compiler/passes/plugin_pass.hpp"
#include "core/driver/pass_list.hpp"

namespace lamina::core {
namespace {

constexpr std::string_view dump_title = "# Lamina's graph after the pass ";
const FileKind graph_dump{"a dump of a graph", [](const std::string&, std::string_view head) {
                            return head.starts_with(dump_title);
                          }};

// A fault in a pass shows on almost any input, so a few samples are enough to compare on.
constexpr int64_t compared_samples = 4;
// Sums of f32 in another order stay above this, and no rounding to 8 bits comes near it.
constexpr double unchanged_db = 80;

// The dumps of an earlier compilation would be taken for those of this one.
void clear_dumps(const std::string& folder) {
  make_folder(folder);
  for (const std::string& path : list_folder(folder)) {
    if (std::isdigit(static_cast<uint8_t>(file_name_of(path)[0]))) remove_file(path, graph_dump);
  }
}

}  // namespace

void PassRunner::dump(const std::string& name, const Graph& graph) {
  if (folder_.empty()) return;
  if (dumps_ == 0) clear_dumps(folder_);
  std::string stem = name.substr(0, 100);
  for (char& c : stem) c = std::isalnum(static_cast<uint8_t>(c)) ? c : '-';
  write_file(fmt::format("{}/{:02}-{}.txt", folder_, dumps_++, stem), graph_dump,
             fmt::format("{}{}\n{}", dump_title, in_quotes(name), graph_text(graph)));
}

Graph PassRunner::run(const char* name, Graph (*pass)(Graph, const Registry&), Graph graph) {
  if (options_.disabled_passes.has("", name)) return graph;
  graph = pass(std::move(graph), registry_);
  dump(name, graph);
  return graph;
}

Graph PassRunner::run_plugins(lamina_graph_stage stage, Graph graph, const Samples& samples,
                              std::optional<Accuracy>* accuracy) {
  for (const ListedPass& listed : list_passes(registry_)) {
    if (listed.pass == nullptr || listed.pass->stage != stage ||
        options_.disabled_passes.has(listed.plugin->name, listed.name)) {
      continue;
    }
    const std::string remedy =
        fmt::format("--disable-pass {} compiles without it", shell_word(listed.name));
    PassResult result;
    try {
      result =
          run_plugin_pass(graph, *listed.plugin, *listed.pass, registry_, options_.disabled_passes);
    } catch (const Error& error) {
      throw Problems(options_.model + " cannot be compiled", {error.what() + ("\n" + remedy)});
    }
    dump(listed.name, result.graph);

    if (result.has_changed && samples.count > 0) {
      std::vector<std::vector<Array>> inputs;
      for (int64_t i = 0; i < std::min(samples.count, compared_samples); ++i)
        inputs.push_back(samples.read(i));
      const OutputChange change = largest_change(graph, result.graph, registry_, inputs);
      const std::string what = fmt::format(
          "{} changes output {}, to an SNR of {:.1f} dB against the graph before it",
          describe(*listed.plugin, *listed.pass), in_quotes(change.output), change.snr_db);
      const double promised = listed.pass->least_snr_db;
      if (change.snr_db < (promised > 0 ? promised : unchanged_db))
        feedback_.warn(fmt::format("{}, which is more than it says; {}", what, remedy));
      if (change.snr_db < unchanged_db && accuracy != nullptr && *accuracy) {
        accuracy->reset();
        feedback_.warn(what +
                       ", so there is no verdict on accuracy: measure it with `lamina eval`");
      }
    }
    graph = std::move(result.graph);
  }
  return graph;
}

}  // namespace lamina::core
