#include "core/frontends/commands/arguments.hpp"

#include "core/artifact/plugin_versions.hpp"
#include "core/base/words.hpp"
#include "core/frontends/commands/console.hpp"
#include "core/runtime/linux/cores.hpp"

namespace lamina::cli {
namespace {

// The values that a common option was given at all levels of the command line, from left to right.
CLI::results_t common_values(const CLI::App& command, const std::string& name) {
  CLI::results_t values;
  for (const CLI::App* level = &command; level != nullptr; level = level->get_parent()) {
    const CLI::results_t& given = level->get_option(name)->results();
    values.insert(values.begin(), given.begin(), given.end());
  }
  return values;
}

int64_t last_integer(const CLI::results_t& values, const std::string& name, int64_t fallback,
                     int64_t least, int64_t most) {
  if (values.empty()) return fallback;
  const std::optional<int64_t> number = core::to_integer(values.back());
  if (!number || *number < least || *number > most) {
    throw UsageError(fmt::format("{} takes a whole number from {} to {}, not {}", name, least, most,
                                 core::in_quotes(values.back())));
  }
  return *number;
}

}  // namespace

std::string value_of(const CLI::App& command, const std::string& name,
                     const std::string& fallback) {
  const CLI::results_t& values = command[name]->results();
  return values.empty() ? fallback : values.back();
}

int64_t integer_of(const CLI::App& command, const std::string& name, int64_t fallback,
                   int64_t least, int64_t most) {
  return last_integer(command[name]->results(), name, fallback, least, most);
}

void add_common_options(CLI::App& command) {
  command.add_option("--plugin-path", "A folder of plugins, a library or a .py file; repeatable")
      ->option_text("PATH")
      ->take_all();
  command.add_flag("--no-builtin-plugins")->description("Leave out the installation's own plugins");
  command.add_option("--threads", "Threads to use; by default, one per available core")
      ->option_text("N");
  command.add_flag("--json")->description("Print the result as JSON");
}

bool wants_json(const CLI::App& command) { return !common_values(command, "--json").empty(); }

int thread_count(const CLI::App& command) {
  const int64_t wanted = last_integer(common_values(command, "--threads"), "--threads", 0, 0, 1024);
  return wanted > 0 ? static_cast<int>(wanted) : core::available_cores();
}

core::PluginSearch plugin_search(const CLI::App& command) {
  return {.paths = common_values(command, "--plugin-path"),
          .builtin = common_values(command, "--no-builtin-plugins").empty()};
}

core::Registry load_plugins(const CLI::App& command) {
  core::Registry registry(plugin_search(command));
  for (const std::string& warning : registry.warnings()) warn(warning);
  return registry;
}

core::Artifact open_artifact(const std::string& path, const core::Registry& registry) {
  core::Artifact artifact = core::load_artifact(path);
  for (const std::string& warning : core::changed_plugins(artifact, registry)) {
    warn(path + ": " + warning);
  }
  return artifact;
}

}  // namespace lamina::cli
