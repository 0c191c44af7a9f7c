#include "core/compiler/passes/plugin_pass.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/compiler/passes/bounds.hpp"
#include "core/compiler/passes/constant_folding.hpp"
#include "core/compiler/passes/edited_graph.hpp"
#include "core/compiler/passes/editor.hpp"
#include "core/compiler/passes/graph_text.hpp"
#include "core/graph/state.hpp"
#include "core/interpreter/interpreter.hpp"
#include "core/registry/isa.hpp"

namespace lamina::core {
namespace {

// This stops a pass that never ends before it has used up the memory.
constexpr int64_t most_nodes_of_a_pass = 1'000'000;

Precision precision_of(const Tensor& tensor) {
  if (!tensor.quantization) return Precision::f32;
  return size_of(tensor.dtype) == 1 ? Precision::int8 : Precision::int16;
}

void check_scales(const Tensor& tensor) {
  const Quantization& q = tensor.quantization;
  for (int64_t channel = 0; channel < std::ssize(q.scales); ++channel) {
    check(std::isfinite(q.scale(channel)) && q.scale(channel) > 0 &&
              holds(tensor.dtype, q.zero_point(channel)),
          "it gave {} values the scale {:g} and the zero point {}", tensor.dtype, q.scale(channel),
          q.zero_point(channel));
  }
}

class PassEditor {
 public:
  PassEditor(Graph graph, const lamina_graph_pass& pass, const Registry& registry,
             const DisabledPasses& disabled)
      : work(std::move(graph), pass.name),
        is_quantized_(pass.stage == LAMINA_AFTER_QUANTIZATION),
        registry_(registry),
        disabled_(disabled) {
    for (const Tensor& tensor : work.graph.tensors) budget_ += 4 * tensor.data.size();
  }

  EditableGraph editable() {
    const auto node_at = [this](int index) {
      return index == no_node ? nullptr : &work.graph.nodes[index];
    };
    return {
        .graph = work.graph,
        .producer = [=, this](TensorId id) { return node_at(work.producer(id)); },
        .is_shared = [this](TensorId id) { return work.is_shared(id); },
        .add_constant = [this](Tensor constant) { return add_constant(std::move(constant)); },
        .add_node = [this](Node node,
                           const std::vector<Tensor>& outputs) { return add(node, outputs); },
        .is_quantized = is_quantized_,
        .next_node =
            [=, this](const Node* after) {
              const auto index = after == nullptr ? -1 : after - work.graph.nodes.data();
              return node_at(work.next_node(static_cast<int>(index)));
            },
        .consumer =
            [=, this](TensorId id, int index) {
              const std::vector<int>& readers = work.readers(id);
              return node_at(index >= 0 && index < std::ssize(readers) ? readers[index] : no_node);
            },
        .replace = [this](TensorId old, TensorId fresh) { return replace(old, fresh); }};
  }

  Graph finish() {
    for (const int index : touched_) {
      if (work.is_needed(index)) check_node(work.graph.nodes[index]);
    }
    return work.finish();
  }

  EditedGraph work;

 private:
  TensorId add_constant(Tensor constant) {
    check(is_quantized_ || !constant.quantization, "a constant has a scale before quantization");
    check_scales(constant);
    spend_on_constants(constant.data.size(), budget_);
    return work.add(std::move(constant));
  }

  std::vector<TensorId> add(Node& node, const std::vector<Tensor>& outputs) {
    check(work.added_nodes() < most_nodes_of_a_pass, "it added more than {} nodes",
          most_nodes_of_a_pass);
    node.name = fmt::format("new node {}", work.added_nodes());
    bool is_bounded = false, has_scales = false;
    for (TensorId& id : node.inputs) {
      if (id == no_tensor) continue;
      id = work.current(id);
      is_bounded = is_bounded || work.graph[id].bound;
      has_scales = has_scales || work.graph[id].quantization;
    }
    for (const Tensor& output : outputs) has_scales = has_scales || output.quantization;
    if (is_quantized_ && has_scales) return add_quantized(std::move(node), outputs);
    if (is_bounded || node.epilogue) return append(std::move(node), outputs);
    return add_resolved(std::move(node), outputs.size());
  }

  // Resolves the node as a model of its own, so that it is folded or lowered as any node is, and
  // moves the result into the graph.
  std::vector<TensorId> add_resolved(Node node, size_t output_count) {
    Graph lone;
    std::map<TensorId, TensorId> lone_ids;
    std::vector<TensorId> variables;
    for (TensorId& id : node.inputs) {
      if (id == no_tensor) continue;
      const auto [entry, is_new] = lone_ids.try_emplace(id);
      if (is_new) entry->second = lone.add(work.graph[id]);
      if (is_new && !work.graph[id].is_constant()) {
        lone.inputs.push_back({work.graph[id].name, entry->second});
        variables.push_back(id);
      }
      id = entry->second;
    }
    for (size_t i = 0; i < output_count; ++i) {
      lone.outputs.push_back({"", node.outputs.emplace_back(lone.add({}))});
    }
    lone.nodes.push_back(std::move(node));
    Resolution resolution = try_resolve(std::move(lone), registry_, unnamed_model, disabled_);
    if (!resolution.problems.empty()) {
      const std::string& problem = resolution.problems[0];
      fail("{}", problem.substr(0, problem.find("\nstart one with")));
    }

    Graph& resolved = resolution.graph;
    check(resolved.states.empty(), "a pass cannot add a layer that keeps a state of its own");
    std::vector<TensorId> ids(resolved.tensors.size(), no_tensor);
    for (size_t i = 0; i < variables.size(); ++i) ids[resolved.inputs[i].tensor] = variables[i];
    for (TensorId id = 0; id < std::ssize(ids); ++id) {
      // A constant that came through unchanged stays one tensor, so that it is stored once.
      for (const auto& [ours, theirs] : lone_ids) {
        const Tensor &before = work.graph[ours], &after = resolved[id];
        if (after.is_constant() && after.data.data() == before.data.data() &&
            after.name == before.name && after.shape == before.shape) {
          ids[id] = ours;
        }
      }
      if (ids[id] != no_tensor) continue;
      spend_on_constants(resolved[id].data.size(), budget_);
      ids[id] = work.add(resolved[id]);
    }
    for (TensorId id = 0; id < std::ssize(ids); ++id) {
      if (resolved[id].bound) work.graph[ids[id]].bound->source = ids[resolved[id].bound->source];
    }
    for (Node& part : resolved.nodes) {
      for (std::vector<TensorId>* operands : {&part.inputs, &part.outputs}) {
        for (TensorId& id : *operands) id = id == no_tensor ? id : ids[id];
      }
      part.fused.clear();
      work.append(std::move(part));
    }
    std::vector<TensorId> results;
    for (const Output& output : resolved.outputs) results.push_back(ids[output.tensor]);
    return results;
  }

  // The operands decide the precision, as they do in the nodes that the quantizer makes.
  std::vector<TensorId> add_quantized(Node node, std::vector<Tensor> outputs) {
    Tensor leading;
    for (const TensorId id : node.reads()) {
      const Tensor& input = work.graph[id];
      if (!leading.is_known() && input.quantization && !input.is_constant()) leading = input;
    }
    node.precision = precision_of(leading);
    const bool converts = node.op() == registry_.service(LAMINA_SERVICE_CONVERT).op();
    for (Tensor& output : outputs) {
      if (!output.is_known())
        output = {.dtype = leading.dtype, .quantization = leading.quantization};
      check(!output.quantization || output.dtype == DType::u8 || output.dtype == DType::i16,
            "{}: a quantized output is uint8 or int16, not {}", node.describe(), output.dtype);
      check_scales(output);
      if (converts || !leading.is_known())
        node.precision = std::max(node.precision, precision_of(output));
    }
    if (node.epilogue) node.epilogue->rounded = outputs[0].quantization;
    return append(std::move(node), outputs);
  }

  std::vector<TensorId> append(Node node, const std::vector<Tensor>& outputs) {
    for (const Tensor& output : outputs) node.outputs.push_back(work.add(output));
    const Layer layer = registry_.infer(work.graph, node);
    check(!node.epilogue || (layer.traits().epilogues & LAMINA_EPILOGUE_CLAMP) != 0,
          "{}: its layer takes no clamp as an epilogue", node.describe());
    propagate_bounds(work.graph, layer, registry_);
    touched_.insert(static_cast<int>(work.graph.nodes.size()));
    work.append(node);
    return node.outputs;
  }

  std::vector<const Node*> replace(TensorId old_id, TensorId fresh_id) {
    old_id = work.current(old_id);
    fresh_id = work.current(fresh_id);
    if (old_id == fresh_id) return {};
    const Tensor& old = work.graph[old_id];
    Tensor& fresh = work.graph[fresh_id];
    const auto bounded_axis = [](const Tensor& tensor) {
      return tensor.bound ? tensor.bound->axis : -1;
    };
    check(old.dtype == fresh.dtype && old.shape == fresh.shape &&
              bounded_axis(old) == bounded_axis(fresh),
          "it replaced {}, {}, by {}", in_quotes(old.name), type_text(old), type_text(fresh));
    check(old.quantization == fresh.quantization || (old.is_constant() && fresh.is_constant()),
          "it replaced {}, {}, by {}\ngive the new node's output the old one's scale, or add a {}",
          in_quotes(old.name), type_text(old), type_text(fresh),
          registry_.service(LAMINA_SERVICE_CONVERT).op());
    // A constant with other values no longer lies on the grid that the model gave it.
    if (!old.is_constant()) {
      check(!old.encoding || !fresh.encoding || old.encoding == fresh.encoding,
            "it replaced {} by {}, but the model pins another scale on each", in_quotes(old.name),
            in_quotes(fresh.name));
      if (!fresh.encoding) fresh.encoding = old.encoding;
    }
    if (!fresh.equalization) fresh.equalization = old.equalization;

    std::vector<const Node*> changed;
    for (const int index : work.replace(old_id, fresh_id)) {
      changed.push_back(&work.graph.nodes[index]);
      touched_.insert(index);
    }
    return changed;
  }

  // A node that reads another tensor than before may no longer suit its layer, or give other
  // shapes.
  void check_node(const Node& node) const {
    Layer layer = registry_.create(work.graph, node);
    for (const lamina_output_shape& answer : layer.shapes()) {
      const Dims& shape = work.graph[node.outputs[answer.output]].shape;
      check(Dims(answer.shape) == shape, "it changed output {} of {} from {} to {}", answer.output,
            node.describe(), shape, Dims(answer.shape));
    }
    bool has_scales = node.precision != Precision::f32;
    for (const TensorId id : node.reads()) has_scales = has_scales || work.graph[id].quantization;
    if (!has_scales) return;
    // Many kernels find out only when they run that an operand has another type than they take.
    // That must show now, and not when the artifact is first used.
    layer.prepare(host_isa());
    WholeLayer(std::move(layer)).run([&](TensorId id) {
      return Value::of(Array::zeros(work.graph[id].dtype, work.graph[id].shape));
    });
  }

  const bool is_quantized_;
  const Registry& registry_;
  const DisabledPasses& disabled_;
  int64_t budget_ = max_folded_bytes;
  std::set<int> touched_;  // The nodes that check_node() has to see.
};

}  // namespace

std::string describe(const Plugin& plugin, const lamina_graph_pass& pass) {
  return fmt::format("plugin {}, pass {}", in_quotes(plugin.name), in_quotes(pass.name));
}

PassResult run_plugin_pass(Graph graph, const Plugin& plugin, const lamina_graph_pass& pass,
                           const Registry& registry, const DisabledPasses& disabled) {
  try {
    // To a pass, the states are inputs and outputs that it must keep like any other.
    Graph exposed = graph;
    const int states = expose_states(exposed);
    PassEditor editor(std::move(exposed), pass, registry, disabled);
    const EditAnswer answer = call_graph_pass(pass, editor.editable());
    check(answer.status == LAMINA_OK || answer.status == LAMINA_DECLINED, "{}",
          answer.reason.empty() ? "it gave no reason" : answer.reason);
    if (answer.status == LAMINA_DECLINED || editor.work.replacements() == 0)
      return {std::move(graph)};
    Graph edited = editor.finish();
    hide_states(edited, states);
    return {std::move(edited), true};
  } catch (const Error& error) {
    fail("{}: {}", describe(plugin, pass), error.what());
  }
}

OutputChange largest_change(const Graph& before, const Graph& after, const Registry& registry,
                            const std::vector<std::vector<Array>>& samples) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Interpreter first(before, registry, Interpreter::Kernels::tuned),
      second(after, registry, Interpreter::Kernels::tuned);
  std::vector<double> signal(before.outputs.size()), noise(before.outputs.size());
  for (const std::vector<Array>& inputs : samples) {
    const std::vector<Array> expected = first.run(inputs), actual = second.run(inputs);
    for (size_t output = 0; output < expected.size(); ++output) {
      const auto a = expected[output].to_vector<double>(), b = actual[output].to_vector<double>();
      if (a.size() != b.size()) noise[output] = infinity;
      for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
        if (!std::isfinite(a[i])) continue;
        signal[output] += a[i] * a[i];
        noise[output] += std::isfinite(b[i]) ? (a[i] - b[i]) * (a[i] - b[i]) : infinity;
      }
    }
  }
  OutputChange worst{"", infinity};
  for (size_t output = 0; output < noise.size(); ++output) {
    const double snr_db = 10 * std::log10(signal[output] / noise[output]);
    if (noise[output] > 0 && snr_db < worst.snr_db) worst = {before.outputs[output].name, snr_db};
  }
  return worst;
}

}  // namespace lamina::core
