#include "core/target/target.hpp"

#include <unistd.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <clocale>
#include <cmath>
#include <set>

#include "core/base/files.hpp"
#include "core/base/words.hpp"
#include "core/planning/bound_program.hpp"

namespace lamina::core {
namespace {

constexpr const char* builtin_texts[] = {
#include "builtin_targets.inc"
};
constexpr int64_t largest_file = 1 << 20;
constexpr double largest_memory = 0x1p47;

std::string normalized(std::string key) {
  for (char& c : key)
    c = c == '-' ? '_' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return key;
}

// Reads one YAML mapping of the file. Its faults are added to `problems`, with the key and the
// line.
class Section {
 public:
  Section(const YAML::Node& node, std::string path, std::vector<std::string>& problems)
      : node_(node), path_(std::move(path)), problems_(problems) {
    if (!node.IsMap())
      complain(node, path_.empty() ? "the file" : path_, "must hold keys and values");
  }

  std::optional<YAML::Node> find(const char* key, bool is_required = false) {
    known_.emplace_back(key);
    if (!node_.IsMap()) return std::nullopt;
    for (const auto& entry : node_) {
      if (normalized(entry.first.Scalar()) != key) continue;
      if (!entry.second.IsNull()) return entry.second;
      complain(entry.first, name(key), "has no value");
      return std::nullopt;
    }
    if (is_required) complain(node_, name(key), "is missing");
    return std::nullopt;
  }

  Section child(const YAML::Node& node, const std::string& key) {
    return {node, name(key), problems_};
  }

  template <class T>
  void number(const char* key, T& value, double least, double most, bool is_required = false) {
    const std::optional<YAML::Node> found = find(key, is_required);
    if (!found) return;
    const double parsed = found->as<double>(NAN);
    if (parsed >= least && parsed <= most &&
        static_cast<double>(static_cast<T>(parsed)) == parsed) {
      value = static_cast<T>(parsed);
    } else {
      complain(*found, name(key),
               fmt::format("must be {} from {:g} to {:g}",
                           std::is_integral_v<T> ? "a whole number" : "a number", least, most));
    }
  }

  void flag(const char* key, bool& value) {
    const std::optional<YAML::Node> found = find(key);
    if (found && !YAML::convert<bool>::decode(*found, value))
      complain(*found, name(key), "must be true or false");
  }

  void word(const char* key, std::string& value, bool is_required) {
    const std::optional<YAML::Node> found = find(key, is_required);
    if (found && !found->IsScalar()) complain(*found, name(key), "must be text");
    if (found) value = found->Scalar();
  }

  // Reads a list of names, which may also be written as one text with commas.
  std::vector<std::string> names(const char* key) {
    const std::optional<YAML::Node> found = find(key);
    if (!found) return {};
    std::vector<std::string> all = split(found->Scalar(), ", ");
    bool are_names = !found->IsMap();
    for (size_t i = 0; found->IsSequence() && i < found->size(); ++i) {
      all.push_back((*found)[i].Scalar());
      are_names = are_names && !all.back().empty();
    }
    if (!are_names || all.empty()) complain(*found, name(key), "must list at least one name");
    return all;
  }

  // Reads the key "name". Names are printed within messages and tables, so they may not hold
  // control characters.
  void own_name(std::string& value) {
    word("name", value, true);
    if (std::any_of(value.begin(), value.end(), [](unsigned char c) { return std::iscntrl(c); }))
      complain(node_, name("name"), "must be one line of text");
  }

  // KB is taken as KiB, as data sheets mean it.
  void size(const char* key, int64_t& bytes) {
    const std::optional<YAML::Node> found = find(key, true);
    if (!found) return;
    char* rest = nullptr;
    // "1.5 MiB" must read alike whatever locale an application has set.
    static const locale_t c_locale = ::newlocale(LC_ALL_MASK, "C", nullptr);
    double amount = ::strtod_l(found->Scalar().c_str(), &rest, c_locale);
    std::string unit = normalized(rest);
    std::erase(unit, ' ');
    const size_t power = unit.empty() ? std::string::npos : std::string_view("kmgt").find(unit[0]);
    if (power != std::string::npos) amount *= std::pow(1024.0, static_cast<double>(power + 1));
    const std::string suffix = unit.substr(power == std::string::npos ? 0 : 1);
    if (amount >= 256 && amount <= largest_memory &&
        (suffix.empty() || suffix == "b" || suffix == "ib")) {
      bytes = static_cast<int64_t>(amount);
    } else {
      complain(*found, name(key),
               "must be a size of at least 256 bytes, such as 64KiB, 1.5MiB or 4096");
    }
  }

  void complain(const YAML::Node& at, const std::string& subject, const std::string& fault) {
    problems_.push_back(
        fmt::format("line {}: {} {}", std::max(at.Mark().line, 0) + 1, subject, fault));
  }

  // Call last: reports the keys that nothing asked for.
  void finish() {
    if (!node_.IsMap()) return;
    std::string known;
    for (const std::string& key : known_) known += (known.empty() ? "" : ", ") + key;
    std::set<std::string> seen;
    for (const auto& entry : node_) {
      const std::string key = normalized(entry.first.Scalar());
      if (std::find(known_.begin(), known_.end(), key) == known_.end()) {
        complain(entry.first, in_quotes(name(entry.first.Scalar())),
                 "is not a key\nknown here: " + known);
      } else if (!seen.insert(key).second) {
        complain(entry.first, name(key), "is given twice");
      }
    }
  }

 private:
  std::string name(const std::string& key) const { return path_.empty() ? key : path_ + "." + key; }

  YAML::Node node_;
  std::string path_;
  std::vector<std::string>& problems_;
  std::vector<std::string> known_;
};

void read_unit(Section& section, ComputeUnit& unit) {
  section.number("clock_mhz", unit.clock_mhz, 0.001, 1e6, true);
  if (const auto found = section.find("macs_per_cycle", true)) {
    Section rates = section.child(*found, "macs_per_cycle");
    auto& [f32, int8, int16] = unit.macs_per_cycle;
    rates.number("int8", int8, 1e-6, 1e9, true);
    int16 = int8 / 4;
    f32 = std::min(int8 / 4, 4.0);
    rates.number("int16", int16, 1e-6, 1e9);
    rates.number("f32", f32, 1e-6, 1e9);
    rates.finish();
  }
  if (const auto found = section.find("matrix")) {
    Section matrix = section.child(*found, "matrix");
    matrix.number("depth", unit.matrix_depth, 1, 65536, true);
    matrix.number("columns", unit.matrix_columns, 1, 65536, true);
    matrix.finish();
  }
  section.number("vector_bytes", unit.vector_bytes, 0.01, 65536);
  section.number("lane_bytes", unit.lane_bytes, 1, 8);
  section.number("efficiency", unit.efficiency, 0.001, 1);
  unit.vector_efficiency = unit.efficiency;
  section.number("vector_efficiency", unit.vector_efficiency, 0.001, 1);
  section.number("layer_cycles", unit.layer_cycles, 0, 1e9);
  section.number("tile_cycles", unit.tile_cycles, 0, 1e9);
  section.number("result_cycles", unit.result_cycles, 0, 1e3);
}

void read_memories(Section& file, Target& target) {
  const auto list = file.find("memories", true);
  if (!list) return;
  if (!list->IsSequence() || list->size() == 0 || list->size() > Target::most_memories) {
    return file.complain(*list, "memories", "must list from 1 to 8 memories, the nearest first");
  }
  for (const YAML::Node& entry : *list) {
    Section section = file.child(entry, fmt::format("memories[{}]", target.memories.size()));
    Target::Memory& memory = target.memories.emplace_back();
    section.own_name(memory.name);
    section.size("size", memory.size);
    section.number("bytes_per_cycle", memory.bytes_per_cycle, 1e-6, 1e9, true);
    section.finish();
  }
}

void read_dma(Section& file, Target::Dma& dma) {
  const auto found = file.find("dma");
  if (!found) return;
  Section section = file.child(*found, "dma");
  section.number("channels", dma.channels, 1, 1024);
  section.number("dimensions", dma.dimensions, 1, 16);
  section.number("setup_cycles", dma.setup_cycles, 0, 1e9);
  dma.list_entry_cycles = std::min(dma.list_entry_cycles, dma.setup_cycles);
  section.number("list_entry_cycles", dma.list_entry_cycles, 0, 1e9);
  section.number("alignment", dma.alignment, 1, alignment);
  if (alignment % dma.alignment != 0)
    section.complain(*found, "dma.alignment", "must be a power of two");
  section.number("unaligned_bytes_per_cycle", dma.unaligned_bytes_per_cycle, 1e-6, 1e9);
  section.finish();
}

void read_repertoire(Section& file, Target::Repertoire& runs) {
  const auto found = file.find("runs");
  if (!found) return;
  Section section = file.child(*found, "runs");
  runs.plugins = section.names("plugins");
  runs.layers = section.names("layers");
  for (const std::string& word : section.names("precisions")) {
    const size_t before = runs.precisions.size();
    for (const Precision precision : {Precision::int8, Precision::int16, Precision::f32}) {
      if (normalized(word) == name_of(precision)) runs.precisions.push_back(precision);
    }
    if (runs.precisions.size() > before) continue;
    section.complain(*found, "runs.precisions",
                     "may have int8, int16 and f32, but not " + in_quotes(word));
  }
  section.finish();
}

void read_application_core(Section& file, Target& target) {
  target.application_core =
      ComputeUnit{.macs_per_cycle = {4, 8, 4}, .efficiency = 0.25, .vector_efficiency = 0.25};
  const auto found = file.find("application_core");
  if (!found) return;
  if (normalized(found->Scalar()) == "none" || !found->as<bool>(true))
    return target.application_core.reset();
  if (found->as<bool>(false)) return;
  Section section = file.child(*found, "application_core");
  read_unit(section, *target.application_core);
  section.finish();
}

}  // namespace

bool names_operator(const std::string& word, const std::string& domain, const std::string& type) {
  const std::string wanted = lower_case(word);
  return wanted == lower_case(type) || wanted == lower_case(domain + "::" + type);
}

bool Target::accelerates(const Layer& layer, bool is_copy) const {
  const Node& node = layer.node();
  const auto is_its_plugin = [&](const std::string& word) {
    return lower_case(word) == lower_case(layer.plugin().name);
  };
  const auto is_its_operator = [&](const std::string& word) {
    return names_operator(word, node.domain, node.type);
  };
  const bool is_named = (runs.plugins.empty() && runs.layers.empty()) ||
                        std::ranges::any_of(runs.plugins, is_its_plugin) ||
                        std::ranges::any_of(runs.layers, is_its_operator);
  // A copy has no arithmetic, and so no precision.
  return is_named && (is_copy || runs.precisions.empty() ||
                      std::ranges::count(runs.precisions, node.precision) > 0);
}

bool Target::accelerates(const BoundStep& step) const {
  return accelerates(step.layer, step.step->is_copy);
}

Target parse_target(const std::string& source, const std::string& origin) {
  check(std::ssize(source) <= largest_file, "{} is larger than the {} that a target file may have",
        origin, byte_size(largest_file));
  YAML::Node root;
  try {
    root = YAML::Load(source);
  } catch (const YAML::Exception& fault) {
    fail("{}, line {}: {}", origin, fault.mark.line + 1, fault.msg);
  }
  check(!root.IsNull(), "{} is empty", origin);
  Target target{.unit = {.tile_cycles = 200}, .text = source};
  std::vector<std::string> problems;
  Section file(root, "", problems);
  file.own_name(target.name);
  file.word("description", target.description, false);
  read_unit(file, target.unit);
  read_memories(file, target);
  file.number("units", target.units, 1, 64);
  if (target.units > 1 && target.memories.size() == 1)
    file.complain(root, "units",
                  "needs two memories or more, since each unit has its own first one");
  file.number("sync_cycles", target.sync_cycles, 0, 1e9);
  read_dma(file, target.dma);
  read_repertoire(file, target.runs);
  file.flag("symmetric_activations", target.symmetric_activations);
  file.flag("weight_bundles", target.weight_bundles);
  file.flag("cached", target.cached);
  read_application_core(file, target);
  if (const auto found = file.find("assumed"); found && found->IsSequence()) {
    for (const YAML::Node& key : *found) target.assumed.push_back(key.Scalar());
  }
  file.finish();
  if (!problems.empty()) throw Problems(origin + " is not a valid target", std::move(problems));
  return target;
}

std::vector<Target> builtin_targets() {
  std::vector<Target> targets;
  for (const char* source : builtin_texts)
    targets.push_back(parse_target(source, "a built-in target"));
  return targets;
}

Target find_target(const std::string& name_or_path) {
  std::string names;
  for (const Target& target : builtin_targets()) {
    if (normalized(target.name) == normalized(name_or_path)) return target;
    names += target.name + ", ";
  }
  check(name_or_path.find_first_of("./") != std::string::npos ||
            ::access(name_or_path.c_str(), F_OK) == 0,
        "there is no target {}: name one of {}or a .yaml file", in_quotes(name_or_path), names);
  return parse_target(read_text(name_or_path), name_or_path);
}

}  // namespace lamina::core
