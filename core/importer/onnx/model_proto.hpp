// The parts of onnx.proto that we read. Every view points into the file's bytes.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.hpp"

namespace lamina::core::onnx {

using Opsets = std::map<std::string_view, int>;  // By domain. ONNX's own domain is "".

struct AttributeProto {
  std::string_view name;
  // In a function's body, the caller's attribute that this one stands for.
  std::string_view reference;
  std::string_view bytes;       // The whole message, for attribute_value().
  bool is_bare_tensor = false;  // If set, `bytes` is a TensorProto instead.
};

struct NodeProto {
  std::string name;
  std::string_view domain, type, overload;
  int opset = 0;                             // 0 if no opset is declared for the node's domain.
  std::vector<std::string> inputs, outputs;  // An empty name is an absent operand.
  std::vector<AttributeProto> attributes;
  bool chooses = false;         // Set for an If whose branches were inlined: see choice_attribute.
  std::vector<Attribute> made;  // Attributes that the importer gave it, and that no file holds.
};

struct FunctionProto {
  std::string_view domain, name, overload;
  std::vector<std::string_view> inputs, outputs;
  std::vector<AttributeProto> defaults;
  std::vector<NodeProto> nodes;
};

struct ValueInfoProto {
  std::string_view name;
  bool is_tensor = false;
  int64_t type_code = 0;
  std::optional<std::vector<int64_t>> dims;  // An open dimension is -1.
  std::vector<std::string> dim_names;
};

struct ModelProto {
  std::vector<NodeProto> nodes;
  std::vector<std::string_view> initializers, sparse_initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<std::string_view> outputs;
  std::vector<std::string_view> value_infos;  // Of the outputs and of inner tensors, unparsed.
  std::vector<FunctionProto> functions;
};

ModelProto parse_model(std::string_view bytes);
ValueInfoProto parse_value_info(std::string_view bytes);
// Adds the contents of a GraphProto to `model`. `depth` counts the graphs around it.
void parse_graph(std::string_view bytes, ModelProto& model, int depth);

// Appends a node, and the nodes of its subgraphs. An If gets both branches before it: exporters
// write conditions that depend only on shapes, as for PyTorch's squeeze(), and one branch can then
// be chosen at compile time. A Loop or a Scan becomes its body between a head and a tail.
void append_with_subgraphs(NodeProto node, std::vector<NodeProto>& nodes, int depth);

struct AttributeValue {
  enum class Kind { plain, tensor, graph, other };
  Kind kind = Kind::plain;
  decltype(Attribute::value) plain;
  std::string_view tensor;
};
AttributeValue attribute_value(const AttributeProto& attribute);

// Returns the bytes of the last field of that number, which are empty if there is none.
std::string_view bytes_of_field(std::string_view message, uint32_t number);

// The model's nodes, with each call of one of its functions replaced by that function's body.
std::vector<NodeProto> inline_functions(std::vector<NodeProto> nodes,
                                        const std::vector<FunctionProto>& functions);

}  // namespace lamina::core::onnx
