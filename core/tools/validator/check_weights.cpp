// Checks that each weight multiplies the tensor, and has the bias, that its role names. The f32
// kernel runs with an observer, and the products that it shows are compared with those tensors.
#include <algorithm>
#include <cmath>
#include <map>

#include "core/interpreter/interpreter.hpp"
#include "core/quantizer/weights/shown_products.hpp"
#include "core/tools/validator/checks.hpp"
#include "core/tools/validator/isolation.hpp"

namespace lamina::core::validator {
namespace {

// The values that a tensor holds anywhere. With random examples, that tells tensors apart.
using ValueSet = std::set<float>;

void add_values(ValueSet& set, std::span<const float> values) {
  for (const float value : values) {
    if (std::isfinite(value) && value != 0) set.insert(value);
  }
}

void add_values(ValueSet& set, const lamina_view* view) {
  if (view == nullptr || view->dtype != LAMINA_F32 || view->data == nullptr) return;
  for_each_index(Dims::of(view->extent, view->rank), [&](const Dims& at) {
    add_values(set, {static_cast<const float*>(view->data) + dot(at, view->stride), 1});
  });
}

ValueSet values_at(const Specimen& specimen, int input) {
  ValueSet set;
  if (input >= 0 && input < std::ssize(specimen.node.inputs) &&
      specimen.node.inputs[input] != no_tensor) {
    add_values(set, specimen.input(input).to_vector<float>());
  }
  return set;
}

// All that the kernel showed of one weight's products.
struct Shown {
  ValueSet x, weights, bias;
  bool has_layout = true;
};

struct Observation {
  std::map<int, ValueSet> inner;
  std::map<int, Shown> products;  // By the input of the weight.
};

bool sums_over_inputs(const Specimen& specimen, const Roles::Weight& weight) {
  return quantizer::sums_over_inputs(specimen.input(weight.role.input).shape, weight.role);
}

Observation observe(const Specimen& specimen, const Roles& roles) {
  Observation seen;
  const auto see_product = [&](int input, const lamina_convolution& product) {
    Shown& shown = seen.products[input];
    const Roles::Weight* weight = roles.weight_of(input);
    shown.has_layout &= weight != nullptr && weight->role.input == input &&
                        sums_over_inputs(specimen, *weight) &&
                        quantizer::has_layout(product, {specimen.input(input).shape, weight->role});
    if (!shown.has_layout) return;
    add_values(shown.x, product.x);
    add_values(shown.weights, product.weights);
    add_values(shown.bias, product.bias);
  };
  enter_hook("kernel");
  WholeLayer(specimen.layer())
      .run([&](TensorId id) { return Value::of(specimen.values[id]); },
           [&](int inner, std::span<const float> values) { add_values(seen.inner[inner], values); },
           see_product);
  return seen;
}

void check_product(const Specimen& specimen, const Roles::Weight& weight, const Shown& shown,
                   const ValueSet& multiplicand) {
  const int input = weight.role.input;
  if (!std::ranges::includes(values_at(specimen, input), shown.weights)) {
    throw Fault{"kernel", fmt::format("it shows a product of input {} with other weights", input),
                "pass observe() the input that the product's weights come from"};
  }
  if (!std::ranges::includes(multiplicand, shown.x)) {
    throw Fault{
        "quantization",
        fmt::format("the weight at input {} multiplies values that are not those of {} {}", input,
                    weight.multiplies_inner() ? "inner tensor" : "input", weight.role.partner),
        "name the tensor that it multiplies in `multiplies`; a result that is computed "
        "inside the layer is an inner tensor"};
  }
  if (weight.bias >= 0 && !std::ranges::includes(values_at(specimen, weight.bias), shown.bias)) {
    throw Fault{"quantization",
                fmt::format("the weight at input {} is given another bias than input {}", input,
                            weight.bias),
                "pair each bias with the weight to whose sums it is added: bias(input, weight)"};
  }
}

}  // namespace

void check_weights(const Specimen& specimen) {
  const Layer layer = specimen.layer();
  enter_hook("quantization");
  const std::optional<Roles> roles = layer.roles();
  if (!roles || roles->weights.empty() ||
      !(layer.takes(Precision::int8) || layer.takes(Precision::int16))) {
    return;
  }
  Observation seen = observe(specimen, *roles);
  for (const auto& [input, shown] : seen.products) {
    if (shown.has_layout) continue;
    throw Fault{"quantization",
                fmt::format("the product that is shown for input {} does not fit its role", input),
                "declare that input a weight, with its `channel_axis`, `input_channel_axis` and "
                "`groups`, and show all input channels at once"};
  }
  for (const Roles::Weight& weight : roles->weights) {
    const int input = weight.role.input, partner = weight.role.partner;
    if (weight.multiplies_inner() && !seen.inner.contains(partner)) {
      throw Fault{
          "kernel",
          fmt::format("input {} multiplies inner tensor {}, which the f32 kernel never shows",
                      input, partner),
          "pass its values to tile.observe(), so that it gets a scale"};
    }
    if (seen.products.contains(input)) {
      check_product(specimen, weight, seen.products[input],
                    weight.multiplies_inner() ? seen.inner[partner] : values_at(specimen, partner));
    } else if (sums_over_inputs(specimen, weight) &&
               (roles->weights.size() > 1 || weight.multiplies_inner())) {
      throw Fault{"kernel",
                  fmt::format("it never shows the product of the weight at input {}, which would "
                              "therefore be rounded to nearest and get no bias correction",
                              input),
                  "pass the product's operands to the library's observe()"};
    }
  }
}

}  // namespace lamina::core::validator
