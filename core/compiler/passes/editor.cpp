#include "core/compiler/passes/editor.hpp"

#include <algorithm>
#include <map>

#include "core/registry/abi_error.hpp"
#include "core/registry/abi_node.hpp"
#include "core/registry/sized.hpp"

namespace lamina::core {
namespace {

// This is far more than any real node has, yet keeps a wrong count from causing a huge allocation.
constexpr int most_operands = 1 << 16;

Attribute attribute_from_abi(const lamina_attribute* described) {
  const lamina_attribute abi = read_sized(described);
  check(abi.name != nullptr && abi.count >= 0, "an attribute lacks a name or a count");
  const auto list = [&](const auto* values) {
    check(values != nullptr || abi.count == 0, "attribute {} has no values", abi.name);
    return std::span(values, static_cast<size_t>(abi.count));
  };
  const auto copy = [&]<class List>(List, const auto& values) {
    return Attribute{abi.name, List(values.begin(), values.end())};
  };
  switch (abi.kind) {
    case LAMINA_ATTRIBUTE_INTS: return copy(Attribute::Ints{}, list(abi.ints));
    case LAMINA_ATTRIBUTE_FLOATS: return copy(Attribute::Floats{}, list(abi.floats));
    case LAMINA_ATTRIBUTE_STRINGS: return copy(Attribute::Strings{}, list(abi.strings));
    case LAMINA_ATTRIBUTE_TENSOR: return {abi.name, constant_from_abi(abi.tensor).values()};
    default: fail("attribute {} has the unknown kind {}", abi.name, abi.kind);
  }
}

Quantization one_scale_from_abi(const lamina_quantization& q) {
  if (q.count == 0) return {};
  check(q.count == 1 && q.scales != nullptr, "a new node's result has {} scales, not one", q.count);
  return Quantization::per_tensor(q.scales[0], q.zero_points == nullptr ? 0 : q.zero_points[0]);
}

// Reads what only a node of a quantized graph has.
void read_quantization(const lamina_node& abi, Node& node, std::vector<Tensor>& outputs) {
  for (int i = 0; abi.outputs != nullptr && i < abi.output_count; ++i) {
    const lamina_tensor output = read_sized(abi.outputs[i]);
    outputs[i] = {.dtype = DType{output.dtype},
                  .quantization = one_scale_from_abi(output.quantization)};
  }
  for (int i = 0; abi.inner != nullptr && i < abi.inner_count; ++i) {
    check(abi.inner[i].count > 0, "inner tensor {} of a new node has no scale", i);
    node.inner.push_back(one_scale_from_abi(abi.inner[i]));
  }
  if (abi.epilogue == nullptr) return;
  const lamina_epilogue epilogue = read_sized(abi.epilogue);
  check(!epilogue.has_table && !epilogue.has_residual && epilogue.low <= epilogue.high,
        "a new node's epilogue must be a clamp alone");
  node.epilogue = Epilogue{{}, epilogue.low, epilogue.high};
}

class Editor {
 public:
  // A graph pass has no anchor.
  Editor(const EditableGraph& editable, const Node* anchor)
      : replacements(anchor == nullptr ? 0 : anchor->outputs.size(), no_tensor),
        editable_(editable),
        anchor_(anchor) {}

  const lamina_node* describe(const Node* node) {
    if (node == nullptr) return nullptr;
    const auto [entry, is_new] = nodes_.try_emplace(key_of(*node), editable_.graph, *node);
    ShownNode& shown = entry->second;
    if (!is_new) return &shown.abi;
    for (const TensorId id : node->inputs) shown.operands.push_back(describe(id));
    for (const TensorId id : node->outputs) shown.operands.push_back(describe(id));
    shown.abi = shown.owner.abi();
    shown.abi.inputs = shown.operands.data();
    shown.abi.outputs = shown.operands.data() + node->inputs.size();
    keys_[&shown.abi] = entry->first;
    return &shown.abi;
  }

  const lamina_node* producer(const lamina_tensor* tensor) {
    return ids_.contains(tensor) ? describe(editable_.producer(ids_[tensor])) : nullptr;
  }

  const lamina_node* consumer(const lamina_tensor* tensor, int index) {
    return ids_.contains(tensor) ? describe(editable_.consumer(ids_[tensor], index)) : nullptr;
  }

  const lamina_node* next_node(const lamina_node* after) {
    if (after == nullptr) return describe(editable_.next_node(nullptr));
    if (!keys_.contains(after)) return nullptr;
    return describe(editable_.next_node(editable_.producer(keys_[after])));
  }

  template <auto list>
  const lamina_tensor* boundary(int index) {
    const auto& all = editable_.graph.*list;
    return index >= 0 && index < std::ssize(all) ? describe(all[index].tensor) : nullptr;
  }

  const lamina_tensor* bound_source(const lamina_tensor* tensor, int32_t* axis) {
    if (!ids_.contains(tensor)) return nullptr;
    const std::optional<Bound>& bound = editable_.graph[ids_[tensor]].bound;
    if (!bound) return nullptr;
    *axis = bound->axis;
    return describe(bound->source);
  }

  bool is_shared(const lamina_tensor* tensor) const {
    const auto known = ids_.find(tensor);
    return known == ids_.end() || editable_.is_shared(known->second);
  }

  const lamina_tensor* add_constant(const lamina_tensor* values) {
    return describe(editable_.add_constant(constant_from_abi(values)));
  }

  void add_node(const lamina_node* described, const lamina_tensor** outputs) {
    const lamina_node abi = read_sized(described);
    check(abi.domain != nullptr && abi.type != nullptr, "a new node lacks a domain or a type");
    for (const int count : {abi.input_count, abi.attribute_count, abi.output_count - 1}) {
      check(count >= 0 && count < most_operands,
            "a new node has {} inputs, {} outputs and {} attributes", abi.input_count,
            abi.output_count, abi.attribute_count);
    }
    Node node{.domain = abi.domain, .type = abi.type, .opset = abi.opset};
    for (int i = 0; i < abi.input_count; ++i) {
      node.inputs.push_back(abi.inputs[i] == nullptr ? no_tensor : id_of(abi.inputs[i]));
    }
    for (int i = 0; i < abi.attribute_count; ++i) {
      node.attributes.push_back(attribute_from_abi(abi.attributes[i]));
    }
    std::vector<Tensor> stored(abi.output_count);
    if (editable_.is_quantized) read_quantization(abi, node, stored);
    for (const TensorId id : editable_.add_node(std::move(node), stored)) *outputs++ = describe(id);
  }

  void replace_output(int output, const lamina_tensor* replacement) {
    check(anchor_ != nullptr, "a graph pass has no anchor: it replaces a tensor by another");
    check(output >= 0 && output < std::ssize(replacements), "the anchor has no output {}", output);
    replacements[output] = id_of(replacement);
  }

  // The nodes that the plugin already holds show their new inputs at once.
  void replace(const lamina_tensor* old, const lamina_tensor* replacement) {
    for (const Node* node : editable_.replace(id_of(old), id_of(replacement))) {
      const auto shown = nodes_.find(key_of(*node));
      for (size_t i = 0; shown != nodes_.end() && i < node->inputs.size(); ++i)
        shown->second.operands[i] = describe(node->inputs[i]);
    }
  }

  std::vector<TensorId> replacements;

 private:
  struct ShownTensor {
    Tensor owner;
    lamina_tensor abi;
  };
  struct ShownNode {
    ShownNode(const Graph& graph, const Node& node) : owner(graph, node) {}
    AbiNode owner;
    std::vector<const lamina_tensor*> operands;
    lamina_node abi{};
  };

  // A node is known by one of its outputs, since no other node writes that.
  static TensorId key_of(const Node& node) {
    return node.outputs.empty() ? no_tensor
                                : *std::max_element(node.outputs.begin(), node.outputs.end());
  }

  const lamina_tensor* describe(TensorId id) {
    if (id == no_tensor) return nullptr;
    const auto [entry, is_new] = tensors_.try_emplace(id);
    ShownTensor& shown = entry->second;
    if (is_new) {
      shown.owner = editable_.graph[id];
      shown.abi = to_abi(shown.owner);
      ids_[&shown.abi] = id;
    }
    return &shown.abi;
  }

  TensorId id_of(const lamina_tensor* tensor) const {
    const auto known = ids_.find(tensor);
    check(known != ids_.end(), "it passed a tensor that the editor did not hand out");
    if (anchor_ == nullptr) return known->second;
    for (const TensorId output : anchor_->outputs) {
      check(output != known->second, "it used an output of the anchor, which is to be replaced");
    }
    return known->second;
  }

  const EditableGraph& editable_;
  const Node* anchor_;
  std::map<TensorId, ShownTensor> tensors_;
  std::map<const lamina_tensor*, TensorId> ids_;
  std::map<TensorId, ShownNode> nodes_;
  std::map<const lamina_node*, TensorId> keys_;
};

Editor& editor_of(void* context) { return *static_cast<Editor*>(context); }

// The C form of a method that returns a node or a tensor. It gives null if memory runs out.
template <auto method, class... Arguments>
auto looked_up(void* context, Arguments... arguments) {
  decltype((editor_of(context).*method)(arguments...)) found = nullptr;
  guarded(nullptr, [&] { found = (editor_of(context).*method)(arguments...); });
  return found;
}

lamina_editor editor_abi(Editor& editor) {
  lamina_editor abi{
      sizeof(lamina_editor),
      &editor,
      looked_up<&Editor::producer, const lamina_tensor*>,
      [](void* context, const lamina_tensor* tensor) {
        return editor_of(context).is_shared(tensor);
      },
      [](void* context, const lamina_tensor* values, const lamina_tensor** added,
         lamina_error* error) {
        return guarded(error, [&] { *added = editor_of(context).add_constant(values); });
      },
      [](void* context, const lamina_node* node, const lamina_tensor** outputs,
         lamina_error* error) {
        return guarded(error, [&] { editor_of(context).add_node(node, outputs); });
      },
      [](void* context, int32_t output, const lamina_tensor* replacement, lamina_error* error) {
        return guarded(error, [&] { editor_of(context).replace_output(output, replacement); });
      }};
  abi.bound_source = looked_up<&Editor::bound_source, const lamina_tensor*, int32_t*>;
  return abi;
}

template <class Call>
EditAnswer answer_of(Editor& editor, const Call& call) {
  lamina_error error{};
  lamina_status status = LAMINA_FAILED;
  guarded(&error, [&] { status = call(&error); });
  error.text[sizeof error.text - 1] = '\0';
  return {status, status == LAMINA_OK ? "" : error.text, std::move(editor.replacements)};
}

}  // namespace

EditAnswer call_rewrite(const lamina_rewrite& rewrite, const Node& anchor,
                        const EditableGraph& graph) {
  Editor editor(graph, &anchor);
  const lamina_editor abi = editor_abi(editor);
  return answer_of(editor, [&](lamina_error* error) {
    return rewrite.apply(editor.describe(&anchor), &abi, error);
  });
}

EditAnswer call_graph_pass(const lamina_graph_pass& pass, const EditableGraph& graph) {
  Editor editor(graph, nullptr);
  lamina_editor abi = editor_abi(editor);
  abi.next_node = looked_up<&Editor::next_node, const lamina_node*>;
  abi.consumer = looked_up<&Editor::consumer, const lamina_tensor*, int32_t>;
  abi.model_input = looked_up<&Editor::boundary<&Graph::inputs>, int32_t>;
  abi.model_output = looked_up<&Editor::boundary<&Graph::outputs>, int32_t>;
  abi.replace = [](void* context, const lamina_tensor* old, const lamina_tensor* replacement,
                   lamina_error* error) {
    return guarded(error, [&] { editor_of(context).replace(old, replacement); });
  };
  return answer_of(editor, [&](lamina_error* error) { return pass.run(&abi, error); });
}

}  // namespace lamina::core
