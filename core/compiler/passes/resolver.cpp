#include "core/compiler/passes/resolver.hpp"

#include <algorithm>
#include <exception>

#include "core/compiler/passes/bounds.hpp"
#include "core/compiler/passes/constant_folding.hpp"
#include "core/compiler/passes/editor.hpp"
#include "core/compiler/passes/passes.hpp"

namespace lamina::core {
namespace {

constexpr int deepest_rewrite = 16;
constexpr int most_added_nodes = 100'000;  // For one node of the model.

std::string op_of(const char* domain, const char* type) {
  return Node{.domain = domain, .type = type}.op();
}

std::string folder_of(const Plugin& plugin) {
  return plugin.path.substr(0, plugin.path.rfind('/') + 1);
}

// A layer from earlier on the search path wins over a rewrite, as it does over another layer.
// Plugins of one folder have no such order among them.
bool shadows(const Registry& registry, const Plugin& layers, const Plugin& rewrites) {
  if (folder_of(layers) == folder_of(rewrites)) return false;
  for (const auto& plugin : registry.plugins()) {
    if (plugin.get() == &layers || plugin.get() == &rewrites) return plugin.get() == &layers;
  }
  return false;
}

// Whether the rewrite replaces an output that has a QDQ encoding by an existing tensor with another
// encoding. The model would then lose one of its roundings.
bool loses_encoding(const Graph& graph, const Node& anchor,
                    const std::vector<TensorId>& replacements, const WorkingGraph::Mark& mark) {
  for (size_t i = 0; i < replacements.size(); ++i) {
    if (anchor.outputs[i] == no_tensor) continue;
    const std::optional<QdqEncoding>& encoding = graph[anchor.outputs[i]].encoding;
    const std::optional<QdqEncoding>& other = graph[replacements[i]].encoding;
    if (encoding && other && other != encoding &&
        static_cast<size_t>(replacements[i]) < mark.tensors) {
      return true;
    }
  }
  return false;
}

}  // namespace

Resolver::Resolver(WorkingGraph& work, const Registry& registry, const DisabledPasses& disabled)
    : work_(work), registry_(registry), folding_budget_(max_folded_bytes) {
  int rank = 0;
  for (const auto& plugin : registry.plugins()) {
    for (const LayerType& type : plugin->layers) offers_[op_of(type.layer.domain, type.layer.type)];
    for (const lamina_rewrite& rewrite : plugin->rewrites) {
      if (disabled.has(plugin->name, rewrite.name)) continue;
      (has_wildcard(rewrite) ? wildcards_ : offers_[op_of(rewrite.domain, rewrite.type)])
          .push_back({plugin.get(), &rewrite, rank++});
    }
  }
  for (const Tensor& tensor : work.graph.tensors) folding_budget_ += 4 * tensor.data.size();
}

std::vector<Resolver::Offer> Resolver::offers_for(const Node& node) const {
  const auto named = offers_.find(node.op());
  std::vector<Offer> offers = named == offers_.end() ? std::vector<Offer>() : named->second;
  const auto matches = [](std::string_view pattern, const std::string& word) {
    return pattern == "*" || pattern == word;
  };
  for (const Offer& offer : wildcards_) {
    if (matches(offer.rewrite->domain, node.domain) && matches(offer.rewrite->type, node.type))
      offers.push_back(offer);
  }
  std::sort(offers.begin(), offers.end(),
            [](const Offer& a, const Offer& b) { return a.rank < b.rank; });
  return offers;
}

bool Resolver::is_known(const Node& node) const {
  // A rewrite for every operator, or for all of ONNX's own, says nothing about this one.
  const auto is_specific = [](const Offer& offer) {
    const std::string_view domain = offer.rewrite->domain, type = offer.rewrite->type;
    return type != "*" || (domain != "*" && !domain.empty());
  };
  const std::vector<Offer> offers = offers_for(node);
  return offers_.contains(node.op()) || std::any_of(offers.begin(), offers.end(), is_specific);
}

void Resolver::settle(const Node& node) {
  added_nodes_ = 0;
  const WorkingGraph::Mark mark = work_.mark();
  if (place(node, 0)) return;
  name_additions(node, mark);

  // Nodes of the model that only the rewritten node needed are dropped, and are recorded as fused
  // into its replacement.
  std::vector<TensorId> added;
  for (size_t id = mark.tensors; id < work_.graph.tensors.size(); ++id) {
    added.push_back(static_cast<TensorId>(id));
  }
  work_.release(std::move(added));
  work_.count_reads(node, -1);
  std::vector<std::string> absorbed = work_.release(node.reads());
  for (size_t i = mark.nodes; i < work_.graph.nodes.size(); ++i) {
    if (work_.graph.nodes[i].name == node.name) work_.graph.nodes[i].fused.swap(absorbed);
  }
}

// Adds the operands of each state that the layer keeps and that the model does not feed itself.
// Returns whether there was any.
bool Resolver::give_own_state(Node& node, const Layer& layer) {
  bool is_changed = false;
  const auto operand = [](std::vector<TensorId>& operands, int index) -> TensorId& {
    if (index >= std::ssize(operands)) operands.resize(index + 1, no_tensor);
    return operands[index];
  };
  for (const lamina_output_shape& state : layer.states()) {
    if (operand(node.inputs, state.state_input) != no_tensor) continue;
    int counter = 0;
    const std::string name = work_.fresh_name(node.name + ":state", counter);
    const TensorId input = node.inputs[state.state_input] =
        work_.add({name, DType{state.dtype}, state.shape});
    TensorId& output = operand(node.outputs, state.output);
    if (output == no_tensor) output = work_.add({name + ":next"});
    work_.add_state({name, input, output});
    is_changed = true;
  }
  return is_changed;
}

bool Resolver::place(Node node, int depth) {
  std::optional<Layer> layer;
  std::exception_ptr fault;
  try {
    layer = registry_.infer(work_.graph, node);
    if (give_own_state(node, *layer)) layer = registry_.infer(work_.graph, node);
    propagate_bounds(work_.graph, *layer, registry_);
  } catch (const Error&) {
    fault = std::current_exception();
    layer.reset();
  }
  if (layer && is_foldable(work_.graph, *layer)) {
    fold_constants(work_.graph, std::move(*layer), folding_budget_);
    return false;
  }
  std::string refusals;
  if (depth < deepest_rewrite &&
      rewrite(node, layer ? &layer->plugin() : nullptr, depth, refusals)) {
    return false;
  }
  if (layer) {
    work_.append(std::move(node));
    return true;
  }
  if (refusals.empty()) std::rethrow_exception(fault);
  try {
    std::rethrow_exception(fault);
  } catch (const UnknownOperator&) {
    fail("{}: no plugin takes it{}", node.describe(), refusals);
  } catch (const Error& error) {
    fail("{}{}", error.what(), refusals);
  }
}

bool Resolver::rewrite(const Node& anchor, const Plugin* bound_to, int depth,
                       std::string& refusals) {
  const std::vector<Offer> offers = offers_for(anchor);
  if (offers.empty()) return false;
  const EditableGraph editable{
      work_.graph,
      [&](TensorId id) {
        return work_.producer(id) == no_node ? nullptr : &work_.graph.nodes[work_.producer(id)];
      },
      [&](TensorId id) { return work_.is_shared(id); },
      [&](Tensor constant) {
        spend_on_constants(constant.data.size(), folding_budget_);
        return work_.add(std::move(constant));
      },
      [&](Node node, const std::vector<Tensor>& outputs) {
        return add_node(std::move(node), static_cast<int>(outputs.size()), anchor, depth);
      }};

  for (const Offer& offer : offers) {
    if (bound_to != nullptr && shadows(registry_, *bound_to, *offer.plugin)) continue;
    const WorkingGraph::Mark mark = work_.mark();
    const EditAnswer answer = call_rewrite(*offer.rewrite, anchor, editable);
    const auto who = [&] {
      return fmt::format("plugin {}, rewrite {}", in_quotes(offer.plugin->name),
                         in_quotes(offer.rewrite->name));
    };
    std::string fault = answer.reason;
    if (answer.status == LAMINA_OK)
      fault = replacement_fault(anchor, answer.replacements, bound_to != nullptr);
    if (answer.status == LAMINA_OK && fault.empty()) {
      if (bound_to == nullptr || !loses_encoding(work_.graph, anchor, answer.replacements, mark)) {
        commit(anchor, answer.replacements);
        return true;
      }
    } else if (answer.status != LAMINA_DECLINED) {
      work_.undo(mark);
      fail("{}: {}: {}", anchor.describe(), who(), fault.empty() ? "it gave no reason" : fault);
    }
    work_.undo(mark);
    if (!fault.empty()) refusals += fmt::format("\n{} declines it: {}", who(), fault);
  }
  return false;
}

std::vector<TensorId> Resolver::add_node(Node node, int output_count, const Node& anchor,
                                         int depth) {
  check(++added_nodes_ <= most_added_nodes, "rewrites added more than {} nodes in its place",
        most_added_nodes);
  node.name = anchor.name;
  for (int i = 0; i < output_count; ++i) node.outputs.push_back(work_.add({}));
  // The anchor is about to go, so its reads must not make tensors look shared.
  work_.count_reads(anchor, -1);
  work_.count_reads(node, 1);
  bool appended = false;
  std::exception_ptr fault;
  try {
    appended = place(node, depth + 1);
  } catch (const std::exception&) {
    fault = std::current_exception();
  }
  if (!appended) work_.count_reads(node, -1);
  work_.count_reads(anchor, 1);
  if (fault) std::rethrow_exception(fault);
  for (TensorId& id : node.outputs) id = work_.current(id);
  return node.outputs;
}

std::string Resolver::replacement_fault(const Node& anchor,
                                        const std::vector<TensorId>& replacements,
                                        bool has_shapes) const {
  for (size_t i = 0; i < replacements.size(); ++i) {
    if (anchor.outputs[i] == no_tensor) continue;
    if (replacements[i] == no_tensor) return fmt::format("it did not replace output {}", i);
    const Tensor& old = work_.graph[anchor.outputs[i]];
    const Tensor& fresh = work_.graph[replacements[i]];
    if (has_shapes && (old.dtype != fresh.dtype || old.shape != fresh.shape)) {
      return fmt::format("it replaced output {}, {} {}, by {} {}", i, old.dtype, old.shape,
                         fresh.dtype, fresh.shape);
    }
  }
  return {};
}

void Resolver::commit(const Node& anchor, const std::vector<TensorId>& replacements) {
  for (size_t i = 0; i < replacements.size(); ++i) {
    if (anchor.outputs[i] == no_tensor) continue;
    Tensor& fresh = work_.graph[replacements[i]];
    if (!fresh.encoding) fresh.encoding = work_.graph[anchor.outputs[i]].encoding;
    work_.replace(anchor.outputs[i], replacements[i]);
  }
}

// Names the nodes and tensors that rewrites added. Those that replace the anchor and its outputs
// take their names, and the others get numbered names.
void Resolver::name_additions(const Node& anchor, const WorkingGraph::Mark& mark) {
  Graph& graph = work_.graph;
  for (size_t id = mark.tensors; id < graph.tensors.size(); ++id) graph.tensors[id].name.clear();
  int heir = no_node, counter = 0;
  for (const TensorId old : anchor.outputs) {
    const TensorId fresh = work_.current(old);
    if (old == no_tensor || static_cast<size_t>(fresh) < mark.tensors) continue;
    if (graph[fresh].name.empty()) graph[fresh].name = graph[old].name;
    if (heir == no_node) heir = work_.producer(fresh);
  }
  for (int index = static_cast<int>(mark.nodes); index < std::ssize(graph.nodes); ++index) {
    if (index != heir) graph.nodes[index].name = work_.fresh_name(anchor.name, counter);
  }
  for (size_t id = mark.tensors; id < graph.tensors.size(); ++id) {
    std::string& name = graph.tensors[id].name;
    if (name.empty()) name = work_.fresh_name(anchor.name, counter);
  }
}

}  // namespace lamina::core
