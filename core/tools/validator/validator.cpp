// Decides what is checked: the examples of each layer and rewrite, or the nodes of a model.
#include "core/tools/validator/validator.hpp"

#include "core/compiler/passes/passes.hpp"
#include "core/interpreter/interpreter.hpp"
#include "core/tools/examples/example.hpp"
#include "core/tools/validator/check_graph_pass.hpp"
#include "core/tools/validator/check_reference.hpp"
#include "core/tools/validator/checks.hpp"
#include "core/tools/validator/isolation.hpp"
#include "core/tools/validator/network.hpp"

namespace lamina::core::validator {
namespace {

constexpr const char* default_example = "f32[2,5,9,11] in -4..4";

const Fault pass_without_examples{"examples", "the pass has no examples, so it was not checked",
                                  "give it `examples`, or check it on a model with --model"};
const Fault pass_that_never_applies{
    "pass", "it changes no example, so it was not checked",
    "write a graph that it applies to, as the list of its outputs: Op(f32[2,3]), Other($0)"};

bool is_chosen(const Node& node, const CheckOptions& options) {
  return options.layer.empty() || options.layer == node.type || options.layer == node.op();
}

std::vector<std::string> lines_in(const char* const* examples) {
  std::vector<std::string> lines;
  while (examples != nullptr && *examples != nullptr) lines.emplace_back(*examples++);
  return lines;
}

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

// Roles without a kernel to use them are the trace of a misspelt one. The exception is a linear
// layer, whose roles also let Lamina fold affine layers into its weights.
void check_roles_have_kernel(const Layer& layer) {
  const LayerType& type = layer.type();
  if (type.find_kernel(LAMINA_PRECISION_INT8) || type.find_kernel(LAMINA_PRECISION_INT16)) return;
  enter_hook("quantization");
  const std::optional<Roles> roles = layer.roles();
  if (!roles || roles->find(LAMINA_ROLE_ACTIVATION) < 0 || roles->summary.linear ||
      layer.traits().has(LAMINA_TRAIT_POINTWISE)) {
    return;
  }
  throw Fault{"quantization",
              "the layer has activations to quantize, but no quantized kernel, so it stays f32",
              "add a public `void run_int8(const Tile&) const` or run_int16, spelt just so; or "
              "give no input the role of an activation"};
}

void check_expected(const std::vector<Array>& expected, std::vector<Array> outputs,
                    const char* hook) {
  if (expected.size() > outputs.size()) {
    throw Fault{
        "examples",
        fmt::format("{} outputs are expected, but there are {}", expected.size(), outputs.size()),
        "expect one value for each output, in order"};
  }
  outputs.resize(expected.size());
  if (const auto found = difference(expected, outputs)) {
    const bool is_shape = found->find(" at ") == std::string::npos;
    throw Fault{is_shape ? "shape" : hook, "the result is not the expected one: " + *found,
                "mend the layer's arithmetic, or the expected values"};
  }
}

// What a layer's examples have tried so far.
struct Coverage {
  size_t passed = 0;
  Precisions reached;
  bool is_pointwise = false;  // Lookup tables replace a pointwise layer's quantized kernels.
};

void check_coverage(const LayerType& type, const Coverage& coverage) {
  if (type.traits.service != LAMINA_SERVICE_NONE || coverage.is_pointwise) return;
  for (const Precision precision : {Precision::int8, Precision::int16}) {
    if (type.find_kernel(static_cast<lamina_precision>(precision)) &&
        !coverage.reached.contains(precision)) {
      forget_example();
      throw Fault{
          "examples",
          fmt::format("no example can be quantized to {}, so that kernel was never run", precision),
          "give an f32 input the role of an activation, and write weights and biases as `const`"};
    }
  }
}

Result check_all_precisions(const Specimen& specimen, const TrialBudget& budget,
                            Coverage& coverage) {
  check_hooks(specimen.layer().type());
  check_apart([&] { check_roles_have_kernel(specimen.layer()); });
  Result whole = check_node(specimen, budget);
  enter_hook("shape");
  specimen.layer().states();
  check_weights(specimen);
  coverage.reached.merge(check_quantized(specimen, whole, budget));
  coverage.is_pointwise |= specimen.layer().traits().has(LAMINA_TRAIT_POINTWISE);
  return whole;
}

void check_layer_example(const Example& example, const LayerType& type, const TrialBudget& budget,
                         Coverage& coverage) {
  Specimen specimen = example.specimen;
  if (!specimen.graph.nodes.empty()) {
    throw Fault{"examples", "an input is a node", "only a rewrite's example may have a pattern"};
  }
  if (type.traits.service != LAMINA_SERVICE_NONE) {
    return check_service(specimen, type.traits.service, budget);
  }
  enter_hook("create");
  try {
    specimen.layer();
  } catch (const Error& refusal) {
    if (std::string_view(refusal.what()).find(" hook: ") != std::string_view::npos) throw;
    throw Fault{"examples", refusal.what(),
                type.examples.lines ? "list only nodes that the layer accepts"
                                    : "declare `examples`, or pass --model with such a node"};
  }
  enter_hook("shape");
  specimen.infer();
  const Result whole = check_all_precisions(specimen, budget, coverage);
  enter_hook("kernel");
  check_apart([&] { check_expected(example.expected, whole.outputs, "kernel"); });
}

void check_model(const Registry& registry, const Reference& reference,
                 const CheckOptions& options) {
  const CheckedModel& model = *options.model;
  const std::string& plugin = registry.plugins()[0]->name;
  enter_node("", "");
  enter_hook("create");
  Resolution resolution = try_resolve(model.graph, registry, model.path);
  if (!resolution.problems.empty()) {
    throw Fault{"create", Problems(model.path + " cannot be compiled", resolution.problems).what(),
                "have the layer accept the node, or put the plugin that does on --plugin-path"};
  }
  Network network{std::move(resolution.graph), model.inputs};
  Random random(options.seed, "model");
  for (size_t i = network.inputs.size(); i < network.graph.inputs.size(); ++i) {
    const Tensor& input = network.graph[network.graph.inputs[i].tensor];
    network.inputs.push_back(
        random_values(input.dtype, input.shape, input.dtype == DType::f32 ? -1 : 0, 1, random));
  }
  check_inputs(network.graph, network.inputs);
  for (Array& state : initial_state(network.graph)) network.inputs.push_back(std::move(state));
  expose_states(network.graph);

  bool has_checked = false;
  Coverage coverage;
  const std::vector<Array> outputs = walk(network, registry, [&](const Specimen& specimen) {
    const Node& node = specimen.node;
    if (node.binding.plugin != plugin || !is_chosen(node, options)) return run_trusted(specimen);
    has_checked = true;
    enter_node(node.op(), node.describe());
    Result whole = check_all_precisions(
        specimen, {Random(options.seed, node.name).next(), options.trials}, coverage);
    check_apart([&] { reference.compare(network_of(specimen), registry); });
    enter_node("", "");
    return whole;
  });
  // What rewrites do shows only in the model's outputs.
  const bool is_compared = !registry.plugins()[0]->rewrites.empty() &&
                           reference.compare({model.graph, network.inputs}, registry);
  has_checked = has_checked || is_compared;
  for (const lamina_graph_pass& pass : registry.plugins()[0]->passes) {
    if (!options.layer.empty() && options.layer != pass.name) continue;
    enter_node(pass.name, model.path);
    has_checked = check_graph_pass(network, registry, pass) || has_checked;
    enter_node("", "");
  }
  // A rewrite leaves no node of its plugin behind, but the expected outputs still check what it
  // did.
  if (!has_checked && (model.expected.empty() || registry.plugins()[0]->rewrites.empty())) {
    throw Fault{
        "identity", fmt::format("it takes no node of {}, so nothing was checked", model.path),
        "spell the domain, the type and the opsets as `lamina inspect` shows them; to check "
        "a rewrite on a model, pass --expect"};
  }
  check_expected(model.expected, outputs, "kernel");
  if (model.expected.empty() && !is_compared && !registry.plugins()[0]->rewrites.empty()) {
    report_omission({plugin, "not compared: nothing says what its rewrites must give on this model",
                     "pass the model's inputs with -i, and its outputs with --expect; or write the "
                     "operators in NumPy, for --reference"});
  }
}

// A registry in which the library under test comes first.
std::shared_ptr<const Registry> registry_with_library(const CheckOptions& options,
                                                      const Reference& reference) {
  Plugin plugin;
  try {
    plugin = load_plugin(options.library);
  } catch (const Error& reason) {
    throw Fault{"identity", reason.what(),
                "build it with lamina_add_plugin() and LAMINA_PLUGIN, for this machine"};
  }
  auto registry = std::make_shared<Registry>(reference.registry());
  registry->prepend(std::move(plugin));
  return registry;
}

// How far the examples of one rewrite have come.
struct RewriteTally {
  size_t left = 0;
  bool was_compared = false;
};

Omission not_compared(const std::string& rewrite) {
  return {rewrite,
          "not compared: the rewrite applies, but no layer runs its operator as written, and no "
          "example says what it must give",
          "end an example with its outputs, as in \"input f32[2] = {1,2} -> f32[2] = {3,6}\"; or "
          "pass --model with -i and --expect; or write the operator in NumPy, for --reference"};
}

std::vector<Check> plan_checks(const CheckOptions& options) {
  const auto reference = std::make_shared<const Reference>(options.reference, options.search);
  const std::shared_ptr<const Registry> registry = registry_with_library(options, *reference);
  if (options.model)
    return {{.run = [=, &options] { check_model(*registry, *reference, options); }}};

  std::vector<Check> checks;
  using ExampleCheck = std::function<void(const Example&, const TrialBudget&)>;
  const auto add = [&](const std::string& name, const Node& node, const char* const* examples,
                       const char* fallback, const ExampleCheck& check_example) {
    std::vector<std::string> lines = lines_in(examples);
    if (lines.empty() && fallback != nullptr) lines = {fallback};
    if (!options.node.empty()) lines = {options.node};
    for (int i = 0; i < std::ssize(lines); ++i) {
      if (options.example >= 0 && options.example != i) continue;
      checks.push_back(
          {name, i, lines[i], [=, line = lines[i], &options] {
             Random random(options.seed, line);
             const Example example = parse_example(line, node, *registry, random);
             check_example(example, {random.next(), options.trials});
             const bool is_compared = reference->compare(network_of(example.specimen), *registry);
             const bool is_layer = !node.binding.plugin.empty();
             if (!options.reference.empty() && !is_compared && is_layer && i == 0) {
               report_omission({name, "not compared: the reference lacks this operator",
                                "add it to the reference's LAYERS"});
             }
           }});
    }
  };

  const Plugin& plugin = *registry->plugins()[0];
  for (const LayerType& type : plugin.layers) {
    const lamina_layer& layer = type.layer;
    const int newest = std::max(layer.first_opset, default_opset(layer.domain));
    const Node node{"example", layer.domain, layer.type,
                    layer.last_opset ? layer.last_opset : newest};
    if (!is_chosen(node, options)) continue;
    Node bound = node;
    bound.binding.plugin = plugin.name;
    add(node.op(), bound, type.examples.lines, default_example,
        [&type, &options, coverage = std::make_shared<Coverage>()](const Example& example,
                                                                   const TrialBudget& budget) {
          check_hooks(type);
          check_layer_example(example, type, budget, *coverage);
          const size_t count = std::max<size_t>(lines_in(type.examples.lines).size(), 1);
          if (options.node.empty() && ++coverage->passed == count) check_coverage(type, *coverage);
        });
  }
  // --layer with an operator's name chooses the rewrites of that operator, unless the library has a
  // layer for it.
  std::set<std::string> untried;
  const bool has_layer = !options.layer.empty() && !checks.empty();
  for (int index = 0; index < std::ssize(plugin.rewrites); ++index) {
    const lamina_rewrite& rewrite = plugin.rewrites[index];
    const Node node{"example", rewrite.domain, rewrite.type, default_opset(rewrite.domain)};
    if (options.layer != rewrite.name && (has_layer || !is_chosen(node, options))) continue;
    const size_t first = checks.size();
    const auto tally = std::make_shared<RewriteTally>();
    add(rewrite.name, node, rewrite.examples, nullptr,
        [index, tally, &rewrite](const Example& example, const TrialBudget&) {
          const Specimen anchor =
              has_wildcard(rewrite) ? listed_node(example.specimen) : example.specimen;
          const Rewritten rewritten = check_rewrite(anchor, index);
          check_expected(example.expected, rewritten.outputs, "rewrite");
          tally->was_compared |= rewritten.was_compared || !example.expected.empty();
          if (--tally->left == 0 && !tally->was_compared)
            report_omission(not_compared(rewrite.name));
        });
    tally->left = checks.size() - first;
    if (tally->left == 0 && options.example < 0) untried.emplace(rewrite.name);
  }
  for (const lamina_graph_pass& pass : plugin.passes) {
    if (!options.layer.empty() && options.layer != pass.name) continue;
    const size_t count = options.node.empty() ? lines_in(pass.examples).size() : 1;
    if (count == 0) checks.push_back({pass.name, -1, "", [] { throw pass_without_examples; }});
    // Examples that the pass must leave alone are welcome, as long as it applies to one.
    add(pass.name, {"example"}, pass.examples, nullptr,
        [&pass, count, idle = std::make_shared<size_t>()](const Example& example,
                                                          const TrialBudget&) {
          const Specimen& listing = example.specimen;
          const auto outputs = check_graph_pass(example_network(listing), *listing.registry, pass);
          if (outputs) return check_expected(example.expected, *outputs, "pass");
          if (++*idle == count) throw pass_that_never_applies;
        });
  }
  if (checks.empty()) {
    throw Fault{"identity", "it has no such layer or example, so nothing was checked",
                "list the layers in LAMINA_PLUGIN, and give rewrites `examples`; `lamina plugin "
                "list` shows what the library has"};
  }
  for (const std::string& name : untried) {
    checks.push_back({.run = [name] {
      report_omission({name, "not tried: the rewrite has no examples", "declare `examples`"});
    }});
  }
  return checks;
}

}  // namespace

}  // namespace lamina::core::validator

namespace lamina::core {

CheckReport check_plugin(const CheckOptions& options) {
  CheckReport report = validator::run_isolated([&] { return validator::plan_checks(options); },
                                               options.timeout_seconds);
  if (!options.reference.empty() && report.compared == 0 && report.findings.empty()) {
    report.findings.push_back(
        {.hook = "reference",
         .problem =
             options.reference + " has none of the checked operators, so nothing was compared",
         .fix =
             "spell its operators as `lamina plugin list` shows the library's, with their domain"});
  }
  return report;
}

}  // namespace lamina::core
