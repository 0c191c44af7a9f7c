#include <algorithm>
#include <cmath>

#include "core/quantizer/quantize.hpp"
#include "core/tools/validator/checks.hpp"
#include "core/tools/validator/isolation.hpp"
#include "core/tools/validator/network.hpp"
#include "core/tools/validator/trial.hpp"

namespace lamina::core::validator {
namespace {

Quantization covering(double low, double high, DType dtype = DType::u8) {
  const lamina_grid grid = grid_of(dtype, {});
  const double scale = (high > low ? high - low : 1) / (grid.high - grid.low);
  return Quantization::per_tensor(static_cast<float>(scale),
                                  grid.low + static_cast<int32_t>(std::lround(-low / scale)));
}

// The node as the compiler would quantize it, with the integers that it would get. Empty if the
// compiler would not use its kernel of that precision.
std::optional<Specimen> quantized_specimen(const Specimen& f32, Precision precision) {
  Network network = network_of(f32);
  QuantizeOptions options{
      .precision = precision, .effort = Effort::fast, .overrides = {{"*", precision}}};
  std::string refusal;
  options.warn = [&](const std::string& warning) {
    if (warning.find(f32.node.describe()) != std::string::npos &&
        warning.find(" stays f32: ") != std::string::npos) {
      refusal = warning;
    }
  };
  enter_hook("quantization");
  const Samples samples{1, [&](int64_t) { return network.inputs; }};
  network.graph = quantize(std::move(network.graph), *f32.registry, samples, options).graph;
  if (!refusal.empty()) {
    throw Fault{"quantization", fmt::format("it offers {}, but {}", precision, refusal),
                "accept the quantized node, whose operands are integers, or exclude that precision "
                "in the quantization hook"};
  }
  std::optional<Specimen> found;
  walk(network, *f32.registry, [&](const Specimen& specimen) {
    const Node& node = specimen.node;
    if (node.name != f32.node.name || node.op() != f32.node.op()) return run_trusted(specimen);
    if (node.precision == precision) found = specimen;
    // This is the kernel's first run, and so the only one in which it would fill a static table.
    if (found) check_apart([&] { check_exactness(specimen); });
    return run_whole(specimen);
  });
  return found;
}

// The quantizer widens a model's outputs where the layer offers that, unless they have a QDQ
// encoding. This gives them an 8-bit encoding, so that the kernel's 8-bit output is tested too.
Specimen with_narrow_outputs(Specimen f32, const Result& whole, const Roles& roles) {
  for (const lamina_output_rule& rule : roles.outputs) {
    if (!rule.widens || whole.outputs[rule.output].dtype != DType::f32) continue;
    const auto [low, high] = rule.rule == LAMINA_SCALE_FIXED
                                 ? range_of({rule.low, rule.high})
                                 : range_of(whole.outputs[rule.output].to_vector<double>());
    f32.graph[f32.node.outputs[rule.output]].encoding = QdqEncoding{DType::u8, covering(low, high)};
  }
  return f32;
}

// An example's inputs usually share one range, and then a kernel gets away with using one's scale
// or zero point for another. This widens each activation's range in a way of its own.
Specimen with_distinct_ranges(Specimen f32, const Roles& roles, DType dtype) {
  const auto is_shared = [](const auto& rule) { return rule.rule == LAMINA_SCALE_SAME; };
  if (std::any_of(roles.outputs.begin(), roles.outputs.end(), is_shared)) return f32;
  int count = 0;
  for (const lamina_input_role& role : roles.inputs) {
    if (role.role != LAMINA_ROLE_ACTIVATION || f32.input(role.input).dtype != DType::f32) continue;
    const auto [low, high] = range_of(f32.input(role.input).to_vector<double>());
    const double added = (high - low) * (0.25 + 0.35 * (count % 8));
    const double below = count++ % 2 == 0 ? added : 0;
    f32.graph[f32.node.inputs[role.input]].encoding =
        QdqEncoding{dtype, covering(low - below, high + added - below, dtype)};
  }
  return f32;
}

// Gives the weights an encoding with zero points, as an already quantized model may have.
Specimen with_weight_zero_points(Specimen f32, const lamina_input_role& role, Random& random) {
  Tensor& weight = f32.graph[f32.node.inputs[role.input]];
  const auto [low, high] = range_of(f32.input(role.input).to_vector<double>());
  Quantization own{.axis = std::max(role.channel_axis, 0)};
  for (int64_t c = 0; c < (role.channel_axis < 0 ? 1 : weight.shape[role.channel_axis]); ++c) {
    const Quantization one = covering(low * random.uniform(1, 1.4), high * random.uniform(1, 1.4));
    own.scales.push_back(one.scale());
    own.zero_points.push_back(one.zero_point());
  }
  weight.encoding = QdqEncoding{DType::u8, own};
  return f32;
}

// The real values that an input's integers stand for. Empty if the layer has encoded the input in
// its own way.
std::optional<Array> meaning_of(int input, const Specimen& quantized, const Roles& roles) {
  const auto scale_of = [&](int index) {
    return quantized.graph[quantized.node.inputs[index]].quantization;
  };
  const Array& stored = quantized.input(input);
  Quantization scale = scale_of(input);
  const Roles::Weight* weight = roles.weight_of(input);
  if (!scale && roles.inputs[input].role == LAMINA_ROLE_OUTPUT_BIAS &&
      quantized.output().quantization) {
    scale.scales = {quantized.output().quantization.scale()};
  } else if (!scale && roles.inputs[input].role == LAMINA_ROLE_BIAS && weight != nullptr) {
    const int partner = weight->role.partner;
    const float step = weight->multiplies_inner() ? quantized.node.inner[partner].scale()
                                                  : scale_of(partner).scale();
    for (const float each : scale_of(weight->role.input).scales)
      scale.scales.push_back(each * step);
    scale.axis = static_cast<int>(std::max_element(stored.shape.begin(), stored.shape.end()) -
                                  stored.shape.begin());
  }
  if (!scale) return std::nullopt;
  return array_of(DType::f32, stored.shape, real_values(stored, scale));
}

void check_shapes(const Specimen& quantized) {
  enter_hook("shape");
  for (const lamina_output_shape& answer : quantized.layer().shapes()) {
    const Dims& wanted = quantized.output(answer.output).shape;
    if (Dims(answer.shape) == wanted) continue;
    throw Fault{"shape",
                fmt::format("output {} is {} in {}, but {} in f32", answer.output,
                            Dims(answer.shape), quantized.node.precision, wanted),
                "give the same shapes at every precision"};
  }
}

// Compares the quantized kernel with the f32 one. The f32 kernel gets exactly the values that the
// integers stand for, so that only the quantized kernel's own error is measured.
void check_accuracy(Specimen f32, const Specimen& quantized, const Roles& roles) {
  bool rounds_more = !quantized.node.inner.empty();
  for (int i = 0; i < std::ssize(f32.node.inputs); ++i) {
    if (f32.node.inputs[i] == no_tensor || f32.input(i).dtype != DType::f32 ||
        quantized.input(i).dtype == DType::f32) {
      continue;
    }
    const std::optional<Array> real = meaning_of(i, quantized, roles);
    if (real && real->shape == f32.input(i).shape) {
      f32.set(f32.node.inputs[i], *real);
    } else {
      rounds_more = true;
    }
  }
  const Result exact = run_whole(f32);
  const Result result = run_whole(quantized);
  for (int i = 0; i < std::ssize(exact.outputs); ++i) {
    if (quantized.node.outputs[i] == no_tensor) continue;
    const Tensor& output = quantized.output(i);
    const Quantization& q = output.quantization;
    std::vector<double> expected = exact.outputs[i].to_vector<double>();
    const std::vector<double> actual = result.outputs[i].to_vector<double>();
    double tolerance = 0, drift = 0;
    if (q) {
      const lamina_grid grid = grid_of(output.dtype, q);
      for (size_t e = 0; e < expected.size(); ++e) {
        expected[e] = std::isnan(expected[e])
                          ? actual[e]
                          : lamina_quantize(static_cast<float>(expected[e]), q.scale(), grid);
        drift += (actual[e] - expected[e]) / static_cast<double>(expected.size());
      }
      tolerance = (output.dtype == DType::u8 ? 2 : 128) * (rounds_more ? 8 : 1);
    } else if (output.dtype == DType::f32) {
      // An output that stays f32 is held to what its integers would be.
      const auto [low, high] = range_of(expected);
      tolerance = (high - low) / 512 * (quantized.node.precision == Precision::int8 ? 4 : 1) *
                  (rounds_more ? 8 : 1);
    }
    const std::string kernel = fmt::format("the {} kernel", quantized.node.precision);
    if (const auto found = difference(output.shape, expected, actual, tolerance)) {
      throw Fault{
          "kernel",
          fmt::format("{} does not compute what the f32 one does: output {} at {}", kernel, i,
                      *found),
          "use each operand's and each channel's own scale and zero point, and see that the roles "
          "in the quantization hook are those that the kernel assumes"};
    }
    if (output.dtype == DType::u8 && !rounds_more && expected.size() >= 64 &&
        std::abs(drift) > 0.3) {
      throw Fault{
          "kernel",
          fmt::format("{} is biased: output {} is off by {:g} steps on average", kernel, i, drift),
          "round to nearest, as Grid::round() and lamina_round() do: a cast truncates"};
    }
  }
}

}  // namespace

Precisions check_quantized(const Specimen& specimen, const Result& whole,
                           const TrialBudget& budget) {
  const Layer layer = specimen.layer();
  enter_hook("quantization");
  const std::optional<Roles> roles = layer.roles();
  Precisions reached;
  if (!roles) return reached;
  Random random(budget.seed, "quantized");
  bool is_accurate = true;  // In the last version that was tried.
  const auto check_quantized_to = [&](const Specimen& f32, Precision precision,
                                      const TrialBudget& given) {
    const std::optional<Specimen> quantized =
        layer.takes(precision) ? quantized_specimen(f32, precision) : std::nullopt;
    if (!quantized) return false;
    reached.insert(precision);
    check_shapes(*quantized);
    is_accurate = check_apart([&] { check_accuracy(specimen, *quantized, *roles); });
    check_node(*quantized, {random.next(), given.trials});
    return true;
  };
  check_quantized_to(with_distinct_ranges(specimen, *roles, DType::i16), Precision::int16, budget);
  const Specimen narrow = with_narrow_outputs(specimen, whole, *roles);
  const Specimen distinct = with_distinct_ranges(narrow, *roles, DType::u8);
  if (!check_quantized_to(distinct, Precision::int8, budget) || !is_accurate) return reached;
  // The ranges that calibration finds, with outputs as wide as the layer offers.
  check_quantized_to(specimen, Precision::int8, budget.reduced());
  if (is_accurate && !roles->weights.empty()) {
    try {
      Specimen encoded = narrow;
      for (const Roles::Weight& weight : roles->weights)
        encoded = with_weight_zero_points(std::move(encoded), weight.role, random);
      check_quantized_to(encoded, Precision::int8, budget.reduced());
    } catch (Fault& fault) {
      if (fault.problem.find(" does not compute ") == std::string::npos) throw;
      // Symmetric weights have just passed, so the zero points are the cause.
      fault.problem = "where the weights have zero points, " + fault.problem;
      fault.fix = "subtract weight.zero_point(channel): a model that came quantized may have them";
      throw;
    }
  }
  return reached;
}

}  // namespace lamina::core::validator
