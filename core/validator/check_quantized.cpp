#include <algorithm>
#include <cmath>

#include "core/interpreter/interpreter.hpp"
#include "core/validator/checks.hpp"
#include "core/validator/isolation.hpp"
#include "core/validator/trial.hpp"

namespace lamina::core {
namespace {

struct Form {
  Precision precision;
  bool has_weight_zero_points = false, widens = false;
};

Quantization covering(std::pair<double, double> range, DType dtype) {
  const lamina_grid grid = grid_of(dtype, {});
  const double span = range.second > range.first ? range.second - range.first : 1;
  const double scale = span / (grid.high - grid.low);
  return Quantization::per_tensor(
      static_cast<float>(scale),
      grid.low + static_cast<int32_t>(std::lround(-range.first / scale)));
}

void store(Specimen& specimen, TensorId id, DType dtype, const Quantization& q) {
  const Array real = specimen.values[id];
  std::vector<double> values = real.to_vector<double>();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t c = q.scales.size() == 1 ? 0 : index_on(q.axis, real.shape, i);
    values[i] = std::nearbyint(values[i] / q.scale(c)) + q.zero_point(c);
  }
  specimen.set(id, array_of(dtype, real.shape, values));
  specimen.graph[id].quantization = q;
}

std::optional<Specimen> quantized_form(const Specimen& f32, const Result& whole, const Roles& roles,
                                       const Form& form, Random& random) {
  const bool wide = form.precision == Precision::int16;
  const DType activation = wide ? DType::i16 : DType::u8;
  Specimen q = f32;
  q.node.precision = form.precision;
  const auto present = [&](const lamina_input_role& role) {
    return role.input < std::ssize(q.node.inputs) && q.node.inputs[role.input] != no_tensor;
  };
  std::vector<double> all;
  bool same = false, any = false;
  for (const auto& rule : roles.outputs) same |= rule.rule == LAMINA_SCALE_SAME;
  for (const auto& role : roles.inputs) {
    if (!present(role) || role.role == LAMINA_ROLE_OPAQUE) continue;
    if (f32.input(role.input).dtype != DType::f32) return std::nullopt;
    if (role.role != LAMINA_ROLE_ACTIVATION) {
      if (!f32.graph[f32.node.inputs[role.input]].is_constant()) return std::nullopt;
      continue;
    }
    any = true;
    for (double x : f32.input(role.input).to_vector<double>()) all.push_back(x);
  }
  if (!any) return std::nullopt;
  for (const auto& rule : roles.outputs) {
    if (rule.rule != LAMINA_SCALE_SAME || whole.outputs[rule.output].dtype != DType::f32) continue;
    for (double x : whole.outputs[rule.output].to_vector<double>()) all.push_back(x);
  }
  const Quantization shared = covering(range_of(all), activation);
  for (const auto& rule : roles.outputs) {
    const Array& values = whole.outputs[rule.output];
    if (values.dtype != DType::f32) continue;
    Tensor& out = q.graph[q.node.outputs[rule.output]];
    out.dtype = form.widens && rule.widens ? DType::i16 : activation;
    out.quantization = rule.rule == LAMINA_SCALE_SAME ? shared
                       : rule.rule == LAMINA_SCALE_FIXED
                           ? covering({rule.low, rule.high}, out.dtype)
                           : covering(range_of(values.to_vector<double>()), out.dtype);
  }
  Quantization first, weight;
  for (const auto& role : roles.inputs) {
    if (!present(role)) continue;
    const TensorId id = q.node.inputs[role.input];
    const Array real = f32.values[id];
    if (role.role == LAMINA_ROLE_ACTIVATION) {
      store(q, id, activation,
            same ? shared : covering(range_of(real.to_vector<double>()), activation));
      if (!first) first = q.graph[id].quantization;
    } else if (role.role == LAMINA_ROLE_WEIGHT) {
      const int bits = wide ? (role.wide_bits ? role.wide_bits : 16) : 8;
      const double peak = std::max(-range_of(real.to_vector<double>()).first,
                                   range_of(real.to_vector<double>()).second);
      weight.axis = std::max(role.channel_axis, 0);
      for (int64_t c = 0; c < (role.channel_axis < 0 ? 1 : real.shape[role.channel_axis]); ++c) {
        const int zero = form.has_weight_zero_points ? static_cast<int>(random.below(41)) - 20 : 0;
        weight.scales.push_back(static_cast<float>((peak + 1e-6) * random.uniform(1, 1.3) /
                                                   ((1 << (bits - 1)) - 1 - std::abs(zero))));
        weight.zero_points.push_back(zero);
      }
      store(q, id, wide ? DType::i16 : DType::i8, weight);
    }
  }
  for (const auto& role : roles.inputs) {
    if (!present(role) || role.role < LAMINA_ROLE_BIAS) continue;
    const Array& real = f32.input(role.input);
    Quantization scale{{q.output().quantization ? q.output().quantization.scale() : 1}};
    if (role.role == LAMINA_ROLE_BIAS) {
      if (weight.scales.size() > 1 && real.count() != std::ssize(weight.scales))
        return std::nullopt;
      scale = {weight ? weight.scales : std::vector<float>{1}};
      for (float& each : scale.scales) each *= first.scale();
      for (int axis = 0; axis < real.shape.size(); ++axis) {
        if (real.shape[axis] > 1) scale.axis = axis;
      }
    }
    store(q, q.node.inputs[role.input], wide ? DType::i64 : DType::i32, scale);
  }
  if (roles.summary.inner_count > 0) {
    std::vector<std::vector<double>> seen(roles.summary.inner_count);
    WholeLayer(f32.layer())
        .run([&](TensorId id) { return Value::of(f32.values[id]); },
             [&](int inner, std::span<const float> values) {
               seen.at(inner).insert(seen[inner].end(), values.begin(), values.end());
             });
    for (const auto& values : seen) q.node.inner.push_back(covering(range_of(values), activation));
  }
  for (const auto& [input, constant] : f32.layer().constants(q.graph, q.node)) {
    if (input >= std::ssize(q.node.inputs)) q.node.inputs.resize(input + 1, no_tensor);
    q.node.inputs[input] = q.add(constant, constant.values());
  }
  enter_hook("create");
  q.registry->bind(q.graph, q.node);
  return q;
}

void check_shapes(const Specimen& quantized) {
  enter_hook("shape");
  for (const lamina_output_shape& answer : quantized.layer().shapes()) {
    const Dims& wanted = quantized.output(answer.output).shape;
    if (Dims(answer.shape) == wanted) continue;
    throw Fault{"shape",
                text("output ", answer.output, " is ", Dims(answer.shape), " in ",
                     quantized.node.precision, ", but ", wanted, " in f32"),
                "give the same shapes at every precision"};
  }
}

// The f32 kernel gets the very values that the integers stand for, so that only the kernel's own
// error is measured.
void check_accuracy(Specimen f32, const Specimen& quantized, const Result& result) {
  bool rounds_more = !quantized.node.inner.empty();
  for (size_t i = 0; i < f32.node.inputs.size(); ++i) {
    if (f32.node.inputs[i] == no_tensor || f32.values[f32.node.inputs[i]].dtype != DType::f32)
      continue;
    const Tensor& stored = quantized.graph[quantized.node.inputs[i]];
    if (stored.dtype == DType::f32) continue;
    if (!stored.quantization || stored.shape != f32.values[f32.node.inputs[i]].shape) {
      rounds_more = true;
      continue;
    }
    f32.set(f32.node.inputs[i],
            array_of(DType::f32, stored.shape,
                     real_values(quantized.values[quantized.node.inputs[i]], stored.quantization)));
  }
  const Result exact = run_whole(f32);
  enter_run(circumstances(quantized.layer(), {}));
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
    }
    const std::string kernel = text("the ", quantized.node.precision, " kernel");
    if (const auto found = difference(output.shape, expected, actual, tolerance)) {
      throw Fault{
          "kernel",
          text(kernel, " does not compute what the f32 one does: output ", i, " at ", *found),
          "subtract each zero point, use each channel's own scale, and see that the roles in "
          "the quantization hook are those that the kernel assumes"};
    }
    if (output.dtype == DType::u8 && !rounds_more && expected.size() >= 64 &&
        std::abs(drift) > 0.3) {
      throw Fault{"kernel",
                  text(kernel, " is biased: output ", i, " is off by ", drift, " steps on average"),
                  "round to nearest, as Grid::round() and lamina_round() do: a cast truncates"};
    }
  }
}

}  // namespace

void check_quantized(const Specimen& specimen, const Result& whole, const Effort& effort) {
  const Layer layer = specimen.layer();
  enter_hook("quantization");
  const std::optional<Roles> roles = layer.roles();
  if (!roles) return;
  std::vector<Form> forms{{Precision::int8}, {Precision::int16}};
  if (roles->find(LAMINA_ROLE_WEIGHT) >= 0) forms.push_back({Precision::int8, true});
  if (roles->outputs[0].widens) forms.push_back({Precision::int8, false, true});
  Random random(effort.seed, "quantized");
  for (const Form& form : forms) {
    if (!layer.takes(form.precision)) continue;
    enter_hook("quantization");
    const std::optional<Specimen> quantized = quantized_form(specimen, whole, *roles, form, random);
    if (!quantized) continue;
    check_shapes(*quantized);
    check_accuracy(specimen, *quantized, run_whole(*quantized));
    const bool is_rare = form.has_weight_zero_points || form.widens;
    check_node(*quantized, {random.next(), is_rare ? effort.reduced().trials : effort.trials});
  }
}

}  // namespace lamina::core
