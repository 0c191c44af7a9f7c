#include "core/frontends/onnxruntime/settings.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/base/words.hpp"
#include "core/driver/config.hpp"
#include "core/driver/option_values.hpp"
#include "core/runtime/linux/cores.hpp"

namespace lamina::ort {
namespace {

using namespace core;

// These options would change the session's inputs, outputs or weights, which only ONNX Runtime
// decides.
constexpr std::string_view refused_keys[] = {"model",
                                             "weights",
                                             "random-weights",
                                             "bind",
                                             "input",
                                             "output",
                                             "input-format",
                                             "input-type",
                                             "frame-mean",
                                             "frame-scale",
                                             "output-type",
                                             "output-scale",
                                             "output-zero-point",
                                             "output-channels",
                                             "frame-size",
                                             "color-matrix",
                                             "color-range"};

struct Entry {
  std::string key;
  int64_t turn;
  std::string value;
};

std::vector<Entry> own_entries(const std::map<std::string, std::string>& entries) {
  std::vector<Entry> own;
  for (const auto& [whole, value] : entries) {
    if (!whole.starts_with(key_prefix)) continue;
    const size_t colon = std::min(whole.find(':'), whole.size());
    std::string key = lower_case(whole.substr(key_prefix.size(), colon - key_prefix.size()));
    std::replace(key.begin(), key.end(), '_', '-');
    const auto turn = to_integer(whole.substr(std::min(colon + 1, whole.size())));
    own.push_back({key, turn.value_or(-1), value});
  }
  std::stable_sort(own.begin(), own.end(),
                   [](const Entry& a, const Entry& b) { return a.turn < b.turn; });
  return own;
}

std::string default_cache_folder() {
  const char *base = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
  if (base != nullptr && *base == '/') return fmt::format("{}/lamina", base);
  return home != nullptr && *home == '/' ? fmt::format("{}/.cache/lamina", home) : "";
}

}  // namespace

Settings read_settings(const std::map<std::string, std::string>& entries) {
  Settings settings{.cache_folder = default_cache_folder()};
  std::vector<Setting> flags, config;
  std::vector<std::string> problems;
  int threads = 0;
  bool is_recorder = false;
  for (const Entry& entry : own_entries(entries)) {
    const std::string &key = entry.key, &value = entry.value;
    collect(problems, key + ": ", [&] {
      if (key == "plugin-path") return settings.search.paths.push_back(value);
      if (key == "no-builtin-plugins") {
        settings.search.builtin = !parse_switch(value);
      } else if (key == "threads") {
        threads = static_cast<int>(parse_number(value, 0, 1024));
      } else if (key == "cache") {
        settings.cache_folder = value == "off" ? "" : value;
      } else if (key == "report") {
        settings.report_file = value;
      } else if (key == "config") {
        config = read_config(value);
      } else if (key == idle_key) {
        settings.is_idle = true;
      } else if (key == recorder_key) {
        is_recorder = true;
      } else {
        flags.push_back(make_setting(key, value));
      }
    });
  }
  flags = flags_over_config(config, flags);
  // A config file that also serves the command line may name its model.
  std::erase_if(flags, [](const Setting& s) { return s.key == "model" && !s.origin.empty(); });
  for (const Setting& flag : flags) {
    if (std::find(std::begin(refused_keys), std::end(refused_keys), flag.key) !=
        std::end(refused_keys)) {
      problems.push_back(flag.key + " does not apply: the session keeps the model's own inputs, " +
                         "outputs and weights");
    }
    if (flag.key != "calib") settings.decisive.push_back(flag);
  }
  collect(problems, "", [&] { settings.compile = parse_options(flags); });
  if (!problems.empty())
    throw Problems("the options of Lamina's provider cannot be used", problems);

  if (is_recorder) {
    settings = {settings.search, {.precision = Precision::f32}, {}, "", "", settings.is_idle};
  }
  settings.compile.threads = threads > 0 ? threads : available_cores();
  return settings;
}

}  // namespace lamina::ort
