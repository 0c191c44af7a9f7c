#include "core/validator/validator.hpp"

#include "core/validator/checks.hpp"
#include "core/validator/example.hpp"
#include "core/validator/isolation.hpp"

namespace lamina::core {
namespace {

constexpr int newest_onnx_opset = 25;
constexpr const char* default_example = "f32[2,5,9,11] in -4..4";

// The library comes first in the registry.
using SharedRegistry = std::shared_ptr<const Registry>;

void check_hooks(const LayerType& type) {
  const bool is_service = type.traits.service != LAMINA_SERVICE_NONE;
  const bool has_quantized_kernel =
      type.find_kernel(LAMINA_PRECISION_INT8) || type.find_kernel(LAMINA_PRECISION_INT16);
  if (has_quantized_kernel && !type.quantization.describe && !is_service) {
    throw Fault{"quantization", "the layer has a quantized kernel, but no quantization hook",
                "give the inputs their roles: without them the kernel is never used"};
  }
  if (type.layer.last_opset != 0 && type.layer.last_opset < type.layer.first_opset) {
    throw Fault{"identity", "its last opset comes before its first",
                "give the range in order, or 0 for no last opset"};
  }
}

Specimen make_specimen(const Registry& registry, const LayerType& type, const std::string& line,
                       Random& random) {
  const lamina_layer& layer = type.layer;
  const int newest = *layer.domain == '\0' ? newest_onnx_opset : 1;
  const Node node{
      .name = "example",
      .domain = layer.domain,
      .type = layer.type,
      .opset = layer.last_opset ? layer.last_opset : std::max(layer.first_opset, newest),
      .binding = {registry.plugins()[0]->name}};
  try {
    return parse_example(line, node, registry, random);
  } catch (const Error& mistake) {
    throw Fault{"examples", mistake.what(), "write the line as lamina/abi/examples.h describes"};
  }
}

void check_example(const Registry& registry, const LayerType& type, const std::string& line,
                   const CheckOptions& options) {
  check_hooks(type);
  Random random(options.seed, line);
  Specimen specimen = make_specimen(registry, type, line, random);
  const Effort effort{random.next(), options.trials};
  if (type.traits.service != LAMINA_SERVICE_NONE) {
    return check_service(specimen, type.traits.service, effort);
  }
  enter_hook("create");
  try {
    specimen.layer();
  } catch (const Error& refusal) {
    if (std::string_view(refusal.what()).find(" hook: ") != std::string_view::npos) throw;
    throw Fault{"examples", refusal.what(),
                type.examples.lines
                    ? "list only nodes that the layer accepts"
                    : "declare `examples`, or pass --model with a node of this layer"};
  }
  enter_hook("shape");
  specimen.infer();
  check_quantized(specimen, check_node(specimen, effort), effort);
}

std::vector<std::string> lines_of(const char* const* examples) {
  std::vector<std::string> lines;
  while (examples != nullptr && *examples != nullptr) lines.emplace_back(*examples++);
  return lines;
}

SharedRegistry load(const CheckOptions& options) {
  Plugin plugin;
  try {
    plugin = load_plugin(options.library);
  } catch (const Error& reason) {
    throw Fault{"identity", reason.what(),
                "build it with lamina_add_plugin() and LAMINA_PLUGIN, for this machine"};
  }
  auto registry = std::make_shared<Registry>(options.search);
  registry->prepend(std::move(plugin));
  return registry;
}

std::vector<Job> plan(const CheckOptions& options) {
  const SharedRegistry registry = load(options);
  std::vector<Job> jobs;
  for (const LayerType& type : registry->plugins()[0]->layers) {
    const std::string op = Node{.domain = type.layer.domain, .type = type.layer.type}.op();
    if (!options.layer.empty() && options.layer != op && options.layer != type.layer.type) continue;
    std::vector<std::string> lines = lines_of(type.examples.lines);
    if (lines.empty()) lines.emplace_back(default_example);
    for (int i = 0; i < std::ssize(lines); ++i) {
      if (options.example >= 0 && options.example != i) continue;
      jobs.push_back({op, i, lines[i], [registry, &type, line = lines[i], &options] {
                        check_example(*registry, type, line, options);
                      }});
    }
  }
  if (jobs.empty()) {
    throw Fault{"identity", "it has no such layer or example, so nothing was checked",
                "list the layers in LAMINA_PLUGIN; `lamina plugin list` shows them"};
  }
  return jobs;
}

}  // namespace

CheckReport check_plugin(const CheckOptions& options) {
  return run_isolated([&] { return plan(options); }, options.timeout_seconds);
}

}  // namespace lamina::core
