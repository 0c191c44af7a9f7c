#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/graph/operands.hpp"
#include "core/registry/registry.hpp"

namespace lamina::core {

// A tensor's values in whichever layout its producer liked. There are no gaps between them.
struct Value {
  DType dtype = DType::unknown;
  Dims shape;
  Dims order;  // Of the axes in memory, from outermost to innermost.
  Blob data;
  int64_t real_extent = 0;  // For the source of a Bound.

  static Value of(const Array& array) {
    return {array.dtype, array.shape, Dims::iota(array.shape.size()), array.data};
  }
  Dims strides() const { return dense_strides(shape, order); }
  // These share the memory where it already lies so.
  Value reordered(const Dims& wanted) const;
  Array to_array() const { return {dtype, shape, reordered(Dims::iota(shape.size())).data}; }
};

// Sees the inner tensors of a layer that shows them. See lamina_observer.
using InnerObserver = std::function<void(int inner, std::span<const float> values)>;

// One layer, ready to be run whole from any thread.
class WholeLayer {
 public:
  explicit WholeLayer(Layer layer);
  const Layer& layer() const { return layer_; }
  const Dataflow& dataflow() const { return flow_; }

  // `read` is asked for the operands that the layer uses, other than constants. Returns one value
  // for each of the node's outputs.
  std::vector<Value> run(const std::function<Value(TensorId)>& read = {},
                         const InnerObserver& observe = {}) const;

 private:
  Layer layer_;
  Dataflow flow_;
  Traits traits_;
};

// Runs a graph layer by layer, each whole: the reference executor, and the engine of calibration.
// One serves any number of threads at once. The graph must outlive it, unchanged.
class Interpreter {
 public:
  enum class Kernels {
    portable,  // Never prepared: what the reference's bits are defined by.
    tuned      // Prepared for this CPU.
  };
  struct Observer {
    // Each input of the model, then each output of each node.
    std::function<void(TensorId, const Value&)> tensor;
    std::function<void(int node, int inner, std::span<const float>)> inner;
  };

  Interpreter(const Graph& graph, const Registry& registry, Kernels kernels = Kernels::portable);

  // Outputs of data-dependent size are cut to their real size.
  std::vector<Array> run(std::span<const Array> inputs, const Observer& observer = {}) const;
  const WholeLayer& layer(int node) const { return layers_[node]; }

 private:
  const Graph& graph_;
  std::vector<WholeLayer> layers_;
  std::vector<int> last_reader_;
};

}  // namespace lamina::core
