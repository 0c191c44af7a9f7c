#include "core/registry/registry.hpp"

#include <dirent.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "core/base/attempt.hpp"
#include "core/registry/builtin.hpp"

namespace lamina::core {
namespace {

namespace fs = std::filesystem;

std::string opset_range(const lamina_layer& layer) {
  return layer.last_opset == 0 ? fmt::format("{} and later", layer.first_opset)
                               : fmt::format("{} to {}", layer.first_opset, layer.last_opset);
}

std::string missing_kernel(const LayerType& type, const Node& node) {
  std::string found;
  for (const lamina_kernel& kernel : type.kernels) {
    found += fmt::format("{}{} revision {}", found.empty() ? "" : ", ", Precision{kernel.precision},
                         kernel.revision);
  }
  const int revision = node.binding.revision;
  return fmt::format("has no {} kernel{}, only {}", node.precision,
                     revision == 0 ? "" : fmt::format(" of revision {}", revision), found);
}

}  // namespace

Registry::Registry(const PluginSearch& search) {
  for (const lamina_plugin* linked : search.linked) {
    attempt<Error>([&] { plugins_.push_back(std::make_shared<const Plugin>(read_plugin(linked))); },
                   [](const char* fault) { fail("a linked plugin is not usable: {}", fault); });
  }
  if (!search.linked.empty()) searched_.emplace_back("linked");
  std::vector<std::string> paths = search.paths;
  const char* variable = search.environment ? std::getenv("LAMINA_PLUGIN_PATH") : nullptr;
  for (std::string_view rest = variable == nullptr ? "" : variable; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find(':'));
    if (!entry.empty()) paths.emplace_back(entry);
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
  }
  for (const std::string& path : paths) {
    search_in(path);
    searched_.push_back(path);
  }
  if (search.builtin) {
    search_in(builtin_folder());
    searched_.emplace_back("built-in");
  }
  index();
}

void Registry::search_in(const std::string& path) {
  std::vector<std::string> files;
  std::error_code failure;
  if (fs::is_regular_file(path, failure)) {
    files.push_back(path);
  } else if (const std::unique_ptr<DIR, int (*)(DIR*)> folder{::opendir(path.c_str()),
                                                              ::closedir}) {
    // Python files are not taken from a folder, which may hold any script: each must be named.
    bool has_python = false;
    // libstdc++'s directory_iterator aborts when an allocation fails.
    while (const dirent* entry = ::readdir(folder.get())) {
      const std::string_view name = entry->d_name;
      if (name.ends_with(".so") && !name.starts_with('.')) files.push_back(fs::path(path) / name);
      has_python = has_python || is_python(name);
    }
    if (files.empty() && has_python) {
      warnings_.push_back(fmt::format(
          "the plugin folder {} has no library; to load a Python file, name the file itself",
          path));
    }
  } else {
    const char* cause = std::strerror(errno);
    const char* kind = is_python(path) ? "file" : "folder";
    warnings_.push_back(fmt::format("the plugin {} {} is skipped: {}", kind, path, cause));
  }
  std::sort(files.begin(), files.end());
  for (const std::string& file : files) {
    const auto is_loaded = [&](const auto& other) {
      return fs::equivalent(other->path, file, failure);
    };
    if (std::any_of(plugins_.begin(), plugins_.end(), is_loaded)) continue;
    try {
      plugins_.push_back(std::make_shared<const Plugin>(load_plugin(file)));
    } catch (const std::exception& reason) {
      warnings_.push_back(fmt::format("{} is skipped: {}", file, reason.what()));
    }
  }
}

void Registry::prepend(Plugin plugin) {
  plugins_.insert(plugins_.begin(), std::make_shared<const Plugin>(std::move(plugin)));
  index();
}

void Registry::index() {
  by_operator_.clear();
  for (const auto& plugin : plugins_) {
    for (const LayerType& type : plugin->layers) {
      const Node named{.domain = type.layer.domain, .type = type.layer.type};
      by_operator_[named.op()].push_back({plugin, &type});
    }
  }
}

std::string Registry::searched() const {
  std::string list;
  for (const std::string& place : searched_) list += (list.empty() ? "" : ", ") + place;
  return list.empty() ? "nowhere" : list;
}

Layer Registry::create(const Graph& graph, const Node& node) const {
  static const std::vector<Candidate> none;
  const auto found = by_operator_.find(node.op());
  const std::string& wanted = node.binding.plugin;
  std::string refusals, other_opsets, other_plugins;
  // Two revisions of a layer usually give the same reason, which is then shown once.
  const auto note = [](std::string& lines, const std::string& line) {
    if (!lines.ends_with(line)) lines += line;
  };
  for (const auto& [plugin, type] : found == by_operator_.end() ? none : found->second) {
    const auto who = [&plugin = plugin] {
      return fmt::format("\nplugin {} ", in_quotes(plugin->name));
    };
    if (!wanted.empty() && plugin->name != wanted) {
      note(other_plugins, who() + "has this operator, but may compute other bits");
      continue;
    }
    if (!type->covers(node.opset)) {
      note(other_opsets, who() + "takes it at opsets " + opset_range(type->layer));
      continue;
    }
    const lamina_kernel* kernel =
        type->find_kernel(static_cast<lamina_precision>(node.precision), node.binding.revision);
    if (kernel == nullptr) {
      note(refusals, who() + missing_kernel(*type, node));
      continue;
    }
    std::string reason;
    if (auto layer = Layer::create(plugin, *type, *kernel, graph, node, reason)) {
      return std::move(*layer);
    }
    note(refusals, who() + "declines it: " + reason);
  }
  if (refusals.empty()) refusals = other_opsets;
  if (!refusals.empty()) {
    const bool is_one = refusals.find('\n', 1) == std::string::npos;
    fail("{}{}", node.describe(),
         is_one ? ": " + refusals.substr(1) : ": no plugin takes it" + refusals);
  }
  check(!is_python(wanted),
        "{}: it was compiled for a layer of the Python file {}, which is not loaded\nsearched: "
        "{}{}\nname the file itself in --plugin-path, or compile the model with a native plugin",
        node.describe(), in_quotes(wanted), searched(), other_plugins);
  check(wanted.empty(),
        "{}: it was compiled for plugin {}, which was not found\nsearched: {}{}\nname its folder "
        "in --plugin-path or LAMINA_PLUGIN_PATH",
        node.describe(), in_quotes(wanted), searched(), other_plugins);
  // The keys of a Python file are typed by hand, so what it has may show a slip.
  std::string of_python;
  for (const auto& [op, candidates] : by_operator_) {
    for (const Candidate& each : candidates) {
      if (is_python(each.plugin->name))
        of_python += fmt::format("\n{} has {}, not {}", each.plugin->name, in_quotes(op),
                                 in_quotes(node.op()));
    }
  }
  throw UnknownOperator(fmt::format("{}: no plugin provides it\nsearched: {}{}", node.describe(),
                                    searched(), of_python));
}

Layer Registry::bind(const Graph& graph, Node& node) const {
  node.binding.revision = 0;
  Layer layer = create(graph, node);
  node.binding = layer.binding();
  return layer;
}

Layer Registry::infer(Graph& graph, Node& node) const {
  const std::vector<lamina_output_shape> shapes = bind(graph, node).shapes();
  TensorId bound_source = no_tensor;
  for (const lamina_output_shape& shape : shapes) {
    const TensorId id = node.outputs[shape.output];
    Tensor& output = graph[id];
    if (!output.is_known()) output.dtype = DType{shape.dtype};
    output.shape = shape.shape;
    if (shape.bounded) {
      if (bound_source == no_tensor) bound_source = id;
      output.bound = Bound{shape.bounded_axis, bound_source};
    }
  }
  return create(graph, node);
}

Node Registry::service(lamina_service service) const {
  for (const auto& plugin : plugins_) {
    for (const LayerType& type : plugin->layers) {
      if (type.traits.service != service) continue;
      return {
          .domain = type.layer.domain, .type = type.layer.type, .opset = type.layer.first_opset};
    }
  }
  const char* job = service == LAMINA_SERVICE_LOOKUP   ? "looks values up in tables"
                    : service == LAMINA_SERVICE_AFFINE ? "rescales channels"
                                                       : "converts types and layouts";
  fail("no plugin provides the layer that {}\nsearched: {}", job, searched());
}

}  // namespace lamina::core
