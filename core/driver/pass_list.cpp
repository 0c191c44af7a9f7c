#include "core/driver/pass_list.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/base/suggestion.hpp"

namespace lamina::core {

std::vector<ListedPass> list_passes(const Registry& registry) {
  std::vector<ListedPass> passes;
  const auto add_stage = [&](lamina_graph_stage stage) {
    std::set<std::string> seen;
    for (const auto& plugin : registry.plugins()) {
      if (!seen.insert(plugin->name).second) continue;
      for (const lamina_graph_pass& pass : plugin->passes) {
        if (pass.stage != stage) continue;
        passes.push_back({pass.name, pass.summary ? pass.summary : "", false, plugin.get(), &pass});
      }
    }
  };
  passes.push_back({import_pass, "Translates the model's file into a graph", true});
  passes.push_back({resolve_pass, "Finds layers and shapes, folds constants, runs rewrites", true});
  passes.push_back({fold_pass, "Absorbs per-channel affine layers into the weights before them"});
  add_stage(LAMINA_BEFORE_QUANTIZATION);
  passes.push_back({quantize_pass, "Chooses scales and precisions, as --precision says", true});
  add_stage(LAMINA_AFTER_QUANTIZATION);
  passes.push_back({fuse_pass, "Moves clamps, tables and sums into the layers before them"});
  return passes;
}

Json to_json(const std::vector<ListedPass>& passes) {
  return json_array(passes, [](const ListedPass& pass) {
    return Json{{"name", pass.name},
                {"plugin", pass.plugin ? Json(pass.plugin->name) : Json()},
                {"required", pass.is_required},
                {"summary", pass.summary}};
  });
}

std::vector<std::string> disabling_problems(const DisabledPasses& disabled,
                                            const Registry& registry) {
  std::vector<std::string> known, required, problems;
  for (const ListedPass& pass : list_passes(registry)) {
    (pass.is_required ? required : known).push_back(pass.name);
    if (pass.plugin) known.push_back(DisabledPasses::full_name(pass.plugin->name, pass.name));
  }
  for (const auto& plugin : registry.plugins()) {
    for (const lamina_rewrite& rewrite : plugin->rewrites) {
      known.emplace_back(rewrite.name);
      known.push_back(DisabledPasses::full_name(plugin->name, rewrite.name));
    }
  }
  for (const std::string& name : disabled.names) {
    if (std::find(known.begin(), known.end(), name) != known.end()) continue;
    if (std::find(required.begin(), required.end(), name) != required.end()) {
      problems.push_back(fmt::format(
          "--disable-pass: no model compiles without {}{}", in_quotes(name),
          name == quantize_pass ? "\nto keep a model in f32, give --precision f32" : ""));
    } else {
      problems.push_back(fmt::format(
          "--disable-pass: there is no pass or rewrite {}{}\n`lamina compile --list-passes` shows "
          "the passes, and `lamina plugin list` the rewrites",
          in_quotes(name), suggestion(name, known)));
    }
  }
  return problems;
}

}  // namespace lamina::core
