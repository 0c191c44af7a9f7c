// Writes the subgraphs of If, Loop and Scan into the graph around them.
#include <algorithm>
#include <iterator>
#include <unordered_set>

#include "core/importer/builder.hpp"
#include "core/importer/import.hpp"
#include "core/importer/onnx/model_proto.hpp"
#include "core/io/onnx_schema.hpp"
#include "core/io/wire.hpp"

namespace lamina::core::onnx {
namespace {

constexpr int deepest_subgraph = 16;
// This is limited because every name in a subgraph repeats the stem.
constexpr size_t longest_stem = 100;

struct Subgraph {
  std::vector<NodeProto> nodes;
  std::vector<std::string> results, inputs;
};

// The names that the subgraph defines get `prefix`, since another may use the same names.
Subgraph read_subgraph(const NodeProto& owner, std::string_view attribute,
                       const std::string& prefix, int depth) {
  ModelProto graph;
  for (const AttributeProto& each : owner.attributes) {
    if (each.name == attribute)
      parse_graph(bytes_of_field(each.bytes, attribute_field::g), graph, depth + 1);
  }
  Subgraph inner{std::move(graph.nodes), {graph.outputs.begin(), graph.outputs.end()}};
  for (const std::string_view tensor : graph.initializers) {
    inner.nodes.push_back({.type = "Constant",
                           .outputs = {std::string(bytes_of_field(tensor, tensor_field::name))},
                           .attributes = {{"value", "", tensor, true}}});
  }
  for (const ValueInfoProto& input : graph.inputs) inner.inputs.emplace_back(input.name);
  std::unordered_set<std::string> own(inner.inputs.begin(), inner.inputs.end());
  for (const NodeProto& node : inner.nodes) own.insert(node.outputs.begin(), node.outputs.end());
  const auto rename = [&](std::vector<std::string>& names) {
    for (std::string& name : names) {
      if (!name.empty() && own.contains(name)) name.insert(0, prefix);
    }
  };
  for (NodeProto& node : inner.nodes) {
    rename(node.inputs);
    rename(node.outputs);
  }
  rename(inner.results);
  rename(inner.inputs);
  return inner;
}

bool is_named(const std::string& name) { return !name.empty(); }

bool are_named(const std::vector<std::string>& names, size_t count) {
  return names.size() == count && std::find(names.begin(), names.end(), "") == names.end();
}

// In opset 8, Scan had a batch axis, and its first input was a list of lengths that its body did
// not get. Such a node stays as it is, and is refused.
bool is_without_batch(const NodeProto& scan) {
  size_t body_inputs = 0;
  for (const AttributeProto& attribute : scan.attributes) {
    if (attribute.name != "body") continue;
    for (Fields field(bytes_of_field(attribute.bytes, attribute_field::g)); field.next();) {
      body_inputs += field.number() == graph_field::input ? 1 : 0;
    }
  }
  return body_inputs + 1 != scan.inputs.size();
}

std::string stem_of(const NodeProto& node) {
  const std::string& name = *std::find_if(node.outputs.begin(), node.outputs.end(), is_named);
  return name.size() > longest_stem ? std::to_string(std::hash<std::string>{}(name)) : name;
}

void append_choice(NodeProto node, std::vector<NodeProto>& nodes, int depth) {
  const size_t count = node.outputs.size();
  const std::string stem = stem_of(node);
  Subgraph branches[] = {read_subgraph(node, "then_branch", stem + "/then/", depth),
                         read_subgraph(node, "else_branch", stem + "/else/", depth)};
  for (Subgraph& branch : branches) {
    if (!are_named(branch.results, count)) {
      throw Malformed(
          fmt::format("has an If for {} whose branches do not both give its {} output(s)",
                      in_quotes(node.outputs[0]), count));
    }
    std::move(branch.nodes.begin(), branch.nodes.end(), std::back_inserter(nodes));
    node.inputs.insert(node.inputs.end(), branch.results.begin(), branch.results.end());
  }
  // The If is removed once its condition is known, so an Identity must carry the name and the scale
  // of each output.
  for (std::string& output : node.outputs) {
    nodes.push_back({.type = "Identity", .inputs = {output + "/chosen"}, .outputs = {output}});
    output += "/chosen";
  }
  node.attributes.clear();
  node.chooses = true;
  nodes.push_back(std::move(node));
}

// Writes a Loop or a Scan as import.hpp describes. A Scan is a loop whose count is the length of
// its scanned inputs, and whose body begins by taking a slice of each.
class LoopWriter {
 public:
  LoopWriter(NodeProto node, std::vector<NodeProto>& nodes, int depth)
      : node_(std::move(node)),
        nodes_(nodes),
        stem_(stem_of(node_)),
        body_(read_subgraph(node_, "body", stem_ + "/body/", depth)) {}

  void write_loop() {
    node_.inputs.resize(std::max<size_t>(node_.inputs.size(), 2));
    const size_t carried = node_.inputs.size() - 2;
    expect(body_.inputs.size() == 2 + carried && body_.results.size() > carried);
    write_head(node_.inputs, body_.inputs);
    write_tail(carried, body_.results);
  }

  void write_scan() {
    const int64_t scanned = listed("num_scan_inputs", 0);
    expect(scanned >= 1 && scanned <= std::ssize(node_.inputs) &&
           body_.inputs.size() == node_.inputs.size());
    const size_t carried = node_.inputs.size() - scanned;
    expect(body_.results.size() >= carried);
    const std::string step = stem_ + "/step", going = stem_ + "/going";
    const std::string length = emit(
        "Gather", {emit("Shape", {node_.inputs[carried]}), number(listed("scan_input_axes", 0))});
    std::vector<std::string> initial{length, ""}, values{step, going};
    initial.insert(initial.end(), node_.inputs.begin(), node_.inputs.begin() + carried);
    values.insert(values.end(), body_.inputs.begin(), body_.inputs.begin() + carried);
    write_head(initial, values);
    for (int64_t i = 0; i < scanned; ++i) {
      const bool is_reversed = listed("scan_input_directions", i) != 0;
      emit("Gather",
           {node_.inputs[carried + i], is_reversed ? emit("Sub", {number(-1), step}) : step},
           {int_attribute("axis", listed("scan_input_axes", i))}, body_.inputs[carried + i]);
    }
    body_.results.insert(body_.results.begin(), going);
    write_tail(carried, body_.results);
  }

 private:
  void expect(bool holds) const {
    if (holds) return;
    throw Malformed(fmt::format("has a {} for {} whose body does not fit its inputs and outputs",
                                node_.type, in_quotes(stem_)));
  }

  // Returns a value of an attribute of integers, which is 0 if it is absent.
  int64_t listed(std::string_view name, int64_t index) const {
    for (const AttributeProto& attribute : node_.attributes) {
      if (attribute.name != name) continue;
      const AttributeValue value = attribute_value(attribute);
      const auto* ints = std::get_if<Attribute::Ints>(&value.plain);
      expect(ints != nullptr && index < std::ssize(*ints));
      return (*ints)[index];
    }
    return 0;
  }

  std::string emit(std::string_view type, std::vector<std::string> inputs,
                   std::vector<Attribute> attributes = {}, std::string output = "") {
    if (output.empty()) output = fmt::format("{}/{}_{}", stem_, type, ++made_count_);
    nodes_.push_back({.type = type,
                      .opset = Builder::opset,
                      .inputs = std::move(inputs),
                      .outputs = {output},
                      .made = std::move(attributes)});
    return output;
  }
  std::string number(int64_t value) {
    return emit("Constant", {}, {int_attribute("value_int", value)});
  }

  // The head and the tail are removed, so an Identity must carry the name and the scale of each of
  // their outputs.
  void write_head(const std::vector<std::string>& initial, const std::vector<std::string>& values) {
    expect(are_named(values, values.size()));
    NodeProto head{.name = node_.name.empty() ? stem_ + "/head" : node_.name,
                   .type = node_.type,
                   .opset = node_.opset,
                   .inputs = initial,
                   .made = {int_attribute(std::string(loop_head_attribute), 1)}};
    for (const std::string& value : values) head.outputs.push_back(value + "/given");
    iteration_ = head.outputs[0];
    nodes_.push_back(std::move(head));
    for (const std::string& value : values) emit("Identity", {value + "/given"}, {}, value);
  }

  void write_tail(size_t carried, const std::vector<std::string>& results) {
    expect(are_named(results, results.size()) && node_.outputs.size() < results.size());
    std::move(body_.nodes.begin(), body_.nodes.end(), std::back_inserter(nodes_));
    NodeProto tail{.name = stem_ + "/tail",
                   .type = node_.type,
                   .opset = node_.opset,
                   .inputs = {iteration_},
                   .made = {int_attribute(std::string(loop_tail_attribute), 1)}};
    tail.inputs.insert(tail.inputs.end(), results.begin(), results.end());
    const auto result = [&](size_t index) { return fmt::format("{}/result_{}", stem_, index); };
    for (size_t i = 0; i + 1 < results.size(); ++i) tail.outputs.push_back(result(i));
    nodes_.push_back(std::move(tail));
    for (size_t i = 0; i < node_.outputs.size(); ++i) {
      if (node_.outputs[i].empty()) continue;
      if (i < carried) {
        emit("Identity", {result(i)}, {}, node_.outputs[i]);
        continue;
      }
      const auto scan_output = static_cast<int64_t>(i - carried);
      emit("ConcatFromSequence", {result(i)},
           {int_attribute("new_axis", 1),
            int_attribute("axis", listed("scan_output_axes", scan_output)),
            int_attribute("lamina.reverse", listed("scan_output_directions", scan_output))},
           node_.outputs[i]);
    }
  }

  NodeProto node_;
  std::vector<NodeProto>& nodes_;
  std::string stem_, iteration_;
  Subgraph body_;
  int made_count_ = 0;
};

}  // namespace

void append_with_subgraphs(NodeProto node, std::vector<NodeProto>& nodes, int depth) {
  const bool may_expand = node.domain.empty() && depth < deepest_subgraph &&
                          std::any_of(node.outputs.begin(), node.outputs.end(), is_named);
  if (may_expand && node.type == "If" && are_named(node.inputs, 1) &&
      are_named(node.outputs, node.outputs.size())) {
    append_choice(std::move(node), nodes, depth);
  } else if (may_expand && node.type == "Loop") {
    LoopWriter(std::move(node), nodes, depth).write_loop();
  } else if (may_expand && node.type == "Scan" && is_without_batch(node)) {
    LoopWriter(std::move(node), nodes, depth).write_scan();
  } else {
    nodes.push_back(std::move(node));
  }
}

}  // namespace lamina::core::onnx
