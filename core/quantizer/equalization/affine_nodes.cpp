#include "core/quantizer/equalization/affine_nodes.hpp"

namespace lamina::core::quantizer {

TensorId add_twin(Graph& graph, TensorId id, const char* suffix) {
  return graph.add({graph[id].name + suffix, DType::f32, graph[id].shape});
}

Node affine_node(Graph& graph, const std::string& name, TensorId from, TensorId to, int axis,
                 const std::vector<float>& gains, const std::vector<float>& offsets,
                 const Registry& registry) {
  Dims shape = Dims::filled(graph[from].shape.size(), 1);
  shape[axis] = std::ssize(gains);
  Node node = registry.service(LAMINA_SERVICE_AFFINE);
  node.name = name;
  node.inputs = {from, graph.add_constant(name + ":gains", Array::of(shape, gains)),
                 graph.add_constant(name + ":offsets", Array::of(shape, offsets))};
  node.outputs = {to};
  registry.bind(graph, node);
  return node;
}

void insert_nodes(Graph& graph, const std::multimap<int, Node>& added) {
  std::vector<Node> nodes;
  for (int index = 0; index <= std::ssize(graph.nodes); ++index) {
    for (auto [each, end] = added.equal_range(index); each != end; ++each)
      nodes.push_back(each->second);
    if (index < std::ssize(graph.nodes)) nodes.push_back(std::move(graph.nodes[index]));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace lamina::core::quantizer
