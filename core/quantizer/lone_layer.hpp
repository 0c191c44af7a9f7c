#pragma once

#include <map>
#include <random>
#include <vector>

#include "core/interpreter/interpreter.hpp"
#include "core/registry/isa.hpp"

namespace lamina::core::quantizer {

// Prepares one node to run by itself on this CPU. `constants` replaces the values of some constant
// inputs, by their indices.
inline WholeLayer lone_layer(const Graph& graph, const Node& node, const Registry& registry,
                             const std::map<int, Array>& constants = {}) {
  Graph lone;
  Node copy = node;
  // Each operand's id is its position, inputs first. WholeLayer::run() therefore asks its caller
  // for an input by that input's index.
  for (std::vector<TensorId>* operands : {&copy.inputs, &copy.outputs}) {
    for (TensorId& id : *operands) {
      const TensorId place = lone.add(id == no_tensor ? Tensor{} : graph[id]);
      if (id != no_tensor) id = place;
    }
  }
  for (const auto& [input, values] : constants) lone[input].data = values.data;
  Layer layer = registry.create(lone, copy);
  layer.prepare(host_isa());
  return WholeLayer(std::move(layer));
}

// Returns random values of both signs and many magnitudes, which expose any bend in a layer's
// function except one at zero.
inline Array probe_values(const Dims& shape, std::minstd_rand& bits) {
  const Array values = Array::zeros(DType::f32, shape);
  for (float& value : values.values<float>()) {
    const uint32_t word = bits();
    value = (static_cast<float>(word & 0xffff) - 32768) *
            static_cast<float>(1 << (word >> 16 & 15)) * 0x1p-22F;
  }
  return values;
}

}  // namespace lamina::core::quantizer
