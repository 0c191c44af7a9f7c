#pragma once

#include <concepts>
#include <vector>

#include "lamina/abi/graph_pass.h"
#include "lamina/hooks/rewrite.hpp"

namespace lamina {

enum class GraphStage : int32_t {
  before_quantization = LAMINA_BEFORE_QUANTIZATION,
  after_quantization = LAMINA_AFTER_QUANTIZATION,
};

// The editor of a rewrite, with the means to see and change the whole graph. See abi/graph_pass.h.
//
// A graph pass is a struct with `static constexpr const char* name`, `static constexpr GraphStage
// stage` and `static void apply(GraphEditor& graph)`. It may also have a `summary`, `examples` and
// `least_snr_db`.
class GraphEditor : public Editor {
 public:
  using Editor::Editor;

  // A range that finds each node only when the loop gets to it.
  struct Walk {
    const lamina_editor* editor;
    const lamina_node* node;

    Walk begin() const { return *this; }
    std::nullptr_t end() const { return nullptr; }
    Node operator*() const { return node; }
    void operator++() { node = editor->next_node(editor->context, node); }
    bool operator==(std::nullptr_t) const { return node == nullptr; }
  };
  // The nodes that the graph had when the pass began, producers first. A loop over them may edit
  // the graph, and then skips the nodes that are no longer needed.
  Walk nodes() const { return {&editor_, editor_.next_node(editor_.context, nullptr)}; }

  // The nodes that read the tensor now, each once.
  std::vector<Node> consumers(const Tensor& tensor) const {
    return listed<Node>(
        [&](int32_t i) { return editor_.consumer(editor_.context, tensor.abi(), i); });
  }
  std::vector<Tensor> inputs() const {
    return listed<Tensor>([&](int32_t i) { return editor_.model_input(editor_.context, i); });
  }
  std::vector<Tensor> outputs() const {
    return listed<Tensor>([&](int32_t i) { return editor_.model_output(editor_.context, i); });
  }
  bool is_output(const Tensor& tensor) const {
    for (const Tensor& output : outputs()) {
      if (output == tensor) return true;
    }
    return false;
  }

  // Adds a node like `node` that reads other inputs, and returns its first output. After
  // quantization it has the same clamp and inner scales, and its outputs are stored as `outputs`
  // says, or else as those of `node` are.
  Tensor repeat(const Node& node, const std::vector<Tensor>& inputs,
                const std::vector<StoredAs>& outputs = {}) {
    return add_described(*node.abi(), inputs, outputs).at(0);
  }

  // From now on the consumers of `old`, and the model's outputs, read `replacement`.
  void replace(const Tensor& old, const Tensor& replacement) {
    check(editor_.replace(editor_.context, old.abi(), replacement.abi(), &error_));
  }

 private:
  template <class Handle, class At>
  static std::vector<Handle> listed(const At& at) {
    std::vector<Handle> all;
    while (const Handle next = at(static_cast<int32_t>(all.size()))) all.push_back(next);
    return all;
  }
};

namespace detail {

// The type is tested too, since a layer may well have a member of its own that is called `stage`.
template <class Part>
concept IsGraphPass = requires {
  { Part::stage } -> std::convertible_to<GraphStage>;
};

}  // namespace detail

}  // namespace lamina
