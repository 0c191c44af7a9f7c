#include "core/planning/bound_program.hpp"

#include <algorithm>

#include "core/base/attempt.hpp"
#include "core/base/huge_page_pool.hpp"
#include "core/base/saturating.hpp"
#include "core/graph/frame_formats.hpp"
#include "core/registry/layout.hpp"

namespace lamina::core {
namespace {

Layer create_copier(const Artifact& artifact, const Step& step, const LayerSource& source) {
  Graph pair;
  pair.tensors.reserve(2);
  Node copy = artifact.program.copier;
  copy.name = step.node < 0 ? "copy" : "copy for " + artifact.graph.nodes[step.node].name;
  copy.inputs = {pair.add({"source", step.dtype, step.shape})};
  copy.outputs = {pair.add({"destination", step.dtype, step.shape})};
  return source.create(pair, copy);
}

// Whether a stored output type is one that the kernel can write, given the type that the shape hook
// answered. Kernels need not check this themselves. A service takes its types from the node.
bool holds_results(const Layer& layer, DType stored, DType answered) {
  if (layer.type().traits.service != LAMINA_SERVICE_NONE) return true;
  const Precision precision = layer.node().precision;
  const bool is_activation =
      precision != Precision::f32 &&
      (answered == DType::f32 || answered == DType::u8 || answered == DType::i16);
  if (!is_activation) return stored == answered;
  return stored == DType::i16 || (stored == DType::u8 && precision == Precision::int8);
}

// Returns the model's input or output that a storage stands for, or null.
const Tensor* application_tensor(const Artifact& artifact, const Storage& storage) {
  const Graph& graph = artifact.graph;
  switch (storage.kind) {
    case Storage::Kind::input: return &graph[graph.input_at(storage.index)];
    case Storage::Kind::output: return &graph[graph.output_at(storage.index)];
    case Storage::Kind::raw_output: return &graph[artifact.program.raw_outputs[storage.index]];
    default: return nullptr;
  }
}

bool is_order(const Dims& order, int rank) {
  const Dims axes = Dims::iota(rank);
  return order.size() == rank && std::is_permutation(order.begin(), order.end(), axes.begin());
}

bool lies_within(const Place& place, const Operand& operand, const Storage& storage) {
  Reach reach(place.offset);
  for (int axis = 0; axis < operand.shape.size(); ++axis) {
    if (place.strides[axis] < -max_tensor_bytes || place.strides[axis] > max_tensor_bytes)
      return false;
    reach.add_axis(operand.shape[axis], place.strides[axis]);
  }
  if (operand.shape.product() == 0) return place.offset == 0;
  return reach.lowest >= 0 && reach.end_in_bytes(size_of(operand.dtype)) <= storage.bytes;
}

void verify_place(const BoundStep& bound, const Access& access, const Traits& traits,
                  const Artifact& artifact) {
  const Operand& operand = bound.flow.operands[access.operand];
  const Place& place = bound.step->places[access.operand];
  const bool is_output = operand.kind == Operand::Kind::output;
  const lamina_layout* layout = is_output || operand.kind == Operand::Kind::input
                                    ? traits.find_layout(is_output, operand.index)
                                    : nullptr;
  const bool is_needed = layout != nullptr && layout->strength != LAMINA_LAYOUT_PREFERRED;
  const int rank = operand.shape.size();
  const bool may_be_dense =
      !is_needed || satisfies(*layout, operand.shape, dense_strides(operand.shape));
  if (place.storage == Place::none) {
    check(operand.constant != nullptr && !access.writes(), "an operand has no place");
    check(may_be_dense, "a constant lacks the layout that it needs");
    return;
  }
  check(operand.constant == nullptr || !may_be_dense, "a constant is not read where it lies");
  const Storage& storage = artifact.program.storages[place.storage];
  check(!operand.is_parameter() && place.strides.size() == rank && is_order(place.order, rank),
        "an operand's place has the wrong axes");
  check(lies_within(place, operand, storage), "an operand reaches outside its storage");
  check(!access.writes() ||
            (storage.kind != Storage::Kind::constant && storage.kind != Storage::Kind::input),
        "it writes to a constant or an input");
  const bool is_row = operand.kind == Operand::Kind::kept || operand.kind == Operand::Kind::table;
  check(!is_row || rank == 0 || (place.strides.back() == 1 && place.order.back() == rank - 1),
        "a table or a kept buffer has gaps");
  check(!is_needed ||
            (place.order == order_of(*layout) && satisfies(*layout, operand.shape, place.strides)),
        "an operand lacks the layout that it needs");
  if (const Tensor* theirs = application_tensor(artifact, storage)) {
    const bool is_frame = traits.has(LAMINA_TRAIT_READS_FRAME) &&
                          access.mode == LAMINA_ACCESS_FETCH &&
                          storage.kind == Storage::Kind::input;
    const bool is_whole = place.offset == 0 && operand.shape == theirs->shape;
    const bool is_plane = is_frame && plane_of(artifact.graph, storage.index, place, operand) >= 0;
    check((bound.layer.type().traits.service == LAMINA_SERVICE_CONVERT || is_frame) && !is_row &&
              (is_whole || is_plane) && operand.dtype == theirs->dtype &&
              access.writes() == (storage.kind != Storage::Kind::input),
          "it may not touch {} in that way", in_quotes(theirs->name));
  }
}

void verify(const BoundStep& bound, const Traits& traits, const Artifact& artifact) {
  const auto verify_places = [&] {
    check(bound.step->places.size() == bound.flow.operands.size(), "it has {} operands, not {}",
          bound.flow.operands.size(), bound.step->places.size());
    for (const Pass& pass : bound.flow.passes) {
      for (const Access& access : pass.accesses) verify_place(bound, access, traits, artifact);
    }
  };
  attempt<Error>(verify_places, [&](const char* fault) {
    fail("{} does not match the stored schedule: {}", bound.layer.node().describe(), fault);
  });
}

Layer with_shapes_verified(Layer layer, const Graph& graph) {
  for (const lamina_output_shape& found : layer.shapes()) {
    const Tensor& stored = graph[layer.node().outputs[found.output]];
    const DType dtype{found.dtype};
    const bool is_held =
        found.precise ? stored.dtype == dtype : holds_results(layer, stored.dtype, dtype);
    if (stored.shape == Dims(found.shape) && is_held) continue;
    layer.blame("shape", fmt::format("output {} is {} {}, but was compiled as {} {}", found.output,
                                     dtype, Dims(found.shape), stored.dtype, stored.shape));
  }
  return layer;
}

}  // namespace

Layer load_layer(const Graph& graph, const Node& node, const LayerSource& source) {
  return with_shapes_verified(source.create(graph, node), graph);
}

Layer load_layer(const Artifact& artifact, const Step& step, const LayerSource& source) {
  if (step.is_copy) return create_copier(artifact, step, source);
  const Graph& graph = artifact.graph;
  return with_shapes_verified(source.borrow(graph, graph.nodes[step.node]), graph);
}

int plane_of(const Graph& graph, int input, const Place& place, const Operand& operand) {
  if (input >= std::ssize(graph.inputs)) return -1;  // It is a state.
  const Tensor& frame = graph[graph.inputs[input].tensor];
  if (operand.shape == frame.shape || frame.dtype != DType::u8) return -1;
  return frame_planes(graph.inputs[input].preprocessing.format, frame.shape)
      .find(place.offset, operand.shape);
}

BoundProgram::BoundProgram(const Artifact& artifact, const LayerSource& source,
                           std::optional<Isa> isa)
    : artifact_(artifact), access_counts_(artifact.program.storages.size()) {
  std::vector<std::string> problems;
  HugePagePool pool;
  steps_.reserve(artifact.program.steps.size());
  for (const Step& step : artifact.program.steps) {
    try {
      Layer layer = load_layer(artifact, step, source);
      const Traits traits = layer.traits();
      if (!is_firmware && isa && problems.empty()) layer.prepare(*isa, nullptr, &pool);
      Dataflow flow = layer.dataflow();
      steps_.push_back(
          {&step, std::move(layer), std::move(flow), traits.has(LAMINA_TRAIT_IN_PLACE)});
      if (traits.has(LAMINA_TRAIT_READS_FRAME) && !step.is_copy)
        steps_.back().placement = artifact.graph.nodes[step.node].inputs[traits.input];
      verify(steps_.back(), traits, artifact);
    } catch (const Error& fault) {
      if (problems.empty() || problems.back() != fault.what()) problems.emplace_back(fault.what());
    }
  }
  if (!problems.empty()) throw Problems("the model cannot be loaded", std::move(problems));
  count_accesses();
}

BoundProgram::BoundProgram(const Artifact& artifact, const LayerSource& source, Verified)
    : artifact_(artifact), access_counts_(artifact.program.storages.size()) {
  steps_.reserve(artifact.program.steps.size());
  for (const Step& step : artifact.program.steps) {
    Layer layer = step.is_copy ? create_copier(artifact, step, source)
                               : source.borrow(artifact.graph, artifact.graph.nodes[step.node]);
    Dataflow flow = layer.dataflow();
    steps_.push_back({&step, std::move(layer), std::move(flow)});
  }
  count_accesses();
}

void BoundProgram::count_accesses() {
  for (const BoundStep& bound : steps_) {
    for (const Pass& pass : bound.flow.passes) {
      for (const Access& access : pass.accesses) {
        const int storage = bound.step->places[access.operand].storage;
        if (storage != Place::none) ++access_counts_[storage];
      }
    }
  }
}

std::vector<StageId> BoundProgram::stages() const {
  std::vector<StageId> all;
  for (int step = 0; step < std::ssize(steps_); ++step) {
    for (int pass = 0; pass < std::ssize(steps_[step].flow.passes); ++pass)
      all.push_back({step, pass});
  }
  return all;
}

}  // namespace lamina::core
