#include <tuple>
#include <unordered_map>

#include "core/importer/builder.hpp"
#include "core/importer/onnx/model_proto.hpp"
#include "core/io/wire.hpp"

namespace lamina::core::onnx {
namespace {

constexpr int deepest_call = 100;
// A few functions that each call the next twice would otherwise fill any memory.
constexpr int64_t most_inlined_bytes = int64_t{256} << 20;

int64_t bytes_of(const NodeProto& node) {
  size_t bytes = sizeof(Node) + node.name.size() + node.type.size() + node.domain.size();
  for (const std::string& name : node.inputs) bytes += sizeof name + name.size();
  for (const std::string& name : node.outputs) bytes += sizeof(Tensor) + name.size();
  for (const AttributeProto& attribute : node.attributes) {
    bytes += sizeof(Attribute) + attribute.bytes.size();
  }
  return static_cast<int64_t>(bytes);
}

// Writes the body of a function for one call. The names inside the body get the call's name as a
// prefix.
class Expansion {
 public:
  Expansion(const NodeProto& call, const FunctionProto& function, UniqueNames& tensor_names)
      : prefix_((call.name.empty() ? std::string(call.type) : call.name) + "/"),
        tensor_names_(tensor_names) {
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      actual_[function.inputs[i]] = i < call.inputs.size() ? call.inputs[i] : "";
    }
    for (size_t i = 0; i < function.outputs.size() && i < call.outputs.size(); ++i) {
      if (call.outputs[i].empty()) continue;
      const auto [entry, is_new] = actual_.try_emplace(function.outputs[i], call.outputs[i]);
      // The function returns one of its inputs, or returns a value twice.
      if (!is_new)
        copies.push_back({"", "", "Identity", "", 1, {entry->second}, {call.outputs[i]}});
    }
    for (const AttributeProto& attribute : function.defaults) given_[attribute.name] = attribute;
    for (const AttributeProto& attribute : call.attributes) given_[attribute.name] = attribute;
  }

  NodeProto instantiate(const NodeProto& inner) {
    NodeProto node{prefix_ + (inner.name.empty() ? std::string(inner.type) : inner.name),
                   inner.domain, inner.type, inner.overload, inner.opset};
    node.chooses = inner.chooses;
    node.made = inner.made;
    for (const std::string& name : inner.inputs) node.inputs.push_back(rename(name));
    for (const std::string& name : inner.outputs) node.outputs.push_back(rename(name));
    for (const AttributeProto& attribute : inner.attributes) {
      if (attribute.reference.empty()) {
        node.attributes.push_back(attribute);
      } else if (const auto found = given_.find(attribute.reference); found != given_.end()) {
        node.attributes.push_back({attribute.name, "", found->second.bytes});
      }
    }
    return node;
  }

  std::vector<NodeProto> copies;

 private:
  std::string rename(const std::string& name) {
    if (name.empty()) return name;
    const auto [entry, is_new] = actual_.try_emplace(name);
    if (is_new) entry->second = tensor_names_.claim(prefix_ + name);
    return entry->second;
  }

  std::string prefix_;
  UniqueNames& tensor_names_;
  std::unordered_map<std::string_view, std::string> actual_;
  std::unordered_map<std::string_view, AttributeProto> given_;
};

}  // namespace

std::vector<NodeProto> inline_functions(std::vector<NodeProto> nodes,
                                        const std::vector<FunctionProto>& functions) {
  if (functions.empty()) return nodes;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*>
      by_name;
  for (const FunctionProto& f : functions) by_name[{f.domain, f.name, f.overload}] = &f;

  UniqueNames tensor_names;
  // A stack of the nodes still to visit, each with its depth of calls.
  std::vector<std::pair<NodeProto, int>> pending;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    for (const std::string& name : node->inputs) tensor_names.claim(name);
    for (const std::string& name : node->outputs) tensor_names.claim(name);
    pending.emplace_back(std::move(*node), 0);
  }
  nodes.clear();
  int64_t inlined_bytes = 0;
  while (!pending.empty()) {
    NodeProto node = std::move(pending.back().first);
    const int depth = pending.back().second;
    pending.pop_back();
    const auto found = by_name.find({node.domain, node.type, node.overload});
    if (found == by_name.end()) {
      nodes.push_back(std::move(node));
      continue;
    }
    if (depth == deepest_call) {
      throw Malformed(
          fmt::format("has a function {} that calls itself, or calls nested deeper than {}",
                      in_quotes(node.type), deepest_call));
    }
    const FunctionProto& function = *found->second;
    Expansion expansion(node, function, tensor_names);
    for (NodeProto& copy : expansion.copies) pending.emplace_back(std::move(copy), depth + 1);
    inlined_bytes += 64 * std::ssize(function.inputs) + 64 * std::ssize(function.defaults);
    for (auto inner = function.nodes.rbegin(); inner != function.nodes.rend(); ++inner) {
      pending.emplace_back(expansion.instantiate(*inner), depth + 1);
      inlined_bytes += bytes_of(pending.back().first);
      if (inlined_bytes > most_inlined_bytes) break;
    }
    if (inlined_bytes > most_inlined_bytes) {
      throw Malformed(
          fmt::format("grows past the limit of {} of nodes when its function {} is written out",
                      byte_size(most_inlined_bytes), in_quotes(node.type)));
    }
  }
  return nodes;
}

}  // namespace lamina::core::onnx
