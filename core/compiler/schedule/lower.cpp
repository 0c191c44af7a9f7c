#include "core/compiler/schedule/lower.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/compiler/schedule/layouts.hpp"
#include "core/compiler/schedule/strided_index_map.hpp"
#include "core/graph/frame_formats.hpp"
#include "core/graph/links.hpp"
#include "core/registry/layout.hpp"

namespace lamina::core {
namespace {

using Kind = Storage::Kind;

struct Location {
  int storage = Place::none;
  StridedIndexMap index_map;
  bool operator==(const Location&) const = default;
};

// The part of a concatenation that a tensor is to be written into.
struct Home {
  TensorId whole = no_tensor;
  int axis = 0;
  int64_t begin = 0;
};

// Returns the axes from the largest stride to the smallest. A broadcast axis, whose stride is 0,
// counts as outermost.
Dims order_by(const Dims& strides) {
  const auto pitch = [&](int64_t axis) {
    return static_cast<uint64_t>(std::abs(strides[axis])) - 1;
  };
  Dims order = Dims::iota(strides.size());
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return pitch(a) > pitch(b); });
  return order;
}

// Returns the place with the order that a layer requests, or nothing if its strides do not meet the
// request.
std::optional<Place> suited(Place place, const Dims& shape, const lamina_layout* requested) {
  if (requested == nullptr) return place;
  place.order = order_of(*requested);
  place.strides = with_unit_axes(place.order, shape, place.strides);
  const bool ascends =
      std::all_of(place.strides.begin(), place.strides.end(), [](int64_t s) { return s > 0; });
  if (shape.product() == 0 || (ascends && satisfies(*requested, shape, place.strides)))
    return place;
  return std::nullopt;
}

class Lowering {
 public:
  Lowering(const Graph& graph, const Registry& registry)
      : graph_(graph),
        links_(graph),
        facts_(gather_facts(graph, registry)),
        orders_(choose_layouts(graph, facts_)),
        locations_(graph.tensors.size()),
        places_(graph.tensors.size()),
        homes_(graph.tensors.size()),
        outputs_of_(graph.tensors.size()),
        input_storages_(graph.tensors.size(), Place::none),
        planes_(graph.tensors.size()) {
    program_.copier = registry.service(LAMINA_SERVICE_CONVERT);
    Graph pair{{{"", DType::u8}, {"", DType::u8}}};
    program_.copier.inputs = {0};
    program_.copier.outputs = {1};
    registry.bind(pair, program_.copier);
  }

  Program run() && {
    find_homes();
    connect_application();
    for (node_ = 0; node_ < std::ssize(graph_.nodes); ++node_) {
      const Node& node = graph_.nodes[node_];
      if (facts_[node_].is_concatenation) {
        concatenate(node);
      } else if (!facts_[node_].is_view || (!keep_planes_outside(node) && !alias(node))) {
        add_layer();
      }
      for (const TensorId output : node.outputs) {
        if (output != no_tensor) deliver(output);
      }
    }
    return std::move(program_);
  }

 private:
  bool is_empty(TensorId id) const { return graph_[id].shape.product() == 0; }

  int add_storage(Kind kind, int index, int64_t bytes) {
    program_.storages.push_back({kind, index, bytes});
    return static_cast<int>(program_.storages.size()) - 1;
  }
  static Place dense_place(int storage, const Dims& shape, const Dims& order) {
    return {storage, 0, dense_strides(shape, order), order};
  }
  Place new_place(DType dtype, const Dims& shape, const Dims& order) {
    return dense_place(add_storage(Kind::arena, 0, byte_count(dtype, shape)), shape, order);
  }
  Place outside_place(int storage, TensorId id) const {
    return dense_place(storage, graph_[id].shape, Dims::iota(graph_[id].shape.size()));
  }
  static Location location_of(const Place& place, const Dims& shape) {
    return {place.storage, StridedIndexMap::of(shape, place.strides, place.offset)};
  }
  static std::optional<Place> place_of(const Location& location, const Dims& shape) {
    const std::optional<Dims> strides = location.index_map.strides_for(shape);
    if (!strides) return std::nullopt;
    return Place{location.storage, location.index_map.offset, *strides, order_by(*strides)};
  }
  void settle(TensorId id, const Place& place) {
    places_[id] = {place};
    if (!is_empty(id)) locations_[id] = location_of(place, graph_[id].shape);
  }

  void find_homes() {
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      if (!facts_[index].is_concatenation) continue;
      const Node& node = graph_.nodes[index];
      Home home{node.outputs[0], facts_[index].traits.axis};
      for (const TensorId part : node.inputs) {
        if (part == no_tensor || is_empty(part)) continue;
        if (homes_[part].whole == no_tensor) homes_[part] = home;
        home.begin += graph_[part].shape[home.axis];
      }
    }
  }

  // Finds the storages and raw tensors of the model's inputs and outputs. Only the conversion layer
  // and a layer that reads frames may touch an application's buffer, since other kernels may read
  // past the end of an operand.
  void connect_application() {
    for (const TensorId input : graph_.all_inputs()) {
      const int index = static_cast<int>(program_.raw_inputs.size());
      input_storages_[input] = add_storage(Kind::input, index, graph_[input].bytes());
      const int reader = links_.only_reader(input);
      const bool is_converted = reader != no_node && facts_[reader].converts;
      program_.raw_inputs.push_back(
          integers_of(input, is_converted ? graph_.nodes[reader].outputs[0] : no_tensor));
    }
    for (const TensorId output : graph_.all_outputs()) {
      outputs_of_[output].push_back(static_cast<int>(program_.raw_outputs.size()));
      const int producer = links_.producer[output];
      const bool is_converted = producer != no_node && facts_[producer].converts;
      const bool is_state = program_.raw_outputs.size() >= graph_.outputs.size();
      program_.raw_outputs.push_back(
          is_state
              ? no_tensor
              : integers_of(output, is_converted ? graph_.nodes[producer].inputs[0] : no_tensor));
    }
    for (TensorId id = 0; id < std::ssize(graph_.tensors); ++id) {
      if (links_.producer[id] == no_node) deliver(id);
    }
  }
  TensorId integers_of(TensorId real, TensorId converted) const {
    for (const TensorId id : {real, converted}) {
      if (id != no_tensor && graph_[id].quantization.scales.size() == 1) return id;
    }
    return no_tensor;
  }

  bool is_written_outside(TensorId id) const {
    const int producer = links_.producer[id];
    return producer != no_node && facts_[producer].converts && links_.readers[id].empty() &&
           outputs_of_[id].size() == 1 && program_.raw_outputs[outputs_of_[id][0]] != id;
  }

  // Adds the copies that bring a tensor into the application's buffers, if it is a model's output.
  void deliver(TensorId id) {
    const auto copy_out = [&](TensorId source, Kind kind, int index) {
      const Place from = readable(source, nullptr);
      const Tensor& tensor = graph_[source];
      add_copy(tensor.dtype, tensor.shape, from,
               outside_place(add_storage(kind, index, tensor.bytes()), source), -1);
    };
    for (const int index : outputs_of_[id]) {
      if (!is_written_outside(id)) copy_out(id, Kind::output, index);
      if (program_.raw_outputs[index] != no_tensor)
        copy_out(program_.raw_outputs[index], Kind::raw_output, index);
    }
  }

  void add_copy(DType dtype, const Dims& shape, const Place& from, const Place& to, int node) {
    if (shape.product() > 0) program_.steps.push_back({node, true, dtype, shape, {from, to}});
  }

  void copy(const Tensor& tensor, const Location& from, const Place& to) {
    if (const std::optional<Place> source = place_of(from, tensor.shape)) {
      return add_copy(tensor.dtype, tensor.shape, *source, to, node_);
    }
    const Location target = location_of(to, tensor.shape);
    if (const std::optional<Dims> shape = common_shape(from.index_map, target.index_map)) {
      return add_copy(tensor.dtype, *shape, *place_of(from, *shape), *place_of(target, *shape),
                      node_);
    }
    // Row-major order has strides for every shape.
    const Place between = new_place(tensor.dtype, tensor.shape, Dims::iota(tensor.shape.size()));
    copy(tensor, from, between);
    add_copy(tensor.dtype, tensor.shape, between, to, node_);
  }

  // Returns where a tensor lies. Constants and the model's inputs get their locations here, when
  // they are first needed.
  const Location& locate(TensorId id) {
    const Tensor& tensor = graph_[id];
    if (locations_[id].storage != Place::none) return locations_[id];
    if (tensor.is_constant()) {
      settle(id, outside_place(add_storage(Kind::constant, id, tensor.bytes()), id));
    } else {
      settle(id, new_place(tensor.dtype, tensor.shape, orders_[id]));
      add_copy(tensor.dtype, tensor.shape, outside_place(input_storages_[id], id), places_[id][0],
               -1);
    }
    return locations_[id];
  }

  // Returns a place from which a layer can read the tensor, and adds a copy if no place has the
  // requested layout.
  Place readable(TensorId id, const lamina_layout* requested) {
    const Tensor& tensor = graph_[id];
    const Dims order = requested == nullptr ? orders_[id] : order_of(*requested);
    if (is_empty(id)) return new_place(tensor.dtype, tensor.shape, order);
    const Location from = locate(id);
    for (const Place& place : places_[id]) {
      if (const std::optional<Place> fit = suited(place, tensor.shape, requested)) return *fit;
    }
    const Place place = places_[id].emplace_back(new_place(tensor.dtype, tensor.shape, order));
    copy(tensor, from, place);
    return place;
  }

  // Returns the place to write a tensor to. If the tensor is a part of a concatenation and the
  // layout allows, that place is inside the concatenation's output. Nested concatenations are
  // placed from the outside in.
  Place writable(TensorId id, const lamina_layout* requested) {
    std::vector<TensorId> nested;
    for (TensorId at = id; at != no_tensor && places_[at].empty(); at = homes_[at].whole)
      nested.push_back(at);
    for (auto at = nested.rbegin(); at != nested.rend(); ++at) {
      const Tensor& tensor = graph_[*at];
      std::optional<Place> place;
      if (homes_[*at].whole != no_tensor)
        place = suited(part_of(homes_[*at]), tensor.shape, *at == id ? requested : nullptr);
      const Dims order = *at == id && requested != nullptr ? order_of(*requested) : orders_[*at];
      settle(*at, place ? *place : new_place(tensor.dtype, tensor.shape, order));
    }
    return places_[id][0];
  }
  Place part_of(const Home& home) const {
    Place part = places_[home.whole][0];
    part.offset += home.begin * part.strides[home.axis];
    return part;
  }

  void concatenate(const Node& node) {
    Home home{node.outputs[0], facts_[node_].traits.axis};
    writable(home.whole, nullptr);
    for (const TensorId part : node.inputs) {
      if (part == no_tensor || is_empty(part)) continue;
      const Location from = locate(part);
      if (from != location_of(part_of(home), graph_[part].shape))
        copy(graph_[part], from, part_of(home));
      home.begin += graph_[part].shape[home.axis];
    }
  }

  // Whether the node may read the tensor from the application's buffer, as a plane of a frame.
  bool takes_as_plane(int node, TensorId id) const {
    const NodeFacts& facts = facts_[node];
    const auto is_staged = [&](const Access& access) {
      return facts.flow.operands[access.operand].tensor == id && access.mode != LAMINA_ACCESS_FETCH;
    };
    return facts.traits.has(LAMINA_TRAIT_READS_FRAME) &&
           std::none_of(facts.flow.passes.begin(), facts.flow.passes.end(), [&](const Pass& pass) {
             return std::any_of(pass.accesses.begin(), pass.accesses.end(), is_staged);
           });
  }

  // If the view cuts an application's frame into its planes for layers that read frames, the planes
  // stay where the application has them. Returns whether that is so.
  bool keep_planes_outside(const Node& view) {
    const int storage = input_storages_[view.inputs[0]];
    if (storage == Place::none || graph_[view.inputs[0]].dtype != DType::u8) return false;
    if (program_.storages[storage].index >= std::ssize(graph_.inputs)) return false;  // A state.
    const Input& input = graph_.inputs[program_.storages[storage].index];
    const FramePlanes planes = frame_planes(input.preprocessing.format, graph_[input.tensor].shape);
    std::vector<std::pair<TensorId, Place>> found;
    for (const lamina_index_map& map : facts_[node_].traits.index_maps) {
      const TensorId id = view.outputs[map.output];
      const int index = planes.find(map.offset, graph_[id].shape);
      const std::vector<int>& readers = links_.readers[id];
      if (index < 0 || links_.is_output[id] ||
          !std::all_of(readers.begin(), readers.end(),
                       [&](int reader) { return takes_as_plane(reader, id); })) {
        return false;
      }
      found.emplace_back(id, Place{storage, map.offset, planes[index].strides, Dims::iota(4)});
    }
    for (const auto& [id, place] : found) planes_[id] = place;
    return true;
  }

  // Makes a view's outputs aliases of its input. Returns false if no strided index map of at most
  // max_rank factors describes the view, which must then run as a layer.
  bool alias(const Node& node) {
    const TensorId input = node.inputs[0];
    const Dims& shape = graph_[input].shape;
    lamina_layout row_major{sizeof row_major,    false,        0,
                            LAMINA_LAYOUT_DENSE, shape.size(), {0, 1, 2, 3, 4, 5, 6, 7}};
    std::vector<std::pair<TensorId, Location>> results;
    for (const lamina_index_map& map : facts_[node_].traits.index_maps) {
      if (is_empty(node.outputs[map.output])) continue;
      Location from = locate(input);
      std::optional<StridedIndexMap> index_map = from.index_map.viewed(map);
      if (!index_map) {
        from = location_of(readable(input, &row_major), shape);
        index_map = from.index_map.viewed(map);
      }
      if (!index_map) return false;
      results.emplace_back(node.outputs[map.output], Location{from.storage, *index_map});
    }
    for (const auto& [id, location] : results) {
      locations_[id] = location;
      if (const std::optional<Place> place = place_of(location, graph_[id].shape))
        places_[id] = {*place};
    }
    return true;
  }

  Place place_operand(const Operand& operand, const NodeFacts& facts) {
    const bool is_input = operand.kind == Operand::Kind::input;
    const TensorId id = operand.tensor;
    if (operand.kind == Operand::Kind::kept) {
      return new_place(operand.dtype, operand.shape, Dims::iota(operand.shape.size()));
    }
    if (operand.is_parameter() || (is_input && !facts.flow.uses_input(operand.index))) return {};
    // A residual is read along with output 0, so it takes that output's layout.
    const lamina_layout* requested = operand.kind == Operand::Kind::table
                                         ? nullptr
                                         : facts.traits.find_layout(!is_input, operand.index);
    if (operand.kind == Operand::Kind::output) {
      if (!is_written_outside(id)) return writable(id, requested);
      return outside_place(add_storage(Kind::output, outputs_of_[id][0], graph_[id].bytes()), id);
    }
    if (graph_[id].is_constant() &&
        (requested == nullptr || requested->strength == LAMINA_LAYOUT_PREFERRED ||
         satisfies(*requested, operand.shape, dense_strides(operand.shape)))) {
      return {};
    }
    if (planes_[id].storage != Place::none) return planes_[id];
    if (input_storages_[id] != Place::none && (facts.converts || takes_as_plane(node_, id)))
      return outside_place(input_storages_[id], id);
    return readable(id, requested);
  }

  void add_layer() {
    Step step{node_};
    for (const Operand& operand : facts_[node_].flow.operands) {
      step.places.push_back(place_operand(operand, facts_[node_]));
    }
    program_.steps.push_back(std::move(step));
  }

  const Graph& graph_;
  const Links links_;
  const std::vector<NodeFacts> facts_;
  const std::vector<Dims> orders_;
  // The next six lists are indexed by tensor.
  std::vector<Location> locations_;
  // A tensor's own place, if strides can describe its location, and the places of its copies.
  std::vector<std::vector<Place>> places_;
  std::vector<Home> homes_;
  std::vector<std::vector<int>> outputs_of_;
  std::vector<int> input_storages_;
  std::vector<Place> planes_;  // Those that stay in an application's buffer.

  Program program_;
  int node_ = -1;
};

}  // namespace

Program lower(const Graph& graph, const Registry& registry) {
  return Lowering(graph, registry).run();
}

}  // namespace lamina::core
