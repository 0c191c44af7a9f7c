// The interpreter runs a graph node by node, and gives each pass of a layer one tile that covers
// everything. It is the reference executor, and it also runs calibration and constant folding.
//
// It needs no schedule, plan or port, and allocates each tensor as it goes. That makes it simple
// enough to define the right result: with exact kernels, the host and the simulator must give its
// bits. It has no layer code of its own, and calls the same plugins as they do.
//
// WholeLayer runs one layer, and Interpreter runs a graph of them. Tensors pass between layers as
// Values, which are reordered only when a layer asks for another layout.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/graph/operands.hpp"
#include "core/graph/state.hpp"
#include "core/registry/registry.hpp"

namespace lamina::core {

// A tensor's values, without gaps, in the layout that the layer which wrote them chose.
struct Value {
  DType dtype = DType::unknown;
  Dims shape;
  Dims order;  // The order of the axes in memory, from outermost to innermost.
  Blob data;
  int64_t real_extent = 0;  // Set if the tensor is the source of a Bound.

  static Value of(const Array& array) {
    return {array.dtype, array.shape, Dims::iota(array.shape.size()), array.data};
  }
  Dims strides() const { return dense_strides(shape, order); }
  // These two copy the values only if they do not already lie in the wanted order.
  Value reordered(const Dims& wanted) const;
  Array to_array() const { return {dtype, shape, reordered(Dims::iota(shape.size())).data}; }
};

// Receives the values inside a layer that the layer shows for calibration. See lamina_observer.
using InnerObserver = std::function<void(int inner, std::span<const float> values)>;
// Receives the products that a layer shows, each with the input of its weight. It must not throw.
using ProductObserver = std::function<void(int weight, const lamina_convolution& product)>;

// One layer, ready to be run whole from any thread.
class WholeLayer {
 public:
  explicit WholeLayer(Layer layer);
  const Layer& layer() const { return layer_; }

  // `read` is asked for the operands that the layer uses, other than constants. Returns one value
  // for each of the node's outputs.
  std::vector<Value> run(const std::function<Value(TensorId)>& read = {},
                         const InnerObserver& observe = {},
                         const ProductObserver& observe_product = {}) const;

 private:
  Layer layer_;
  Dataflow flow_;
  Traits traits_;
};

// One interpreter serves any number of threads at once. The graph must outlive it, unchanged.
class Interpreter {
 public:
  enum class Kernels {
    portable,  // The layers are not prepared. These kernels define the reference's bits.
    tuned      // The layers are prepared for this CPU.
  };
  struct Observer {
    // Called for each input of the model, then for each output of each node.
    std::function<void(TensorId, const Value&)> tensor;
    std::function<void(int node, int inner, std::span<const float>)> inner;
  };

  Interpreter(const Graph& graph, const Registry& registry, Kernels kernels = Kernels::portable);

  // Outputs of data-dependent size are cut to their real size. A graph with states reads them from
  // `state` and leaves their next values there. Without `state`, it begins with zeros.
  std::vector<Array> run(std::span<const Array> inputs, const Observer& observer = {},
                         const StateArrays& state = {}) const;
  const WholeLayer& layer(int node) const { return layers_[node]; }

 private:
  const Graph& graph_;
  std::vector<WholeLayer> layers_;
  std::vector<int> last_reader_;
};

}  // namespace lamina::core
