#include "core/registry/abi_node.hpp"

#include "core/registry/sized.hpp"

namespace lamina::core {

lamina_quantization to_abi(const Quantization& quantization) {
  bool has_zero_points = false;
  for (const int32_t zero_point : quantization.zero_points) has_zero_points |= zero_point != 0;
  return {std::ssize(quantization.scales), quantization.axis, quantization.scales.data(),
          has_zero_points ? quantization.zero_points.data() : nullptr};
}

lamina_tensor to_abi(const Tensor& tensor) {
  return {sizeof(lamina_tensor),
          static_cast<lamina_dtype>(tensor.dtype),
          tensor.stored_name != nullptr ? tensor.stored_name : tensor.name.c_str(),
          tensor.is_known() ? tensor.shape.abi() : lamina_shape{-1, {}},
          quantization_of(tensor),
          tensor.data.data()};
}

lamina_quantization quantization_of(const Tensor& tensor) {
  return tensor.stored_quantization.count > 0 ? tensor.stored_quantization
                                              : to_abi(tensor.quantization);
}

Tensor constant_from_abi(const lamina_tensor* described) {
  const lamina_tensor abi = read_sized(described);
  check(abi.data != nullptr, "a constant has no data");
  check(abi.shape.rank >= 0 && abi.shape.rank <= max_rank, "a constant has rank {}",
        abi.shape.rank);
  Tensor tensor{abi.name == nullptr ? "" : abi.name, DType{abi.dtype}, abi.shape};
  tensor.data = Blob::copy_of(abi.data, tensor.bytes());
  const lamina_quantization& q = abi.quantization;
  if (q.count == 0) return tensor;
  const bool fits_axis = q.axis >= 0 && q.axis < abi.shape.rank && q.count == tensor.shape[q.axis];
  check(q.scales != nullptr && (q.count == 1 || fits_axis),
        "a constant of shape {} has {} scales on axis {}", tensor.shape, q.count, q.axis);
  tensor.quantization = {{q.scales, q.scales + q.count}, {}, q.count == 1 ? 0 : q.axis};
  if (q.zero_points != nullptr) {
    tensor.quantization.zero_points.assign(q.zero_points, q.zero_points + q.count);
  }
  return tensor;
}

AbiNode::AbiNode(const Graph& graph, const Node& node, int revision, bool borrows)
    : node_copy_(borrows ? nullptr : std::make_unique<const Node>(node)),
      node_(borrows ? &node : node_copy_.get()) {
  // The lists point into each other, so each gets all of its room at the start.
  const size_t inputs = node.inputs.size(), operands = inputs + node.outputs.size();
  size_t arrays = 0, strings = 0;
  for (const Attribute& attribute : node.attributes) {
    arrays += std::holds_alternative<Array>(attribute.value) ? 1 : 0;
    if (const auto* list = std::get_if<Attribute::Strings>(&attribute.value))
      strings += list->size();
  }
  if (!borrows) tensor_copies_.reserve(operands + (node.epilogue ? 2 : 0));
  described_.reserve(operands + arrays);
  strings_.resize(strings);
  operands_.resize(operands);
  operand_pointers_.resize(operands);
  attributes_.resize(node.attributes.size());
  attribute_pointers_.resize(node.attributes.size());
  inner_.resize(node.inner.size());

  for (size_t i = 0; i < operands; ++i) {
    operands_[i] = keep(graph, i < inputs ? node.inputs[i] : node.outputs[i - inputs]);
    operand_pointers_[i] = describe(operands_[i]);
  }
  const char** next_string = strings_.data();
  for (size_t i = 0; i < attributes_.size(); ++i) {
    attributes_[i] = describe(node_->attributes[i], next_string);
    attribute_pointers_[i] = &attributes_[i];
  }
  for (size_t i = 0; i < inner_.size(); ++i) inner_[i] = to_abi(node_->inner[i]);

  abi_ = {.size = sizeof abi_,
          .opset = node_->opset,
          .name = node_->c_name(),
          .domain = node_->domain.c_str(),
          .type = node_->type.c_str(),
          .input_count = static_cast<int32_t>(inputs),
          .output_count = static_cast<int32_t>(operands - inputs),
          .attribute_count = static_cast<int32_t>(attributes_.size()),
          .inputs = operand_pointers_.data(),
          .outputs = operand_pointers_.data() + inputs,
          .attributes = attribute_pointers_.data(),
          .precision = static_cast<lamina_precision>(node_->precision),
          .revision = revision,
          .requantization = LAMINA_REQUANTIZE_F32,
          .epilogue = node_->epilogue ? &epilogue_ : nullptr,
          .inner_count = static_cast<int32_t>(inner_.size()),
          .inner = inner_.data()};
  if (node.epilogue) describe_epilogue(graph);
}

const Tensor* AbiNode::keep(const Graph& graph, TensorId id) {
  if (id == no_tensor) return nullptr;
  return node_copy_ ? &tensor_copies_.emplace_back(graph[id]) : &graph[id];
}

const lamina_tensor* AbiNode::describe(const Tensor* tensor) {
  return tensor == nullptr ? nullptr : &described_.emplace_back(to_abi(*tensor));
}

lamina_attribute AbiNode::describe(const Attribute& attribute, const char**& next_string) {
  lamina_attribute abi{sizeof abi, LAMINA_ATTRIBUTE_INTS, attribute.name.c_str()};
  if (const auto* ints = std::get_if<Attribute::Ints>(&attribute.value)) {
    abi.count = std::ssize(*ints);
    abi.ints = ints->data();
  } else if (const auto* floats = std::get_if<Attribute::Floats>(&attribute.value)) {
    abi.kind = LAMINA_ATTRIBUTE_FLOATS;
    abi.count = std::ssize(*floats);
    abi.floats = floats->data();
  } else if (const auto* strings = std::get_if<Attribute::Strings>(&attribute.value)) {
    abi.kind = LAMINA_ATTRIBUTE_STRINGS;
    abi.count = std::ssize(*strings);
    abi.strings = next_string;
    for (const std::string& string : *strings) *next_string++ = string.c_str();
  } else {
    const Array& array = std::get<Array>(attribute.value);
    const Tensor tensor{.dtype = array.dtype,
                        .shape = array.shape,
                        .data = array.data,
                        .stored_name = attribute.name.c_str()};
    abi.kind = LAMINA_ATTRIBUTE_TENSOR;
    abi.count = 1;
    abi.tensor = describe(&tensor);
  }
  return abi;
}

void AbiNode::describe_epilogue(const Graph& graph) {
  const Epilogue& fused = *node_->epilogue;
  const auto expect = [&](bool condition, const char* fault) {
    if (!condition) fail("{}{}", node_->describe(), fault);
  };
  expect(abi_.output_count > 0 && output(0) != nullptr, " has an epilogue but no output");
  table_ = keep(graph, fused.table);
  residual_ = keep(graph, fused.residual);
  epilogue_ = {.size = sizeof epilogue_,
               .low = fused.low,
               .high = fused.high,
               .has_table = table_ != nullptr,
               .has_residual = residual_ != nullptr,
               .sum_low = fused.sum_low,
               .sum_high = fused.sum_high};
  const Tensor& output = *this->output(0);
  expect(table_ == nullptr || (table_->dtype == DType::u8 && table_->shape == Dims{256} &&
                               output.dtype == DType::u8),
         ": a fused table must be 256 uint8 values, on a uint8 output");
  expect(residual_ == nullptr ||
             (residual_->dtype == output.dtype && residual_->shape == output.shape),
         ": a fused addend must have the output's type and shape");
  if (!fused.rounded) return;
  if (residual_ != nullptr) {
    const Quantization& addend = table_ != nullptr ? table_->quantization : fused.rounded;
    expect(addend && residual_->quantization && output.quantization,
           ": an operand of the fused addition has no scale");
    epilogue_.addend_scale = addend.scale();
    epilogue_.addend_zero_point = addend.zero_point();
    epilogue_.residual_scale = residual_->quantization.scale();
    epilogue_.residual_zero_point = residual_->quantization.zero_point();
    epilogue_.sum_scale = output.quantization.scale();
    epilogue_.sum_zero_point = output.quantization.zero_point();
  }
  const_cast<lamina_tensor*>(abi_.outputs[0])->quantization = to_abi(fused.rounded);
}

}  // namespace lamina::core
