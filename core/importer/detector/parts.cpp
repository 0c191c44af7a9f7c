#include "core/importer/detector/parts.hpp"

namespace lamina::core::detector {
namespace {

int64_t mapped(const lamina_index_map& map, int64_t index) {
  int64_t source = map.offset;
  for (int f = map.factor_count - 1; f >= 0; index /= map.extent[f--]) {
    source += index % map.extent[f] * map.step[f];
  }
  return source;
}

}  // namespace

Tracer::Tracer(const Graph& graph, const Registry& registry)
    : graph_(graph), registry_(registry), links_(graph) {}

const Tracer::Mover& Tracer::mover_of(int node) {
  if (const auto known = movers_.find(node); known != movers_.end()) return known->second;
  const Layer layer = registry_.create(graph_, graph_.nodes[node]);
  return movers_[node] = {layer.traits(), layer.type().traits.service == LAMINA_SERVICE_CONVERT};
}

std::optional<Tracer::Element> Tracer::source_of(Element element) {
  const int index = links_.producer[element.tensor];
  if (index == no_node || graph_.nodes[index].epilogue) return {};
  const Node& node = graph_.nodes[index];
  const auto& [traits, converts] = mover_of(index);
  if (converts) return Element{node.inputs[0], element.index};
  for (const lamina_index_map& map : traits.index_maps) {
    if (node.outputs[map.output] == element.tensor)
      return Element{node.inputs[0], mapped(map, element.index)};
  }
  if (!traits.has(LAMINA_TRAIT_CONCATENATION)) return {};

  // Each run of the output, from the joined axis on, is a run of each input in turn.
  const auto run_of = [&, axis = traits.axis](TensorId id) {
    return id == no_tensor ? 0 : graph_[id].shape.slice(axis).product();
  };
  const int64_t run = run_of(element.tensor);
  int64_t inside = element.index % run;
  for (const TensorId input : node.inputs) {
    const int64_t length = run_of(input);
    if (inside < length) return Element{input, element.index / run * length + inside};
    inside -= length;
  }
  return {};
}

const Node* Tracer::origin(int output, int64_t element) {
  Element place{graph_.outputs[output].tensor, element};
  while (const std::optional<Element> source = source_of(place)) place = *source;
  const int producer = links_.producer[place.tensor];
  return producer == no_node ? nullptr : &graph_.nodes[producer];
}

// An application's buffer is no copy to read from, since only conversions may touch it.
bool Tracer::keeps_values(TensorId from, TensorId to) const {
  const Tensor &source = graph_[from], &copy = graph_[to];
  if (links_.producer[from] == no_node) return false;
  if (source.dtype == copy.dtype) return source.quantization == copy.quantization;
  return copy.dtype == DType::f32 && source.quantization.scales.size() == 1 &&
         (source.dtype == DType::u8 || source.dtype == DType::i8 || source.dtype == DType::i16);
}

TensorId Tracer::earliest_copy(Part& part) {
  for (TensorId tensor = graph_.outputs[part.output].tensor;;) {
    const std::optional<Element> first = source_of({tensor, part.offset});
    if (!first || !keeps_values(first->tensor, tensor)) return tensor;

    // One step along each axis gives the only spacing that could hold. All elements must confirm
    // it.
    Part earlier{part.output, first->index, part.shape, Dims::filled(4, 0)};
    bool holds = true;
    for (int axis = 0; axis < 4; ++axis) {
      if (part.shape[axis] == 1) continue;
      earlier.steps[axis] =
          source_of({tensor, part.offset + part.steps[axis]})->index - first->index;
      holds &= earlier.steps[axis] > 0;
    }
    for_each_index(part.shape, [&](const Dims& at) {
      if (!holds) return;
      const Element source = *source_of({tensor, part.element(at)});
      holds = source.tensor == first->tensor && source.index == earlier.element(at);
    });
    if (!holds) return tensor;
    part = earlier;
    tensor = first->tensor;
  }
}

}  // namespace lamina::core::detector
