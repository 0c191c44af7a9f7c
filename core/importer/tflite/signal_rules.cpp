// The operators of sequences and signals: the fused LSTM, and the Fourier transform.
#include "core/importer/tflite/translator.hpp"

namespace lamina::core::tflite {
namespace {

// The first input of each group of a fused LSTM. Within a group the gates are in the order input,
// forget, cell, output, and there is no peephole for the cell.
enum LstmInput {
  input_weights = 1,
  state_weights = 5,
  peepholes = 9,
  gate_biases = 12,
  projection = 16,
  hidden_state = 18,
  cell_state = 19,
  layer_norms = 20
};

// Joins the gates' tensors at those offsets from `first`, with an axis for the one direction.
// Without an input gate, that is 1 - forget, which is the sigmoid of the forget gate's negated sum.
TensorId joined_gates(Translator& t, int first, std::initializer_list<int> gates) {
  Inputs parts;
  for (const int gate : gates) {
    parts.push_back(gate == 0 && !t.has_input(input_weights)
                        ? t.unpinned("Neg", {t.input(first + 1)})
                        : t.input(first + gate));
  }
  const TensorId joined = t.unpinned("Concat", parts, {int_attribute("axis", 0)});
  return t.unpinned("Unsqueeze", {joined, t.ints({0})});
}

void sequence_lstm(Translator& t, const char*) {
  check(!t.has_input(projection) && !t.has_input(layer_norms + 1) &&
            t.option("diagonal_recurrent_tensors") == 0,
        "a projection, layer normalization and diagonal weights are not supported: convert the "
        "layer with unroll=True");
  check(!t.has_input(hidden_state) && !t.has_input(cell_state), "its state must be in variables");
  constexpr int64_t relu_code = 1, tanh_code = 4;
  const int64_t code = t.option("fused_activation_function");
  check(code == relu_code || code == tanh_code, "its activation must be tanh or ReLU");
  const std::string curve = code == tanh_code ? "Tanh" : "Relu";
  const bool is_batch_first = t.option("time_major") == 0;
  Attributes attributes{{"activations", Attribute::Strings{"Sigmoid", curve, curve}},
                        int_attribute("layout", is_batch_first ? 1 : 0),
                        int_attribute("lamina_keeps_state", 1)};
  if (const float clip = t.real_option("cell_clip"); clip > 0) {
    attributes.push_back(float_attribute("lamina_cell_clip", clip));
  }

  // ONNX's order of the gates is input, output, forget, cell. It has a second bias for each.
  const TensorId biases = joined_gates(t, gate_biases, {0, 3, 1, 2});
  Inputs inputs{t.input(0), joined_gates(t, input_weights, {0, 3, 1, 2}),
                joined_gates(t, state_weights, {0, 3, 1, 2}),
                t.unpinned("Concat", {biases, t.unpinned("Sub", {biases, biases})},
                           {int_attribute("axis", 1)})};
  if (t.has_input(peepholes + 1)) {
    inputs.resize(7, no_tensor);
    inputs.push_back(joined_gates(t, peepholes, {0, 2, 1}));
  }
  // The option that finish() would apply once more is the cell's own activation.
  t.finish("Squeeze", {t.rounded("LSTM", inputs, attributes), t.ints({is_batch_first ? 2 : 1})}, {},
           Layout::source, 0);
}

// Transforms the last two axes. Its outputs are the real and the imaginary part.
void real_fourier(Translator& t, const char*) {
  const std::vector<int64_t> lengths = t.constant_input(1);
  check(lengths.size() == 2, "it must have two lengths");
  const auto number = [&](int64_t value) { return t.constant(Array::of<int64_t>({}, {value})); };
  const TensorId reals = t.unpinned("Unsqueeze", {t.input(0), t.ints({-1})});
  const TensorId rows =
      t.unpinned("DFT", {reals, number(lengths[1])}, {int_attribute("onesided", 1)});
  // A transform of one axis is written with a length of 1 for the other.
  const TensorId both = lengths[0] == 1
                            ? t.unpinned("Slice", {rows, t.ints({0}), t.ints({1}), t.ints({-3})})
                            : t.unpinned("DFT", {rows, number(lengths[0]), number(-3)});
  for (const int part : {0, 1}) {
    t.finish("Gather", {both, number(part)}, {int_attribute("axis", -1)}, Layout::source, part);
  }
}

void real_part(Translator& t, const char*) { t.finish("Identity", {t.input(0)}); }
void imaginary_part(Translator& t, const char*) { t.finish("Identity", {t.input(1)}); }

void magnitude(Translator& t, const char*) {
  const auto square = [&](int part) { return t.unpinned("Mul", {t.input(part), t.input(part)}); };
  t.finish("Sqrt", {t.unpinned("Add", {square(0), square(1)})});
}

constexpr Rule signal_table[] = {
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", sequence_lstm},
    {"RFFT2D", real_fourier},
    {"REAL", real_part},
    {"IMAG", imaginary_part},
    {"COMPLEX_ABS", magnitude},
};

}  // namespace

std::span<const Rule> signal_rules() { return signal_table; }

}  // namespace lamina::core::tflite
