#include "core/registry/hook_call.hpp"

namespace lamina::core {
namespace {

// This is far more than any layer adds, yet keeps a wrong index from causing a huge allocation.
constexpr int most_added_inputs = 64;

struct QuantizationAnswers {
  std::vector<lamina_input_role> inputs;
  std::vector<lamina_output_rule> outputs;
  std::vector<lamina_quantization_summary> summaries;
};

void check_role(const lamina_input_role& role, const Tensor& input) {
  const auto is_axis = [&](int axis) {
    return axis >= LAMINA_NO_AXIS && axis < input.shape.size();
  };
  check(role.role >= LAMINA_ROLE_OPAQUE && role.role <= LAMINA_ROLE_PRECISE,
        "input {} has the unknown role {}", role.input, role.role);
  if (role.role == LAMINA_ROLE_ACTIVATION || role.role == LAMINA_ROLE_WEIGHT) {
    check(is_axis(role.channel_axis), "input {} {} has no channel axis {}", role.input, input.shape,
          role.channel_axis);
    check(role.wide_bits == 0 || (role.wide_bits >= 8 && role.wide_bits <= 16),
          "{} has 8 to 16 bits, not {}",
          role.role == LAMINA_ROLE_WEIGHT ? "a weight" : "an activation", role.wide_bits);
  }
  if (role.role != LAMINA_ROLE_WEIGHT) return;
  check(role.groups == 0 ||
            (role.groups > 0 && role.input_channel_axis >= 0 && is_axis(role.input_channel_axis)),
        "input {} {} has no input channel axis {} in {} groups", role.input, input.shape,
        role.input_channel_axis, role.groups);
}

// Returns the role of a weight with its partner spelt out and checked.
lamina_input_role with_multiplicand(lamina_input_role weight, const Roles& roles, bool is_alone) {
  if (weight.partner_kind == LAMINA_PARTNER_DEFAULT) {
    check(is_alone, "it has several weights, so input {} must say which tensor it multiplies",
          weight.input);
    weight.partner_kind = LAMINA_PARTNER_INPUT;
    weight.partner = roles.find(LAMINA_ROLE_ACTIVATION);
  } else if (weight.partner_kind == LAMINA_PARTNER_INNER) {
    check(weight.partner >= 0 && weight.partner < roles.summary.inner_count,
          "input {} multiplies inner tensor {}, but the layer declares {} of those", weight.input,
          weight.partner, roles.summary.inner_count);
  } else {
    check(weight.partner_kind == LAMINA_PARTNER_INPUT && weight.partner >= 0 &&
              weight.partner < std::ssize(roles.inputs) &&
              roles.inputs[weight.partner].role == LAMINA_ROLE_ACTIVATION,
          "input {} multiplies input {}, which is not an activation", weight.input, weight.partner);
  }
  return weight;
}

void give_to_its_weight(const lamina_input_role& bias, std::vector<Roles::Weight>& weights) {
  auto owner = weights.begin();
  if (bias.partner_kind == LAMINA_PARTNER_DEFAULT) {
    check(weights.size() <= 1, "it has several weights, so input {} must say whose bias it is",
          bias.input);
    if (weights.empty()) return;
  } else {
    owner = std::find_if(weights.begin(), weights.end(),
                         [&](const auto& weight) { return weight.role.input == bias.partner; });
    check(bias.partner_kind == LAMINA_PARTNER_INPUT && owner != weights.end(),
          "input {} is the bias of input {}, which is not a weight", bias.input, bias.partner);
  }
  check(owner->bias < 0, "inputs {} and {} are both the bias of input {}, which can have only one",
        owner->bias, bias.input, owner->role.input);
  owner->bias = bias.input;
}

std::vector<Roles::Weight> weights_of(const Roles& roles) {
  const auto is_weight = [](const auto& input) { return input.role == LAMINA_ROLE_WEIGHT; };
  const bool is_alone = std::count_if(roles.inputs.begin(), roles.inputs.end(), is_weight) == 1;
  std::vector<Roles::Weight> weights;
  for (const lamina_input_role& input : roles.inputs) {
    if (is_weight(input)) weights.push_back({with_multiplicand(input, roles, is_alone)});
  }
  for (const lamina_input_role& input : roles.inputs) {
    if (input.role == LAMINA_ROLE_BIAS) give_to_its_weight(input, weights);
  }
  check(!roles.summary.linear || weights.empty() ||
            (is_alone && !weights[0].multiplies_inner() &&
             weights[0].role.partner == roles.find(LAMINA_ROLE_ACTIVATION)),
        "only a layer whose single weight multiplies its first activation can be linear");
  return weights;
}

Roles complete(const QuantizationAnswers& answers, const AbiNode& node) {
  const lamina_node& abi = node.abi();
  Roles roles;
  const auto extend_to = [&](int count) {
    for (int i = static_cast<int>(roles.inputs.size()); i < count; ++i) {
      roles.inputs.push_back(
          {sizeof(lamina_input_role), i, LAMINA_ROLE_OPAQUE, LAMINA_NO_AXIS, LAMINA_NO_AXIS});
    }
  };
  extend_to(abi.input_count);
  for (const lamina_input_role& role : answers.inputs) {
    check(role.input >= 0 && role.input < abi.input_count + most_added_inputs,
          "it gave a role to input {}", role.input);
    const Tensor* input = role.input < abi.input_count ? node.input(role.input) : nullptr;
    if (input != nullptr) check_role(role, *input);
    if (input != nullptr || role.role == LAMINA_ROLE_BIAS || role.role == LAMINA_ROLE_OUTPUT_BIAS) {
      extend_to(role.input + 1);
      roles.inputs[role.input] = role;
    }
  }
  for (int i = 0; i < abi.output_count; ++i)
    roles.outputs.push_back({sizeof(lamina_output_rule), i});
  for (const lamina_output_rule& rule : answers.outputs) {
    check(rule.output >= 0, "it gave a rule to output {}", rule.output);
    check(rule.rule >= LAMINA_SCALE_CALIBRATED && rule.rule <= LAMINA_SCALE_FIXED,
          "output {} has the unknown rule {}", rule.output, rule.rule);
    check(rule.rule != LAMINA_SCALE_FIXED || rule.low < rule.high,
          "output {} has the fixed range {:g} to {:g}", rule.output, rule.low, rule.high);
    if (rule.output < abi.output_count) roles.outputs[rule.output] = rule;
  }
  if (!answers.summaries.empty()) roles.summary = answers.summaries.back();
  const lamina_quantization_summary& summary = roles.summary;
  check(summary.inner_count >= 0 && summary.inner_count <= 1024, "it has {} inner tensors",
        summary.inner_count);
  check(!summary.linear || (abi.output_count > 0 && node.output(0) != nullptr &&
                            summary.output_channel_axis >= 0 &&
                            summary.output_channel_axis < node.output(0)->shape.size()),
        "it is linear along axis {}, which output 0 lacks", summary.output_channel_axis);
  roles.weights = weights_of(roles);
  return roles;
}

}  // namespace

int Roles::find(lamina_role role) const {
  for (const lamina_input_role& each : inputs) {
    if (each.role == role) return each.input;
  }
  return -1;
}

const Roles::Weight* Roles::weight_of(int input) const {
  for (const Weight& each : weights) {
    if (each.role.input == input || each.bias == input) return &each;
  }
  return nullptr;
}

std::optional<Roles> Layer::roles() const {
  if (type_->quantization.describe == nullptr) return std::nullopt;
  Roles roles;
  call("quantization", [&](lamina_error* error) {
    QuantizationAnswers answers;
    const lamina_quantization_sink sink{
        sizeof sink, &answers, collect<&QuantizationAnswers::inputs, QuantizationAnswers>,
        collect<&QuantizationAnswers::outputs, QuantizationAnswers>,
        collect<&QuantizationAnswers::summaries, QuantizationAnswers>};
    const lamina_status status = type_->quantization.describe(state_.get(), &sink, error);
    if (status == LAMINA_OK) roles = complete(answers, *node_);
    return status;
  });
  return roles;
}

bool Layer::takes(Precision precision) const {
  if (precision == Precision::f32) return true;
  if (type_->find_kernel(static_cast<lamina_precision>(precision)) == nullptr) return false;
  const std::optional<Roles> described = roles();
  return described &&
         (described->summary.excluded_precisions & 1U << static_cast<unsigned>(precision)) == 0;
}

std::vector<std::pair<int, Tensor>> Layer::constants(const Graph& graph,
                                                     const Node& quantized) const {
  if (type_->quantization.constants == nullptr) return {};
  struct Taken {
    std::vector<std::pair<int, Tensor>> constants;
    std::string fault;
  } taken;
  const auto take = [](void* context, int32_t input, const lamina_tensor* constant) {
    Taken& into = *static_cast<Taken*>(context);
    try {
      into.constants.emplace_back(input, constant_from_abi(constant));
    } catch (const std::exception& fault) {
      into.fault = fault.what();
    }
  };
  const lamina_kernel* kernel = type_->find_kernel(static_cast<int32_t>(quantized.precision));
  const AbiNode described(graph, quantized, kernel == nullptr ? 0 : kernel->revision);
  call("constants", [&](lamina_error* error) {
    const lamina_constant_sink sink{sizeof sink, &taken, take};
    const lamina_status status =
        type_->quantization.constants(state_.get(), &described.abi(), &sink, error);
    check(taken.fault.empty(), "{}", taken.fault);
    for (const auto& [input, constant] : taken.constants) {
      check(input >= 0 && input < std::ssize(quantized.inputs) + most_added_inputs,
            "it set input {}", input);
    }
    return status;
  });
  return std::move(taken.constants);
}

}  // namespace lamina::core
