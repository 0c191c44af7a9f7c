#include "core/driver/batch.hpp"

#include <map>
#include <utility>

namespace lamina::core {
namespace {

// Where the batch lies in a tensor: consecutive images are `step` indices apart on `axis`. A step
// of 0 means that the distance is not known.
struct BatchPlace {
  int axis = 0;
  int64_t step = 1;
  // The view that laid the images end to end behind a first axis which kept its size. That is
  // sound only if a later view parts them again, as around a normalization of each image.
  const Node* joined_by = nullptr;
};

// Takes `count` elements that are `distance` apart in a view's input, and returns how far apart
// they are in its output. Returns nothing unless they all lie in one run of the index map, that is,
// in neighbouring factors that advance by one common step.
std::optional<int64_t> distance_after(const lamina_index_map& map, int64_t distance,
                                      int64_t count) {
  int64_t inner = 1;
  for (int f = map.factor_count - 1; f >= 0;) {
    const int64_t step = map.step[f];
    int64_t extent = map.extent[f];
    for (--f; extent > 1 && f >= 0 && (map.extent[f] == 1 || map.step[f] == step * extent); --f) {
      extent *= map.extent[f];
    }
    if (step > 0 && distance % step == 0 && extent % (distance / step * count) == 0) {
      return distance / step * inner;
    }
    inner *= extent;
  }
  return {};
}

// Follows the batch from the inputs through the graph, to find a view that mixes up its images. It
// walks the graph of the larger batch, since a batch of 1 has no position within a tensor.
class BatchTracer {
 public:
  BatchTracer(const Graph& own, const Graph& asked, int64_t own_batch, int64_t asked_batch)
      : is_raised_(asked_batch > own_batch),
        graph_(is_raised_ ? asked : own),
        few_(std::min(own_batch, asked_batch)),
        many_(std::max(own_batch, asked_batch)),
        places_(graph_.tensors.size()) {
    for (const Tensor& tensor : (is_raised_ ? own : asked).tensors) {
      if (tensor.is_known()) smaller_.emplace(tensor.name, tensor.shape);
    }
  }

  std::string find_fault(const Registry& registry) {
    for (const TensorId id : graph_.all_inputs()) inherit(id, {});
    for (const Node& node : graph_.nodes) {
      const Traits traits = registry.create(graph_, node).traits();
      for (const TensorId output : node.outputs) {
        if (output != no_tensor)
          inherit(output, traits.is_view ? std::vector<TensorId>{} : node.reads());
      }
      for (const lamina_index_map& map : traits.index_maps) {
        if (!follow_view(node, map)) return fault_of(node, node.outputs[map.output]);
      }
    }
    for (const Output& output : graph_.outputs) {
      const std::optional<BatchPlace>& place = places_[output.tensor];
      if (place && place->joined_by)
        return fault_of(*place->joined_by, place->joined_by->outputs[0]);
    }
    return {};
  }

 private:
  // The axis that grows in proportion to the batch, if exactly one axis differs between the two
  // graphs.
  std::optional<int> growing_axis(TensorId id) const {
    const Dims& shape = graph_[id].shape;
    const auto found = smaller_.find(graph_[id].name);
    if (found == smaller_.end() || found->second.size() != shape.size() || shape.product() == 0)
      return {};
    std::optional<int> growing;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == found->second[axis]) continue;
      if (growing || shape[axis] * few_ != found->second[axis] * many_) return {};
      growing = axis;
    }
    return growing;
  }

  // Finds the batch's axis in a tensor from its shape. Takes the step, if the shape does not show
  // it, from a source whose batch axis is equally long.
  void inherit(TensorId id, const std::vector<TensorId>& sources) {
    const std::optional<int> axis = growing_axis(id);
    if (!axis) return;
    const int64_t extent = graph_[id].shape[*axis];
    BatchPlace& place = places_[id].emplace(BatchPlace{*axis, extent == many_ ? 1 : 0});
    for (const TensorId source : sources) {
      const std::optional<BatchPlace>& from = places_[source];
      if (!from) continue;
      if (place.step == 0 && graph_[source].shape[from->axis] == extent) place.step = from->step;
      if (place.joined_by == nullptr) place.joined_by = from->joined_by;
    }
  }

  // Carries the batch's place through a view. Returns false if the images end up on another axis
  // than the one that grows with the batch.
  bool follow_view(const Node& node, const lamina_index_map& map) {
    const TensorId input = node.inputs[0], output = node.outputs[map.output];
    if (output == no_tensor || !places_[input] || !places_[output]) return true;
    const BatchPlace from = *places_[input];
    BatchPlace& to = *places_[output];
    const Dims &before = graph_[input].shape, &after = graph_[output].shape;
    if (to.axis > 0 && after[to.axis] != many_) to.joined_by = from.joined_by;
    if (from.step == 0) return true;

    const std::optional<int64_t> distance =
        distance_after(map, from.step * dense_strides(before)[from.axis], many_);
    if (!distance) return true;
    const int64_t stride = dense_strides(after)[to.axis];
    if (*distance % stride != 0 || after[to.axis] % (*distance / stride * many_) != 0) return false;
    to.step = *distance / stride;
    // An input of one or two axes is as likely to be a sequence as a batch, and flattening a
    // sequence is no fault.
    const bool joins = is_raised_ && from.axis == 0 && before[0] == many_ && before.size() > 2 &&
                       to.axis > 0 && after[0] == few_ && after[to.axis] != many_;
    if (joins) to.joined_by = &node;
    return true;
  }

  std::string fault_of(const Node& node, TensorId output) const {
    const Dims &large = graph_[output].shape, &small = smaller_.at(graph_[output].name);
    const int64_t own = is_raised_ ? few_ : many_;
    return fmt::format(
        "{} has a batch of {} built in: for a batch of {} it gives {} instead of {}, which mixes "
        "up the images\nkeep the batch of {} in --shape, or export the model for the batch that "
        "you want",
        node.describe(), own, is_raised_ ? many_ : few_, is_raised_ ? large : small,
        is_raised_ ? small : large, own);
  }

  bool is_raised_;
  const Graph& graph_;
  int64_t few_, many_;
  std::map<std::string, Dims> smaller_;  // The shapes for the smaller batch.
  std::vector<std::optional<BatchPlace>> places_;
};

}  // namespace

std::optional<CompileOptions> with_own_batch(const Graph& imported, const CompileOptions& options) {
  std::optional<CompileOptions> result;
  for (const Input& input : imported.inputs) {
    InputOptions own = options.of_input(input.name);
    const Dims& declared = imported[input.tensor].shape;
    if (!own.shape || own.shape->size() < 2 || declared.empty()) continue;
    const int64_t batch = std::max<int64_t>(declared[0], 1);
    if (std::exchange((*own.shape)[0], batch) == batch) continue;
    if (!result) result = options;
    result->named_inputs[input.name] = own;
  }
  return result;
}

std::string built_in_batch(const Graph& own, const Graph& asked, const Registry& registry) {
  for (size_t i = 0; i < std::min(own.inputs.size(), asked.inputs.size()); ++i) {
    const Dims &before = own[own.inputs[i].tensor].shape,
               &after = asked[asked.inputs[i].tensor].shape;
    if (before.empty() || after.empty() || before[0] == after[0] || before[0] * after[0] == 0)
      continue;
    return BatchTracer(own, asked, before[0], after[0]).find_fault(registry);
  }
  return {};
}

}  // namespace lamina::core
