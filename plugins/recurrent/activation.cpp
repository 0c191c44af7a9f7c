#include "recurrent/activation.hpp"

#include <strings.h>

#include <algorithm>
#include <cmath>

#include "lamina/elementary.hpp"

namespace lamina::recurrent {
namespace {

float softplus(float x, float /*alpha*/, float /*beta*/) {
  return std::max(x, 0.0F) + static_cast<float>(elementary::log1p(elementary::exp(-std::abs(x))));
}
float elu(float x, float alpha, float /*beta*/) {
  return x < 0 ? alpha * static_cast<float>(elementary::expm1(x)) : x;
}
float scaled_tanh(float x, float alpha, float beta) {
  return alpha * static_cast<float>(elementary::tanh(beta * x));
}

struct Known {
  const char* name;
  int parameters;
  Activation with_defaults;
};

constexpr Known known[] = {
    {"Relu", 0, {[](float x, float, float) { return std::max(x, 0.0F); }}},
    {"Tanh", 0, {.loop = &VectorLoops::tanh}},
    {"Sigmoid", 0, {.loop = &VectorLoops::sigmoid}},
    {"Softsign", 0, {[](float x, float, float) { return x / (1 + std::abs(x)); }}},
    {"Softplus", 0, {softplus}},
    {"LeakyRelu", 1, {[](float x, float a, float) { return x < 0 ? a * x : x; }, 0.01F}},
    {"ThresholdedRelu", 1, {[](float x, float a, float) { return x > a ? x : 0; }, 1}},
    {"Elu", 1, {elu, 1}},
    {"Affine", 2, {[](float x, float a, float b) { return a * x + b; }, 1, 0}},
    {"ScaledTanh", 2, {scaled_tanh, 1, 1}},
    {"HardSigmoid",
     2,
     {[](float x, float a, float b) { return std::clamp(a * x + b, 0.0F, 1.0F); }, 0.2F, 0.5F}},
};

const Known& find(const std::string& name) {
  std::string all;
  for (const Known& each : known) {
    if (strcasecmp(each.name, name.c_str()) == 0) return each;
    all += text(all.empty() ? "" : ", ", each.name);
  }
  refuse("the activation \"", name, "\" is not one of ", all);
}

}  // namespace

void Activation::apply(const VectorLoops& loops, float* values, int64_t count, float clip) const {
  if (loop != nullptr) return (loops.*loop)(values, count, clip);
  for (int64_t i = 0; i < count; ++i)
    values[i] = function(std::clamp(values[i], -clip, clip), alpha, beta);
}

std::vector<Activation> activations_of(const Node& node, const std::vector<std::string>& defaults,
                                       int direction) {
  const std::vector<std::string> names = node.attribute("activations", defaults);
  const size_t count = defaults.size();
  require(names.size() == count || names.size() == 2 * count, "activations has ", names.size(),
          " names, not ", count, " for each direction");
  const auto alphas = node.attribute("activation_alpha", std::vector<float>());
  const auto betas = node.attribute("activation_beta", std::vector<float>());
  auto alpha = alphas.begin(), beta = betas.begin();
  std::vector<Activation> all;
  // Each parameter goes to the next function that takes one.
  for (const std::string& name : names) {
    const Known& found = find(name);
    Activation& activation = all.emplace_back(found.with_defaults);
    if (found.parameters > 0 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (found.parameters > 1 && beta != betas.end()) activation.beta = *beta++;
  }
  const auto first = direction == 0 ? all.begin() : all.end() - std::ssize(defaults);
  return {first, first + std::ssize(defaults)};
}

}  // namespace lamina::recurrent
