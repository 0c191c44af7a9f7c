#include "core/importer/tflite/translator.hpp"
#include "core/graph/state.hpp"

#include <algorithm>
#include <utility>

#include "core/importer/import.hpp"
#include "core/importer/onnx/quantized_constants.hpp"
#include "core/importer/tflite/tflite.hpp"

namespace lamina::core::tflite {
namespace {

constexpr int opset = 20;
constexpr int64_t place_in_nchw[] = {0, 2, 3, 1};  // Also the permutation from NCHW to NHWC.

enum Activation { none, relu, relu_n1_to_1, relu6, tanh };

const Rule* find_rule(const std::string& type) {
  for (const std::span<const Rule> rules :
       {image_rules(), arithmetic_rules(), shape_rules(), signal_rules()}) {
    for (const Rule& rule : rules) {
      if (rule.source == type) return &rule;
    }
  }
  return nullptr;
}

bool is_one_of(const std::string& type, std::initializer_list<std::string_view> types) {
  return std::find(types.begin(), types.end(), type) != types.end();
}

}  // namespace

Translator::Translator(Graph& translated)
    : graph(translated),
      out_(graph),
      declared_(graph.tensors),
      twins_(graph.tensors.size(), no_tensor),
      is_born_nchw_(graph.tensors.size()) {
  std::vector<bool> is_input(graph.tensors.size());
  for (const Input& input : graph.inputs) is_input[input.tensor] = true;
  for (TensorId id = 0; id < std::ssize(declared_); ++id) {
    // Only QUANTIZE and DEQUANTIZE use the scale of wide integers, and they find it in declared_.
    graph[id].quantization = {};
    if (is_input[id] || graph[id].is_constant()) continue;
    graph[id].dtype = DType::unknown;
    graph[id].shape = {};
  }
  for (Input& input : graph.inputs) input.tensor = integer_side(input.tensor, true);
}

void Translator::finish_graph() {
  for (Output& output : graph.outputs) output.tensor = integer_side(output.tensor, false);
}

// A quantized input or output keeps its integer type and its name.
TensorId Translator::integer_side(TensorId real, bool is_input) {
  const std::optional<QdqEncoding> encoding = graph[real].encoding;
  if (!encoding) return real;
  const std::string name = declared_[real].name + (is_input ? "/real" : "/integers");
  const TensorId integers = out_.tensor(name);
  graph[integers].quantization = encoding->quantization;
  if (!is_input) {
    convert(name, real, integers, encoding->dtype);
    return integers;
  }
  std::swap(graph[integers].name, graph[real].name);
  std::swap(graph[integers].shape, graph[real].shape);
  graph[integers].dtype = encoding->dtype;
  convert(name, integers, real, DType::f32);
  return integers;
}

void Translator::add(const Node& source) {
  node_ = &source;
  Node kept = source;
  if (is_one_of(source.type, {"IF", "WHILE", "CALL"})) {
    refuse_node(kept, "control flow is not supported: convert the model with it unrolled");
  }
  const Rule* rule = find_rule(source.type);
  if (rule != nullptr && kept.find_attribute(refusal_attribute) == nullptr) {
    const size_t first = graph.nodes.size();
    try {
      rule->write(*this, rule->target);
      return;
    } catch (const std::exception& error) {
      refuse_node(kept, error.what());
    }
    // Twins of the inputs stay, since later nodes may use them.
    const auto writes_output = [&](const Node& node) {
      return std::find_first_of(node.outputs.begin(), node.outputs.end(), source.outputs.begin(),
                                source.outputs.end()) != node.outputs.end();
    };
    graph.nodes.erase(std::remove_if(graph.nodes.begin() + first, graph.nodes.end(), writes_output),
                      graph.nodes.end());
  }
  out_.add(std::move(kept));
}

int64_t Translator::option(std::string_view name, int64_t fallback) const {
  return int_of(*node_, name, fallback);
}
float Translator::real_option(std::string_view name) const { return float_of(*node_, name, 0); }

const Tensor& Translator::declared(int input) const {
  check(has_input(input), "input {} is missing", input);
  return declared_[node_->inputs[input]];
}
const Tensor& Translator::declared_output(int output) const {
  check(output < std::ssize(node_->outputs), "output {} is missing", output);
  return declared_[node_->outputs[output]];
}

std::vector<int64_t> Translator::constant_input(int input) const {
  const Tensor& tensor = declared(input);
  check(tensor.is_constant() && tensor.shape.product() <= 1 << 16,
        "{} must be a short list that is stored in the model", in_quotes(tensor.name));
  std::vector<int64_t> values = tensor.values().to_vector<int64_t>();
  for (int64_t& value : values) value = std::clamp<int64_t>(value, INT32_MIN, INT32_MAX);
  return values;
}

TensorId Translator::input(int input, Layout layout) {
  const Tensor& tensor = declared(input);
  const TensorId id = node_->inputs[input];
  if (layout == Layout::source) return id;
  if (twins_[id] != no_tensor) return twins_[id];
  TensorId x = id;
  if (const int rank = tensor.shape.size(); rank < 4) {
    if (tensor.is_constant() && tensor.shape.product() == 1) return id;
    const Dims added = Dims::iota(4 - rank);
    x = view("Unsqueeze", {x, ints({added.begin(), added.end()})});
  }
  twins_[id] = pinned_like(tensor.name + "/nchw", x);
  emit(tensor.name + "/to_nchw", "Transpose", {x}, {ints_attribute("perm", {0, 3, 1, 2})},
       {twins_[id]});
  return twins_[id];
}

Layout Translator::layout_of(int input) const {
  return has_input(input) && is_born_nchw_[node_->inputs[input]] ? Layout::nchw : Layout::source;
}

Layout Translator::shared_layout() const {
  Layout layout = Layout::source;
  for (int i = 0; i < input_count(); ++i) {
    if (declared(i).shape.size() > 4) return Layout::source;
    if (layout_of(i) == Layout::nchw) layout = Layout::nchw;
  }
  return layout;
}

int64_t Translator::axis(int64_t source_axis, Layout layout) const {
  if (layout == Layout::source) return source_axis;
  check(source_axis >= -4 && source_axis < 4, "axis {} is not one of 4 axes", source_axis);
  return place_in_nchw[(source_axis + 4) % 4];
}

TensorId Translator::all_axes(Layout layout) {
  if (layout == Layout::source) return no_tensor;
  return ints({std::begin(place_in_nchw), std::end(place_in_nchw)});
}

void Translator::emit(const std::string& name, std::string type, Inputs inputs,
                      Attributes attributes, std::vector<TensorId> outputs) {
  Node node{name,
            "",
            std::move(type),
            opset,
            std::move(inputs),
            std::move(outputs),
            std::move(attributes)};
  if (const size_t colons = node.type.find("::"); colons != std::string::npos) {
    node.domain = node.type.substr(0, colons);
    node.type.erase(0, colons + 2);
    node.opset = 1;
  }
  out_.add(std::move(node));
}

void Translator::convert(const std::string& name, TensorId from, TensorId to, DType dtype) {
  graph[to].dtype = dtype;
  out_.add({name, "lamina", "Convert", 1, {from}, {to}});
}

// Returns a new tensor with the encoding of `model`, unless that has a scale per channel. Only
// constants have those, and constant folding carries them through views.
TensorId Translator::pinned_like(const std::string& name, TensorId model) {
  const TensorId id = out_.tensor(name);
  if (model != no_tensor && graph[model].encoding &&
      graph[model].encoding->quantization.scales.size() == 1) {
    graph[id].encoding = graph[model].encoding;
  }
  return id;
}

TensorId Translator::unpinned(std::string type, Inputs inputs, Attributes attributes) {
  const std::string name = fmt::format("{}/{}", node_->name, type.substr(type.rfind(':') + 1));
  const TensorId y = out_.tensor(name);
  emit(name, std::move(type), std::move(inputs), std::move(attributes), {y});
  return y;
}

TensorId Translator::view(std::string type, Inputs inputs, Attributes attributes) {
  const std::string name = fmt::format("{}/{}", node_->name, type.substr(type.rfind(':') + 1));
  const TensorId y = pinned_like(name, inputs[0]);
  emit(name, std::move(type), std::move(inputs), std::move(attributes), {y});
  return y;
}

TensorId Translator::rounded(std::string type, Inputs inputs, Attributes attributes) {
  const TensorId y = unpinned(std::move(type), std::move(inputs), std::move(attributes));
  graph[y].encoding = declared_output().encoding;
  return y;
}

TensorId Translator::transposed(TensorId x, std::vector<int64_t> order) {
  return view("Transpose", {x}, {ints_attribute("perm", std::move(order))});
}

TensorId Translator::target(TensorId source, Layout layout) {
  if (layout == Layout::source) return source;
  is_born_nchw_[source] = true;
  return twins_[source] = pinned_like(declared_[source].name + "/nchw", source);
}

void Translator::restore_layout(TensorId source, Layout layout) {
  if (layout == Layout::source) return;
  emit(declared_[source].name + "/to_nhwc", "Transpose", {twins_[source]},
       {ints_attribute("perm", {std::begin(place_in_nchw), std::end(place_in_nchw)})}, {source});
}

// Returns the node for the operator's fused activation, without its first input and its output. Its
// type is empty if there is no activation.
Node Translator::fused_activation() {
  const auto clip = [&](float low, float high) {
    const auto limit = [&](float value) {
      return constant(Array::of<float>({}, {value}).cast(declared_output().dtype));
    };
    return Node{.type = "Clip", .inputs = {no_tensor, limit(low), limit(high)}};
  };
  switch (const int64_t activation = option("fused_activation_function")) {
    case none: break;
    case relu: return {.type = "Relu", .inputs = {no_tensor}};
    case relu_n1_to_1: return clip(-1, 1);
    case relu6: return clip(0, 6);
    case tanh: return {.type = "Tanh", .inputs = {no_tensor}};
    default: fail("it has the unknown fused activation {}", activation);
  }
  // Converters drop a Relu or Relu6 whose work saturation does anyway. In f32 nothing saturates, so
  // the clamp is put back.
  const std::optional<QdqEncoding>& encoding = declared_output().encoding;
  if (!encoding || !is_one_of(node_->type, {"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV",
                                            "FULLY_CONNECTED", "ADD"})) {
    return {};
  }
  const auto [low, high] = onnx::integer_range(encoding->dtype);
  if (encoding->quantization.zero_point() != low) return {};
  return clip(0, encoding->quantization.scale() * static_cast<float>(high - low));
}

void Translator::finish(std::string type, Inputs inputs, Attributes attributes, Layout layout,
                        int output) {
  check(output != only_output || node_->outputs.size() == 1, "it must have one output, not {}",
        node_->outputs.size());
  Node activation = output == only_output ? fused_activation() : Node{};
  const std::vector<TensorId> sources =
      output < 0 ? node_->outputs : std::vector<TensorId>{node_->outputs.at(output)};
  std::vector<TensorId> results;
  for (const TensorId id : sources) results.push_back(target(id, layout));
  const std::string& name = declared_[sources[0]].name;
  if (activation.type.empty()) {
    emit(name, std::move(type), std::move(inputs), std::move(attributes), results);
  } else {
    // A clamp commutes with rounding, so its input gets the same encoding as its output.
    const TensorId model = activation.type == "Tanh" ? no_tensor : sources[0];
    activation.inputs[0] = pinned_like(name + "/linear", model);
    emit(name, std::move(type), std::move(inputs), std::move(attributes), {activation.inputs[0]});
    emit(name + "/activation", activation.type, activation.inputs, {}, results);
  }
  for (const TensorId id : sources) restore_layout(id, layout);
}

void Translator::imply_encoding() {
  const TensorId twin = twins_[node_->outputs[0]];
  if (twin != no_tensor && graph[twin].encoding == declared(0).encoding)
    graph[twin].encoding.reset();
}

TensorId Translator::add_output() {
  return graph.nodes.back().outputs.emplace_back(out_.tensor(inner_name()));
}

void Translator::finish_indices(TensorId indices, int output) {
  const DType dtype = declared_output(std::max(output, 0)).dtype;
  finish("Cast", {indices}, {int_attribute("to", static_cast<int>(dtype))}, Layout::source, output);
}

void Translator::finish_conversion(Layout layout) {
  check(node_->outputs.size() == 1, "it must have one output");
  const TensorId x = input(0, layout);
  convert(node_->name, x, target(node_->outputs[0], layout), DType::f32);
  restore_layout(node_->outputs[0], layout);
}

Graph translate(Graph graph) {
  // A quantized state thereby keeps its integers, as inputs and outputs do.
  const int states = expose_states(graph);
  graph = split_complex(read_integers_as_litert_does(std::move(graph)));
  // Where only weights are quantized, they are a smaller way to store floats.
  const auto is_quantized_activation = [](const Tensor& x) {
    return x.encoding && !x.is_constant();
  };
  if (std::none_of(graph.tensors.begin(), graph.tensors.end(), is_quantized_activation)) {
    for (Tensor& tensor : graph.tensors) tensor.encoding.reset();
  }
  const std::vector<Node> nodes = std::exchange(graph.nodes, {});
  Translator translator(graph);
  for (const Node& node : nodes) translator.add(node);
  translator.finish_graph();
  hide_states(graph, states);
  return graph;
}

}  // namespace lamina::core::tflite
