#include "core/base/saturating.hpp"
#include "core/registry/hook_call.hpp"

namespace lamina::core {
namespace {

struct TraitAnswers {
  Traits traits;
  std::vector<lamina_index_map> maps;
  std::vector<lamina_layout> layouts;
};

void take_traits(void* context, const lamina_traits* described) {
  const lamina_traits abi = read_sized(described);
  TraitAnswers& answers = *static_cast<TraitAnswers*>(context);
  answers.traits = {abi.flags, abi.epilogues, abi.input, abi.axis, abi.low, abi.high};
  if (is_firmware || abi.channels <= 0 || abi.gains == nullptr || abi.offsets == nullptr) return;
  answers.traits.gains.assign(abi.gains, abi.gains + abi.channels);
  answers.traits.offsets.assign(abi.offsets, abi.offsets + abi.channels);
}

const Tensor* operand_of(const AbiNode& node, bool is_output, int index) {
  const lamina_node& abi = node.abi();
  if (index < 0 || index >= (is_output ? abi.output_count : abi.input_count)) return nullptr;
  return is_output ? node.output(index) : node.input(index);
}

void check_flags(const Traits& traits, const AbiNode& node) {
  if (traits.flags == 0) return;
  const Tensor* output = operand_of(node, true, 0);
  check(output != nullptr, "it has traits, but no output 0");
  const bool has_axis = traits.axis >= 0 && traits.axis < output->shape.size();
  if (traits.has(LAMINA_TRAIT_CLAMP | LAMINA_TRAIT_AFFINE)) {
    const Tensor* input = operand_of(node, false, traits.input);
    check(input != nullptr && input->shape == output->shape,
          "a clamp or affine layer's input {} must have the output's shape", traits.input);
  }
  if (traits.has(LAMINA_TRAIT_AFFINE)) {
    const int64_t count = std::ssize(traits.gains);
    check(count == 1 || (has_axis && count == output->shape[traits.axis]),
          "it has {} gains for axis {} of {}", count, traits.axis, output->shape);
  }
  if (traits.has(LAMINA_TRAIT_SUM)) {
    check(operand_of(node, false, 0) && operand_of(node, false, 1), "a sum needs two inputs");
  }
  if (traits.has(LAMINA_TRAIT_READS_FRAME)) {
    const Tensor* placement = operand_of(node, false, traits.input);
    check(placement != nullptr && placement->dtype == DType::i64 && placement->shape == Dims{2, 4},
          "the placement of a frame, input {}, must be int64 [2, 4]", traits.input);
  }
  if (traits.has(LAMINA_TRAIT_CONCATENATION)) {
    check(has_axis, "it concatenates along axis {} of {}", traits.axis, output->shape);
    int64_t joined = 0;
    for (int i = 0; i < node.abi().input_count; ++i) {
      if (node.input(i) == nullptr || node.input(i)->shape.product() == 0) continue;
      Dims shape = node.input(i)->shape;
      joined += shape[traits.axis];
      shape[traits.axis] = output->shape[traits.axis];
      check(shape == output->shape, "input {} is no part of the concatenated output", i);
    }
    check(joined == output->shape[traits.axis] || output->shape.product() == 0,
          "the inputs do not fill the concatenated output");
  }
}

void check_map(const lamina_index_map& map, const AbiNode& node) {
  const Tensor* input = operand_of(node, false, 0);
  check(input != nullptr, "it has an index map, but no input 0");
  check(map.factor_count >= 0 && map.factor_count <= LAMINA_MAX_FACTORS,
        "an index map has {} factors", map.factor_count);
  const int64_t wanted = node.output(map.output)->shape.product();
  if (wanted == 0) return;
  int64_t count = 1;
  Reach reach(map.offset);
  for (int f = 0; f < map.factor_count && count <= wanted; ++f) {
    check(map.extent[f] > 0, "an index map has a factor of extent {}", map.extent[f]);
    count = saturating_multiply(count, map.extent[f]);
    reach.add_axis(map.extent[f], map.step[f]);
  }
  check(count == wanted, "the index map of output {} does not have its {} elements", map.output,
        wanted);
  check(reach.lowest >= 0 && reach.highest < input->shape.product(),
        "the index map of output {} reaches outside the input", map.output);
}

void check_layout(const lamina_layout& layout, const Tensor& operand) {
  check(layout.rank == operand.shape.size(), "a layout has {} axes, but {} is {}", layout.rank,
        in_quotes(operand.name), operand.shape);
  unsigned seen = 0;
  for (int i = 0; i < layout.rank; ++i) {
    if (layout.order[i] >= 0 && layout.order[i] < layout.rank) seen |= 1U << layout.order[i];
  }
  check(seen + 1 == 1U << layout.rank, "a layout's order must name each axis once");
}

}  // namespace

const lamina_layout* Traits::find_layout(bool is_output, int index) const {
  for (const lamina_layout& layout : layouts) {
    if (layout.is_output == is_output && layout.index == index) return &layout;
  }
  return nullptr;
}

Traits Layer::traits() const {
  if (type_->traits.describe == nullptr) return {};
  TraitAnswers answers;
  Traits& traits = answers.traits;
  call("traits", [&](lamina_error* error) {
    const lamina_traits_sink sink{sizeof sink, &answers, take_traits,
                                  collect<&TraitAnswers::maps, TraitAnswers>,
                                  collect<&TraitAnswers::layouts, TraitAnswers>};
    const lamina_status status = type_->traits.describe(state_.get(), &sink, error);
    if (status != LAMINA_OK) return status;
    // Firmware neither fuses layers nor turns them into views.
    if (!is_firmware) check_flags(traits, *node_);
    traits.is_view = !answers.maps.empty();
    for (int output = 0; !is_firmware && output < node_->abi().output_count; ++output) {
      if (node_->output(output) == nullptr) continue;
      const auto map = std::find_if(answers.maps.begin(), answers.maps.end(),
                                    [&](const auto& each) { return each.output == output; });
      traits.is_view = traits.is_view && map != answers.maps.end();
      if (map != answers.maps.end()) check_map(traits.index_maps.emplace_back(*map), *node_);
    }
    for (const lamina_layout& layout : answers.layouts) {
      if (const Tensor* operand = operand_of(*node_, layout.is_output, layout.index)) {
        check_layout(traits.layouts.emplace_back(layout), *operand);
      }
    }
    return status;
  });
  return traits;
}

}  // namespace lamina::core
