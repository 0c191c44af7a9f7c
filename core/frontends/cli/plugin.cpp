#include "core/frontends/cli/plugin.hpp"

#include <nlohmann/json.hpp>

#include "core/base/words.hpp"
#include "core/frontends/commands/arguments.hpp"
#include "core/frontends/commands/console.hpp"

namespace lamina::cli {
namespace {

using core::Json;

// A layer or a rewrite that a plugin offers, which is one row of `plugin list`.
struct Offer {
  const core::Plugin* plugin;
  std::string domain, type;
  int first_opset = 1, last_opset = 0;
  std::vector<std::string> hooks;
  std::string rewrite;
  std::vector<std::string> shadows, shadowed_by;

  bool operator==(const Offer&) const = default;
  std::string op() const { return core::Node{.domain = domain, .type = type}.op(); }
  bool ends_before(const Offer& other) const {
    return last_opset != 0 && last_opset < other.first_opset;
  }
};

// A layer shadows those of later plugins that have the same operator and overlapping opsets.
void note_shadows(std::vector<Offer>& offers) {
  const auto add = [](std::vector<std::string>& names, const std::string& name) {
    if (names.empty() || names.back() != name) names.push_back(name);
  };
  for (auto first = offers.begin(); first != offers.end(); ++first) {
    for (auto later = first + 1; later != offers.end(); ++later) {
      if (first->plugin == later->plugin || first->type != later->type ||
          first->domain != later->domain || !first->rewrite.empty() || !later->rewrite.empty() ||
          first->ends_before(*later) || later->ends_before(*first)) {
        continue;
      }
      add(first->shadows, later->plugin->name);
      add(later->shadowed_by, first->plugin->name);
    }
  }
}

std::vector<Offer> offers_of(const core::Registry& registry) {
  std::vector<Offer> offers;
  for (const auto& plugin : registry.plugins()) {
    for (const core::LayerType& type : plugin->layers) {
      const lamina_layer& layer = type.layer;
      const Offer offer{plugin.get(),      layer.domain,     layer.type,
                        layer.first_opset, layer.last_opset, type.hook_names()};
      // A layer's older revisions follow it, and would only repeat its row.
      if (offers.empty() || offers.back() != offer) offers.push_back(offer);
    }
    for (const lamina_rewrite& rewrite : plugin->rewrites) {
      offers.push_back(
          {plugin.get(), rewrite.domain, rewrite.type, 1, 0, {"rewrite"}, rewrite.name});
    }
  }
  note_shadows(offers);
  return offers;
}

Json offer_json(const Offer& offer) {
  return Json{{"domain", offer.domain},
              {"op", offer.type},
              {"plugin", offer.plugin->name},
              {"version", offer.plugin->version},
              {"path", offer.plugin->path},
              {"hooks", offer.hooks},
              {"first_opset", offer.first_opset},
              {"last_opset", offer.last_opset == 0 ? Json() : Json(offer.last_opset)},
              {"rewrite", offer.rewrite.empty() ? Json() : Json(offer.rewrite)},
              {"shadows", offer.shadows},
              {"shadowed_by", offer.shadowed_by}};
}

Row offer_row(const Offer& offer) {
  std::string hooks = core::joined(offer.hooks, " ");
  if (!offer.rewrite.empty()) hooks += " " + core::in_quotes(offer.rewrite);
  if (!offer.shadows.empty()) hooks += "; shadows " + core::joined(offer.shadows);
  if (!offer.shadowed_by.empty()) hooks += "; shadowed by " + core::joined(offer.shadowed_by);
  return {offer.op(),
          fmt::format("{}{}", offer.first_opset,
                      offer.last_opset ? fmt::format("-{}", offer.last_opset) : "+"),
          hooks};
}

void list_plugins(const CLI::App& command) {
  const core::Registry registry = load_plugins(command);
  const std::vector<Offer> offers = offers_of(registry);
  if (wants_json(command)) {
    print_json(core::json_array(offers, offer_json));
    return;
  }
  for (const auto& plugin : registry.plugins()) {
    std::vector<Row> rows;
    for (const Offer& offer : offers) {
      if (offer.plugin == plugin.get()) rows.push_back(offer_row(offer));
    }
    print("{} {} ({})", plugin->name, plugin->version, plugin->path);
    if (!rows.empty()) print_table({"operator", "opsets", "hooks"}, rows);
    for (const lamina_graph_pass& pass : plugin->passes) {
      print("graph pass {}, {} quantization", core::in_quotes(pass.name),
            pass.stage == LAMINA_BEFORE_QUANTIZATION ? "before" : "after");
    }
    print("");
  }
  print("{}; searched: {}", core::counted(std::ssize(registry.plugins()), "plugin"),
        registry.searched());
}

void add_plugin_list_command(CLI::App& plugin) {
  CLI::App* command =
      plugin.add_subcommand("list", "Show each layer's hooks, and which layers shadow others.");
  command->footer(
      "Example:\n"
      "  lamina plugin list --plugin-path warp/build");
  command->callback([command] { list_plugins(*command); });
}

}  // namespace

void add_plugin_command(CLI::App& program) {
  CLI::App* command = program.add_subcommand("plugin", "List, start and check plugins.");
  command->footer(
      "Example:\n"
      "  lamina plugin new Warp --from net.onnx -o warp\n"
      "  lamina plugin check warp/build/libwarp.so");
  add_plugin_list_command(*command);
  add_plugin_new_command(*command);
  add_plugin_check_command(*command);
  add_plugin_used_command(*command);
}

}  // namespace lamina::cli
