#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/registry/dataflow.hpp"
#include "core/registry/plugin.hpp"

namespace lamina::core {

class AbiNode;
class HugePagePool;

// The answer of the traits hook. All fields are empty for a layer without that hook.
struct Traits {
  uint32_t flags = 0, epilogues = 0;
  int input = 0, axis = 0;
  float low = 0, high = 0;
  std::vector<float> gains, offsets;
  std::vector<lamina_index_map> index_maps;
  std::vector<lamina_layout> layouts;
  bool is_view = false;  // Every output has an index map.

  bool has(uint32_t trait) const { return (flags & trait) != 0; }
  const lamina_layout* find_layout(bool is_output, int index) const;
};

// The answer of the quantization hook, with defaults for the operands that it did not mention.
struct Roles {
  // A weight, with its bias. The partner in its role is never LAMINA_PARTNER_DEFAULT, and is -1 if
  // the node has no activation.
  struct Weight {
    lamina_input_role role;
    int bias = -1;  // The input that holds its LAMINA_ROLE_BIAS, or would. -1 if it takes none.

    bool multiplies_inner() const { return role.partner_kind == LAMINA_PARTNER_INNER; }
  };

  std::vector<lamina_input_role> inputs;    // One per input; more if a bias is declared but absent.
  std::vector<lamina_output_rule> outputs;  // One per output.
  lamina_quantization_summary summary{};
  std::vector<Weight> weights;  // In the order of their inputs.

  // Returns the index of the first input that has the role, or -1.
  int find(lamina_role role) const;
  // Returns the weight that is at that input, or whose bias is. Null if there is none.
  const Weight* weight_of(int input) const;
};

// A plugin's state for one node, and checked calls into it. A failure, an exception or a nonsense
// answer becomes an Error that names the node, the plugin and the hook.
class Layer {
 public:
  // If the plugin declines the node, this sets `reason` and returns nothing. Most callers want
  // Registry::create(), which chooses among the plugins. A layer that `borrows` the node and its
  // tensors, instead of copying them, must not outlive them.
  static std::optional<Layer> create(std::shared_ptr<const Plugin> plugin, const LayerType& type,
                                     const lamina_kernel& kernel, const Graph& graph,
                                     const Node& node, std::string& reason, bool borrows = false);
  Layer(Layer&&) noexcept;
  Layer& operator=(Layer&&) noexcept;
  ~Layer();

  const Node& node() const;
  const Plugin& plugin() const { return *plugin_; }
  const LayerType& type() const { return *type_; }
  Binding binding() const { return {plugin_->name, kernel_->revision, kernel_->exact}; }
  Isa isa() const { return isa_; }

  // Returns the type and shape of each output that is present.
  std::vector<lamina_output_shape> shapes() const;
  // Returns the answers for the outputs that are state, whether they are present or not.
  std::vector<lamina_output_shape> states() const;

  // The methods from here on need a layer that was made when its outputs' shapes were already
  // known.
  Traits traits() const;
  // Returns nothing for a layer without a quantization hook. Call this and constants() on the layer
  // of the f32 node.
  std::optional<Roles> roles() const;
  // Whether the layer has a kernel of that precision, and does not exclude it for this node.
  bool takes(Precision precision) const;
  // Returns the constants that the layer wants in its quantized node, each with its input's index.
  std::vector<std::pair<int, Tensor>> constants(const Graph& graph, const Node& quantized) const;

  // The result points into this layer. Ask again after prepare(), which may change the granules.
  Dataflow dataflow() const;
  std::vector<lamina_tile_buffer> scratch(int pass, const Dims& extent) const;
  lamina_cost cost(const Dataflow& flow, int pass, const Dims& extent) const;
  // `planned_tile` is for a layer whose tiles a stored plan has fixed. The result tells whether
  // the layer still takes slices. The layers of one model share a `pool` for what they pack.
  bool prepare(Isa isa, const Dims* planned_tile = nullptr, HugePagePool* pool = nullptr);

  // The next four methods may be called from any thread, and allocate only when they fail.
  //
  // reach() returns the indices that a range of the iteration space touches on one axis of an
  // operand, before they are clipped to the operand's shape.
  lamina_range reach(const Dataflow& flow, int pass, const Access& access, int operand_axis,
                     lamina_range tile) const;
  Region region(const Dataflow& flow, int pass, const Access& access, const Box& tile) const;
  void run(const lamina_tile& tile) const;
  void merge(const Pass& described, int pass, void* into, const void* from, int64_t points) const;

  // Fails with a message that names the node, the plugin and the hook.
  [[noreturn]] void blame(const char* hook, const std::string& fault) const;

 private:
  Layer(std::shared_ptr<const Plugin> plugin, const LayerType& type, const lamina_kernel& kernel,
        std::unique_ptr<AbiNode> node);
  template <class Call>
  void call(const char* hook, const Call& body) const;
  std::vector<lamina_kept_buffer> kept_buffers() const;

  // The order of these fields matters: the state must be destroyed before the prepared memory, the
  // node and the library.
  std::shared_ptr<const Plugin> plugin_;
  const LayerType* type_;
  const lamina_kernel* kernel_;
  std::unique_ptr<AbiNode> node_;
  std::vector<Blob> prepared_memory_;
  std::unique_ptr<void, void (*)(void*)> state_;
  Isa isa_ = Isa::scalar;
};

// Whatever finds the layer for a node: the registry, or the plugins that are linked into firmware.
class LayerSource {
 public:
  virtual Layer create(const Graph& graph, const Node& node) const = 0;
  // As create(), where the graph will outlive the layer unchanged, and so need not be copied.
  virtual Layer borrow(const Graph& graph, const Node& node) const { return create(graph, node); }

 protected:
  ~LayerSource() = default;
};

}  // namespace lamina::core
