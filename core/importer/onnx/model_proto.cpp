#include "core/importer/onnx/model_proto.hpp"

#include <algorithm>
#include <limits>

#include "core/io/onnx_schema.hpp"
#include "core/io/wire.hpp"

namespace lamina::core::onnx {
namespace {

std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

void parse_opset(std::string_view bytes, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  for (Fields field(bytes); field.next();) {
    if (field.number() == opset_field::domain) domain = plain_domain(field.bytes());
    if (field.number() == opset_field::version) version = field.integer();
  }
  int& highest = opsets[domain];
  highest =
      static_cast<int>(std::clamp<int64_t>(version, highest, std::numeric_limits<int>::max()));
}

void assign_opsets(std::vector<NodeProto>& nodes, const Opsets& opsets) {
  for (NodeProto& node : nodes) {
    const auto found = opsets.find(node.domain);
    if (node.opset == 0 && found != opsets.end()) node.opset = found->second;
  }
}

AttributeProto parse_attribute(std::string_view bytes) {
  return {bytes_of_field(bytes, attribute_field::name),
          bytes_of_field(bytes, attribute_field::ref_attr_name), bytes};
}

NodeProto parse_node(std::string_view bytes) {
  NodeProto node;
  for (Fields field(bytes); field.next();) {
    switch (field.number()) {
      case node_field::input: node.inputs.emplace_back(field.bytes()); break;
      case node_field::output: node.outputs.emplace_back(field.bytes()); break;
      case node_field::name: node.name = field.bytes(); break;
      case node_field::op_type: node.type = field.bytes(); break;
      case node_field::attribute: node.attributes.push_back(parse_attribute(field.bytes())); break;
      case node_field::domain: node.domain = plain_domain(field.bytes()); break;
      case node_field::overload: node.overload = field.bytes(); break;
    }
  }
  return node;
}

FunctionProto parse_function(std::string_view bytes) {
  FunctionProto function;
  Opsets opsets;
  for (Fields field(bytes); field.next();) {
    switch (field.number()) {
      case function_field::name: function.name = field.bytes(); break;
      case function_field::input: function.inputs.push_back(field.bytes()); break;
      case function_field::output: function.outputs.push_back(field.bytes()); break;
      case function_field::node:
        append_with_subgraphs(parse_node(field.bytes()), function.nodes, 0);
        break;
      case function_field::opset_import: parse_opset(field.bytes(), opsets); break;
      case function_field::domain: function.domain = plain_domain(field.bytes()); break;
      case function_field::attribute_proto:
        function.defaults.push_back(parse_attribute(field.bytes()));
        break;
      case function_field::overload: function.overload = field.bytes(); break;
    }
  }
  assign_opsets(function.nodes, opsets);
  return function;
}

void parse_shape(std::string_view bytes, ValueInfoProto& value) {
  value.dims.emplace();
  for (Fields dim(bytes); dim.next();) {
    if (dim.number() != shape_field::dim) continue;
    value.dims->push_back(-1);
    value.dim_names.emplace_back();
    for (Fields field(dim.bytes()); field.next();) {
      if (field.number() == dimension_field::dim_value) value.dims->back() = field.integer();
      if (field.number() == dimension_field::dim_param) value.dim_names.back() = field.bytes();
    }
  }
}

}  // namespace

ValueInfoProto parse_value_info(std::string_view bytes) {
  ValueInfoProto value{bytes_of_field(bytes, value_info_field::name)};
  const std::string_view type = bytes_of_field(bytes, value_info_field::type);
  for (Fields field(bytes_of_field(type, type_field::tensor_type)); field.next();) {
    value.is_tensor = true;
    if (field.number() == tensor_type_field::elem_type) value.type_code = field.integer();
    if (field.number() == tensor_type_field::shape) parse_shape(field.bytes(), value);
  }
  return value;
}

void parse_graph(std::string_view bytes, ModelProto& model, int depth) {
  for (Fields field(bytes); field.next();) {
    switch (field.number()) {
      case graph_field::node:
        append_with_subgraphs(parse_node(field.bytes()), model.nodes, depth);
        break;
      case graph_field::initializer: model.initializers.push_back(field.bytes()); break;
      case graph_field::input: model.inputs.push_back(parse_value_info(field.bytes())); break;
      case graph_field::output:
        model.outputs.push_back(bytes_of_field(field.bytes(), value_info_field::name));
        [[fallthrough]];
      case graph_field::value_info: model.value_infos.push_back(field.bytes()); break;
      case graph_field::sparse_initializer:
        model.sparse_initializers.push_back(field.bytes());
        break;
    }
  }
}

std::string_view bytes_of_field(std::string_view message, uint32_t number) {
  std::string_view found;
  for (Fields field(message); field.next();) {
    if (field.number() == number) found = field.bytes();
  }
  return found;
}

ModelProto parse_model(std::string_view bytes) {
  ModelProto model;
  Opsets opsets;
  int64_t ir_version = 0;
  bool has_graph = false;
  for (Fields field(bytes); field.next();) {
    switch (field.number()) {
      case model_field::ir_version: ir_version = field.integer(); break;
      case model_field::graph:
        parse_graph(field.bytes(), model, 0);
        has_graph = true;
        break;
      case model_field::opset_import: parse_opset(field.bytes(), opsets); break;
      case model_field::functions: model.functions.push_back(parse_function(field.bytes())); break;
    }
  }
  if (!has_graph) throw Malformed("has no graph: it is truncated, or in another format than ONNX");
  // Opsets came with version 3, and are written after the graph.
  if (opsets.empty() && ir_version >= 3) throw Malformed("is truncated: it declares no opset");
  const auto is_of_onnx = [](const NodeProto& node) { return node.domain.empty(); };
  if (!opsets.empty() && !opsets.contains("") &&
      std::any_of(model.nodes.begin(), model.nodes.end(), is_of_onnx)) {
    throw Malformed("declares no opset for ONNX's own operators, whose meaning depends on it");
  }
  assign_opsets(model.nodes, opsets);
  for (FunctionProto& function : model.functions) assign_opsets(function.nodes, opsets);
  return model;
}

AttributeValue attribute_value(const AttributeProto& attribute) {
  using Kind = AttributeValue::Kind;
  if (attribute.is_bare_tensor) return {Kind::tensor, {}, attribute.bytes};
  AttributeValue value;
  Attribute::Floats floats;
  Attribute::Ints ints;
  Attribute::Strings strings;
  int64_t type = 0;
  for (Fields field(attribute.bytes); field.next();) {
    switch (field.number()) {
      case attribute_field::f:
      case attribute_field::floats: field.append_to(floats); break;
      case attribute_field::i:
      case attribute_field::ints: field.append_to(ints); break;
      case attribute_field::s:
      case attribute_field::strings: strings.emplace_back(field.bytes()); break;
      case attribute_field::t: value = {Kind::tensor, {}, field.bytes()}; break;
      case attribute_field::g:
      case attribute_field::graphs: value.kind = Kind::graph; break;
      case attribute_field::tensors:
      case attribute_field::tp:
      case attribute_field::type_protos:
      case attribute_field::sparse_tensor:
      case attribute_field::sparse_tensors: value.kind = Kind::other; break;
      case attribute_field::type: type = field.integer(); break;
    }
  }
  // Old files state no type, and writers that follow proto3 leave out a single value of zero.
  if (type == attribute_type::f) floats.resize(1);
  if (type == attribute_type::i) ints.resize(1);
  if (type == attribute_type::s) strings.resize(1);
  if (type == attribute_type::floats || !floats.empty()) {
    value.plain = std::move(floats);
  } else if (type == attribute_type::strings || !strings.empty()) {
    value.plain = std::move(strings);
  } else {
    value.plain = std::move(ints);
  }
  return value;
}

}  // namespace lamina::core::onnx
