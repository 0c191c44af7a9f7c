// Checks the services. The compiler tells a service the type of its output, which an example cannot
// express. So the checks choose types and scales themselves, and take the shapes from the example.
#include <cmath>

#include "core/tools/validator/checks.hpp"
#include "core/tools/validator/isolation.hpp"

namespace lamina::core::validator {
namespace {

// A random quantization that covers about -1 to 1.
Quantization scale_for(DType dtype, Random& random) {
  if (dtype == DType::f32) return {};
  const lamina_grid grid = grid_of(dtype == DType::i32 ? DType::i16 : dtype, {});
  return Quantization::per_tensor(
      static_cast<float>(random.uniform(1.5, 2.5) / (grid.high - grid.low)),
      (grid.low + grid.high) / 2 + static_cast<int32_t>(random.below(41)) - 20);
}

void give_input(Specimen& specimen, int input, DType dtype, const Dims& shape, Random& random) {
  const lamina_grid grid = grid_of(dtype == DType::i32 ? DType::i16 : dtype, {});
  const TensorId id = specimen.node.inputs[input];
  specimen.set(id, dtype == DType::f32 ? random_values(dtype, shape, -1, 1, random)
                                       : random_values(dtype, shape, grid.low, grid.high, random));
  specimen.graph[id].quantization = scale_for(dtype, random);
}

Result check_giving(Specimen& specimen, DType dtype, const Quantization& quantization,
                    const TrialBudget& budget) {
  specimen.graph[specimen.node.outputs[0]] = {"output 0", dtype, specimen.input(0).shape,
                                              quantization};
  enter_hook("create");
  specimen.registry->infer(specimen.graph, specimen.node);
  return check_node(specimen, budget);
}

void expect_values(const Specimen& specimen, const Result& result,
                   const std::vector<double>& expected, double tolerance) {
  const Tensor& output = specimen.output();
  if (const auto found =
          difference(output.shape, expected, result.outputs[0].to_vector<double>(), tolerance)) {
    throw Fault{"traits",
                fmt::format("the layer does not do its service, from {} to {}: output 0 at {}",
                            specimen.input(0).dtype, output.dtype, *found),
                "compute what lamina/abi/traits.h says of the service"};
  }
}

// Turns real values into the integers that they would be stored as, but for the rounding.
void to_steps(std::vector<double>& values, DType dtype, const Quantization& scale) {
  const lamina_grid grid = grid_of(dtype, scale);
  for (double& value : values)
    value = std::fmin(std::fmax(value / scale.scale() + scale.zero_point(), grid.low), grid.high);
}

void check_convert(Specimen specimen, Random& random, const TrialBudget& budget) {
  const Dims shape = specimen.input(0).shape;
  const Result copied = check_giving(specimen, specimen.input(0).dtype, {}, budget);
  expect_values(specimen, copied, specimen.input(0).to_vector<double>(), 0);
  constexpr DType types[] = {DType::f32, DType::u8, DType::i16, DType::i8, DType::u16, DType::i32};
  for (int i = 0; i < std::ssize(types); ++i) {
    for (int j = 0; j < std::ssize(types); ++j) {
      // The first three types are the usual ones. Only some pairs with the others are tried.
      if ((i > 2 || j > 2) && !random.one_in(4)) continue;
      give_input(specimen, 0, types[i], shape, random);
      const Quantization scale = scale_for(types[j], random);
      const Result result =
          check_giving(specimen, types[j], scale, {random.next(), budget.reduced().trials});
      std::vector<double> expected =
          real_values(specimen.input(0), specimen.graph[specimen.node.inputs[0]].quantization);
      if (scale) to_steps(expected, types[j], scale);
      expect_values(specimen, result, expected, scale ? 0.51 : 1e-6);
    }
  }
}

void check_lookup(Specimen specimen, Random& random, const TrialBudget& budget) {
  const bool is_wide = specimen.input(0).dtype == DType::i16;
  const DType entries = specimen.input(1).dtype;
  give_input(specimen, 0, is_wide ? DType::i16 : DType::u8, specimen.input(0).shape, random);
  give_input(specimen, 1, entries, specimen.input(1).shape, random);
  specimen.node.precision = is_wide ? Precision::int16 : Precision::int8;
  const Result result =
      check_giving(specimen, entries,
                   Quantization(specimen.graph[specimen.node.inputs[1]].quantization), budget);
  const std::vector<double> table = specimen.input(1).to_vector<double>();
  std::vector<double> expected = specimen.input(0).to_vector<double>();
  const Dims &shape = specimen.input(0).shape, &tables = specimen.input(1).shape;
  const std::vector<int16_t> wide = specimen.input(1).to_vector<int16_t>();
  const int32_t step =
      tables.back() == LAMINA_SHORT_TABLE_SIZE ? LAMINA_SHORT_TABLE_STEP : LAMINA_WIDE_TABLE_STEP;
  const Dims strides = dense_strides(tables);
  auto q = expected.begin();
  for_each_index(shape, [&](const Dims& at) {
    int64_t start = 0;
    for (int axis = 0; axis + 1 < tables.size(); ++axis) {
      start += tables[axis] == 1 ? 0 : at[axis] * strides[axis];
    }
    *q = is_wide ? lamina_interpolate_by(wide.data() + start, step, static_cast<int16_t>(*q))
                 : table.at(start + static_cast<size_t>(*q));
    ++q;
  });
  expect_values(specimen, result, expected, 0);
}

void check_affine(Specimen specimen, DType to, Random& random, const TrialBudget& budget) {
  const Dims shape = specimen.input(0).shape, channels = specimen.input(1).shape;
  const Quantization scale = scale_for(to, random);
  const Result result = check_giving(specimen, to, scale, budget);
  const Dims strides = dense_strides(specimen.input(1).shape);
  const std::span<const float> gains = specimen.input(1).values<float>(),
                               offsets = specimen.input(2).values<float>();
  std::vector<double> expected =
      real_values(specimen.input(0), specimen.graph[specimen.node.inputs[0]].quantization);
  auto x = expected.begin();
  for_each_index(shape, [&](const Dims& at) {
    int64_t c = 0;
    for (int axis = 0; axis < at.size(); ++axis)
      c += channels[axis] == 1 ? 0 : at[axis] * strides[axis];
    *x = static_cast<float>(*x) * gains[c] + offsets[c];
    ++x;
  });
  if (scale) to_steps(expected, to, scale);
  expect_values(specimen, result, expected, scale ? 0.53 : 0);
}

void check_affine(Specimen specimen, Random& random, const TrialBudget& budget) {
  check_affine(specimen, DType::f32, random, budget);
  const Layer layer = specimen.layer();
  if (!layer.takes(Precision::int8) || !layer.takes(Precision::int16)) return;
  for (const DType from : {DType::u8, DType::i16}) {
    give_input(specimen, 0, from, specimen.input(0).shape, random);
    specimen.node.precision = from == DType::u8 ? Precision::int8 : Precision::int16;
    for (const DType to : {DType::u8, DType::i16})
      check_affine(specimen, to, random, budget.reduced());
  }
}

}  // namespace

void check_service(const Specimen& specimen, lamina_service service, const TrialBudget& budget) {
  Random random(budget.seed, "service");
  const size_t inputs = service == LAMINA_SERVICE_AFFINE   ? 3
                        : service == LAMINA_SERVICE_LOOKUP ? 2
                                                           : 1;
  check(specimen.node.reads().size() == inputs && specimen.node.inputs.size() == inputs,
        "an example of this service must have {} inputs", inputs);
  if (service == LAMINA_SERVICE_AFFINE) return check_affine(specimen, random, budget);
  (service == LAMINA_SERVICE_LOOKUP ? check_lookup : check_convert)(specimen, random, budget);
}

}  // namespace lamina::core::validator
