#include "core/artifact/verify.hpp"

#include <cmath>

#include "core/graph/state.hpp"
#include "core/registry/abi_node.hpp"

namespace lamina::core {
namespace {

template <class List>
bool is_index(int64_t index, const List& list) {
  return index >= 0 && index < std::ssize(list);
}

void verify(const lamina_quantization& q, const Dims& shape) {
  check(q.count <= 1 || (is_index(q.axis, shape) && q.count == shape[q.axis]),
        "{} scales do not fit the shape {}", q.count, shape);
  for (int64_t i = 0; i < q.count; ++i) {
    check(std::isfinite(q.scales[i]), "a scale is {:g}", q.scales[i]);
    const int32_t zero_point = q.zero_points == nullptr ? 0 : q.zero_points[i];
    check(zero_point >= -32768 && zero_point <= 65535, "a zero point is {}", zero_point);
  }
}

void verify(const Quantization& q, const Dims& shape) {
  check(q.zero_points.empty() || q.zero_points.size() == q.scales.size(),
        "there are not as many zero points as scales");
  verify(to_abi(q), shape);
}

void verify(const Tensor& tensor, const Graph& graph) {
  const int64_t bytes = tensor.bytes();
  check(!tensor.is_constant() || tensor.data.size() == bytes, "tensor {} has {} bytes, not {}",
        in_quotes(tensor.name), tensor.data.size(), bytes);
  verify(tensor.quantization, tensor.shape);
  verify(tensor.stored_quantization, tensor.shape);
  verify(tensor.equalization, tensor.shape);
  check(!tensor.bound || (is_index(tensor.bound->axis, tensor.shape) &&
                          is_index(tensor.bound->source, graph.tensors)),
        "the bound of tensor {} is out of range", in_quotes(tensor.name));
}

void verify(const Preprocessing& how) {
  for (const int32_t side : {how.crop_height, how.crop_width, how.fitted_height, how.fitted_width})
    check(side >= 0 && side <= 1 << 16, "images are resized to {} pixels", side);
}

void verify(const Node& node) {
  for (const Attribute& attribute : node.attributes) {
    if (const auto* array = std::get_if<Array>(&attribute.value)) {
      check(array->data && array->data.size() == byte_count(array->dtype, array->shape),
            "attribute {} has the wrong size", in_quotes(attribute.name));
    }
  }
  if (node.epilogue) verify(node.epilogue->rounded, {});
  for (const Quantization& inner : node.inner) {
    check(static_cast<bool>(inner), "an inner tensor has no scale");
    verify(inner, {});
  }
}

void verify_order(const Graph& graph) {
  std::vector<bool> is_set;
  for (const Tensor& tensor : graph.tensors) is_set.push_back(tensor.is_constant());
  const auto set = [&](TensorId id) {
    check(is_index(id, is_set) && !is_set[id], "tensor {} is missing, or written twice", id);
    is_set[id] = true;
  };
  const auto read = [&](TensorId id) {
    check(is_index(id, is_set) && is_set[id], "tensor {} is read before it is written", id);
  };
  for (const TensorId id : graph.all_inputs()) set(id);
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.reads()) read(id);
    for (const TensorId id : node.outputs) {
      if (id != no_tensor) set(id);
    }
  }
  for (const TensorId id : graph.all_outputs()) read(id);
  for (const StatePair& state : graph.states) {
    const std::string mismatch = mismatch_of(graph, state);
    check(mismatch.empty(), "{}", mismatch);
  }
}

int64_t expected_bytes(const Storage& storage, const Artifact& artifact) {
  const Graph& graph = artifact.graph;
  const int index = storage.index;
  TensorId id = no_tensor;
  switch (storage.kind) {
    case Storage::Kind::arena: return byte_count(DType::u8, {storage.bytes});
    case Storage::Kind::constant:
      if (is_index(index, graph.tensors) && graph[index].is_constant()) id = index;
      break;
    case Storage::Kind::input: id = graph.input_at(index); break;
    case Storage::Kind::output: id = graph.output_at(index); break;
    case Storage::Kind::raw_output:
      if (is_index(index, graph.outputs)) id = artifact.program.raw_outputs[index];
  }
  check(id != no_tensor, "a storage stands for a tensor that is not there");
  return graph[id].bytes();
}

void verify_raw(TensorId raw, TensorId real, const Graph& graph) {
  check(raw == no_tensor || (is_index(raw, graph.tensors) && graph[raw].quantization &&
                             graph[raw].shape == graph[real].shape),
        "the integers behind {} do not match it", in_quotes(graph[real].name));
}

}  // namespace

void verify_structure(const Artifact& artifact) {
  verify_order(artifact.graph);
  verify_parts(artifact);
}

void verify_parts(const Artifact& artifact) {
  const Graph& graph = artifact.graph;
  const Program& program = artifact.program;
  for (const Tensor& tensor : graph.tensors) verify(tensor, graph);
  for (const Node& node : graph.nodes) verify(node);
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    verify_raw(program.raw_inputs[i], graph.inputs[i].tensor, graph);
    verify(graph.inputs[i].preprocessing);
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    verify_raw(program.raw_outputs[i], graph.outputs[i].tensor, graph);
  }
  check(
      program.copier.attributes.empty() && !program.copier.epilogue && program.copier.inner.empty(),
      "the layer that copies has parameters");
  for (const Storage& storage : program.storages) {
    check(storage.bytes == expected_bytes(storage, artifact), "a storage has the wrong size");
  }
  for (const Step& step : program.steps) {
    check(is_index(step.node, graph.nodes) || (step.is_copy && step.node == -1),
          "a step names node {}", step.node);
    if (step.is_copy) byte_count(step.dtype, step.shape);
    for (const Place& place : step.places) {
      check(place.storage == Place::none || is_index(place.storage, program.storages),
            "a step names storage {}", place.storage);
    }
  }
}

}  // namespace lamina::core
