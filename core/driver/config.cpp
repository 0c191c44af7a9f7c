#include "core/driver/config.hpp"

#include <yaml-cpp/yaml.h>

#include <set>

#include "core/base/files.hpp"
#include "core/base/paths.hpp"
#include "core/base/words.hpp"

namespace lamina::core {
namespace {

constexpr std::string_view layer_prefix = "layer-";

// Whether the value is a path, which is relative to the config file. A target may be either a file
// or the name of a built-in target, and a detector a file or a family.
bool holds_path(const OptionSpec& spec, const Setting& setting) {
  const std::string extension = extension_of(setting.value);
  return spec.has(OptionSpec::is_path) || (setting.key == "detector" && !extension.empty()) ||
         (setting.key == "target" && (extension == ".yaml" || extension == ".yml"));
}

class ConfigReader {
 public:
  explicit ConfigReader(const std::string& path) : path_(path) {}

  std::vector<Setting> read(const YAML::Node& root) {
    check(root.IsMap() || root.IsNull(), "{} should have lines like \"precision: int8\"", path_);
    for_each_entry(root, [&](const std::string& key, const YAML::Node& value) {
      if (lower_case(key) == "layers") return read_layers(value);
      read_option(find_option(key), "", value);
    });
    collect(problems_, "", [&] { parse_options(settings_); });
    if (!problems_.empty()) throw Problems(path_ + " cannot be used", problems_);
    return std::move(settings_);
  }

 private:
  std::string origin(const YAML::Node& node) const {
    return fmt::format("{}:{}", path_, node.Mark().line + 1);
  }

  using Visit = std::function<void(const std::string& key, const YAML::Node& value)>;
  void for_each_entry(const YAML::Node& map, const Visit& visit) {
    std::set<std::string> seen;
    for (const auto& entry : map) {
      collect(problems_, origin(entry.first) + ": ", [&] {
        check(entry.first.IsScalar(), "a key should be a word");
        const std::string& key = entry.first.Scalar();
        // `layers` may occur twice, because users paste the advice of `lamina report` below the
        // overrides that a file already has. The later ones win.
        check(seen.insert(key).second || lower_case(key) == "layers", "{} is given twice",
              in_quotes(key));
        visit(key, entry.second);
      });
    }
  }

  void read_layers(const YAML::Node& layers) {
    check(layers.IsMap() || layers.IsNull(),
          "layers should have lines like stem: {{precision: int16}}");
    for_each_entry(layers, [&](const std::string& pattern, const YAML::Node& overrides) {
      check(overrides.IsMap(), "{} should have a precision or a range, as in {{precision: int16}}",
            in_quotes(pattern));
      for_each_entry(overrides, [&](const std::string& key, const YAML::Node& value) {
        const std::string word = lower_case(key);
        check(word == "precision" || word == "range",
              "a layer has a precision or a range, not {}{}", in_quotes(key),
              suggestion(key, {"precision", "range"}));
        read_option(find_option(fmt::format("{}{}", layer_prefix, word)), pattern, value);
      });
    });
  }

  // An option has a value, a list of values, or a map from names to either of these.
  void read_option(const OptionSpec& spec, const std::string& name, const YAML::Node& value) {
    check(!value.IsNull(), "{} has no value", spec.key);
    if (value.IsMap()) {
      check(spec.has(OptionSpec::is_named) && name.empty(), "{} takes a value, not keys", spec.key);
      return for_each_entry(value, [&](const std::string& inner, const YAML::Node& its_value) {
        check(!inner.empty(), "{} has an empty name", spec.key);
        read_option(spec, inner, its_value);
      });
    }
    std::vector<std::string> words;
    if (value.IsScalar()) words.push_back(value.Scalar());
    for (const YAML::Node& item : value) {
      check(item.IsScalar(), "{} takes a list of plain values", spec.key);
      words.push_back(item.Scalar());
    }
    const bool are_numbers = words.size() > 1 && to_number(split(words[0] + " ?", "/ ")[0]) &&
                             !spec.has(OptionSpec::is_path) && spec.has(OptionSpec::is_named);
    if (are_numbers) words = {joined(words, ",")};
    check(words.size() <= 1 || spec.has(OptionSpec::repeats) || spec.has(OptionSpec::is_named),
          "{} takes one value, not a list", spec.key);
    for (const std::string& word : words) add(spec, name, word, origin(value));
  }

  void add(const OptionSpec& spec, const std::string& name, const std::string& word,
           const std::string& where) {
    const bool is_path = spec.has(OptionSpec::is_path);
    const bool is_whole = !name.empty() || (is_path && path_exists(locate(word, path_)));
    Setting setting =
        is_whole ? Setting{spec.key, name, word, where} : make_setting(spec.key, word, where);
    if (holds_path(spec, setting)) setting.value = locate(setting.value, path_);
    settings_.push_back(std::move(setting));
  }

  const std::string& path_;
  std::vector<Setting> settings_;
  std::vector<std::string> problems_;
};

YAML::Node value_node(const OptionSpec& spec, const Setting& setting) {
  if (holds_path(spec, setting)) return YAML::Node(absolute_path(setting.value));
  if (!spec.has(OptionSpec::is_named) || setting.value.find(',') == std::string::npos) {
    return YAML::Node(setting.value);
  }
  YAML::Node numbers(split(setting.value, ","));
  numbers.SetStyle(YAML::EmitterStyle::Flow);
  return numbers;
}

}  // namespace

std::vector<Setting> read_config(const std::string& path) {
  const std::string content = read_text(path);
  try {
    return ConfigReader(path).read(YAML::Load(content));
  } catch (const YAML::Exception& error) {
    fail("{}:{}: this is not YAML: {}", path, error.mark.line + 1, error.msg);
  }
}

std::string config_text(const std::vector<Setting>& settings) {
  YAML::Node root(YAML::NodeType::Map);
  for (const Setting& setting : settings) {
    const OptionSpec& spec = find_option(setting.key);
    const YAML::Node value = value_node(spec, setting);
    if (setting.key.starts_with(layer_prefix)) {
      root["layers"][setting.name][setting.key.substr(layer_prefix.size())] = value;
    } else if (!setting.name.empty()) {
      root[setting.key][setting.name] = value;
    } else if (spec.has(OptionSpec::repeats)) {
      root[setting.key].push_back(value);
    } else {
      root[setting.key] = value;
    }
  }
  return YAML::Dump(root) + "\n";
}

}  // namespace lamina::core
