#include "core/tools/scaffold/skeleton.hpp"

#include <algorithm>
#include <set>

#include "core/base/words.hpp"
#include "core/tools/scaffold/example_line.hpp"
#include "core/tools/scaffold/output_shape.hpp"
#include "core/tools/scaffold/spelling.hpp"

namespace lamina::core::scaffold {
namespace {

constexpr size_t most_examples = 3;

struct Member {
  std::string type, name, value, remark;
};

std::string element_type(DType dtype) {
  if (dtype == DType::f32 || dtype == DType::f64) return dtype == DType::f32 ? "float" : "double";
  return fmt::format("{}{}", dtype, dtype == DType::boolean ? "" : "_t");
}

// A member variable for each attribute that any of the nodes has, of a type that holds all of its
// values.
std::vector<Member> attribute_members(const Usage& usage) {
  std::map<std::string, std::vector<const Attribute*>> uses;
  for (const Node& node : usage.nodes) {
    for (const Attribute& attribute : node.attributes) uses[attribute.name].push_back(&attribute);
  }
  std::vector<Member> members;
  std::set<std::string> taken{"node_"};
  for (const auto& [name, found] : uses) {
    std::string type = "int64_t";
    bool is_list = false;
    for (const Attribute* attribute : found) {
      const auto note = [&]<class Value>(const Value& value) {
        if constexpr (std::is_same_v<Value, Array>) {
          type = "lamina::Tensor";
        } else {
          is_list = is_list || value.size() != 1;
          if (std::is_same_v<Value, Attribute::Floats>) type = "float";
          if (std::is_same_v<Value, Attribute::Strings>) type = "std::string";
        }
      };
      std::visit(note, attribute->value);
    }
    if (is_list) type = "std::vector<" + type + ">";
    std::string member = snake_case(name, "attribute") + "_";
    for (int copy = 2; !taken.insert(member).second; ++copy) {
      member = fmt::format("{}_{}_", snake_case(name, "attribute"), copy);
    }
    const bool is_optional = found.size() < usage.nodes.size();
    members.push_back(
        {type, member,
         fmt::format("node.attribute<{}>({}{}", type, string_literal(name),
                     is_optional ? ", {})" : ")"),
         is_optional ? "  // Decide: its default. Some of the model's nodes lack it." : ""});
  }
  return members;
}

std::string identity_and_examples(const Usage& usage) {
  std::vector<std::string> lines;
  for (size_t i = 0; i < usage.sure_count && lines.size() < most_examples; ++i) {
    const std::string line = string_literal(example_line(usage.graph, usage.nodes[i]));
    if (std::find(lines.begin(), lines.end(), line) == lines.end()) lines.push_back(line);
  }
  return fmt::format(
      " public:\n  static constexpr lamina::Id id{{{}, {}}};\n"
      "  // `lamina plugin check` runs these nodes of the model. Smaller ones are quicker.\n"
      "{}  static constexpr const char* examples[] = {{\n      {},\n  }};\n\n",
      string_literal(usage.op.domain), string_literal(usage.op.type),
      usage.has_guessed_shapes ? "  // Decide: their shapes, which are guessed.\n" : "",
      joined(lines, ",\n      "));
}

std::string constructor_head(const Usage& usage, const std::vector<Member>& members) {
  std::vector<std::string> initialisers;
  for (const Member& member : members)
    initialisers.push_back(fmt::format("{}({})", member.name, member.value));
  if (members.empty()) return "";
  return fmt::format("  explicit {}(const lamina::Node& node)\n      : {} {{", class_name(usage.op),
                     joined(initialisers, ",\n        "));
}

std::string private_members(const std::vector<Member>& members) {
  std::string out = members.empty() ? "" : "\n private:\n";
  for (const Member& m : members) out += fmt::format("  {} {};{}\n", m.type, m.name, m.remark);
  return out;
}

std::string pointwise_class(const Usage& usage) {
  const Node& node = usage.nodes[0];
  check(node.reads().size() == 1 && node.outputs.size() == 1,
        "{} has {} and {}, but a pointwise layer has one of each: leave --template out",
        node.describe(), counted(std::ssize(node.reads()), "input"),
        counted(std::ssize(node.outputs), "output"));
  if (const std::optional<OutputShape> declared = declared_output(usage, 0)) {
    fail(
        "the model declares {} {} for the output of {}, but a pointwise layer's is like its "
        "input: leave --template out",
        declared->dtype, declared->example, node.describe());
  }
  const std::vector<Member> members = attribute_members(usage);
  return fmt::format(
      "class {} : public lamina::Pointwise {{\n"
      "{}{}{}  // Decide: the function. Until you do, it copies its input.\n"
      "  float operator()(float x) const {{ return x; }}\n"
      "{}",
      class_name(usage.op), identity_and_examples(usage), constructor_head(usage, members),
      members.empty() ? "" : "}\n\n", private_members(members));
}

// The parts of the class that have a line for each input.
struct OperandLines {
  std::string requirements, views, roles;
};

OperandLines operand_lines(const Usage& usage) {
  const Node& node = usage.nodes[0];
  OperandLines lines;
  bool has_weight = false, has_bias = false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == no_tensor) continue;
    const Tensor& tensor = usage.graph[node.inputs[i]];
    const auto has_it = [&](const Node& other) {
      return i < other.inputs.size() && other.inputs[i] != no_tensor;
    };
    const auto has_its_rank = [&](const Node& other) {
      return has_it(other) && usage.graph[other.inputs[i]].shape.size() == tensor.shape.size();
    };
    if (std::all_of(usage.nodes.begin(), usage.nodes.end(), has_its_rank)) {
      lines.requirements += fmt::format(
          "    lamina::require(node.input({}).rank() == {}, \"input {} must have rank {}\");\n", i,
          tensor.shape.size(), i, tensor.shape.size());
    }
    const bool is_weight = tensor.is_constant() && tensor.dtype == DType::f32 && !has_weight;
    const bool is_bias = tensor.is_constant() && tensor.dtype == DType::f32 && has_weight &&
                         !has_bias && tensor.shape.size() == 1;
    has_weight = has_weight || is_weight;
    has_bias = has_bias || is_bias;
    const std::string name = i == 0      ? "x"
                             : is_weight ? "weight"
                             : is_bias   ? "bias"
                                         : fmt::format("input{}", i);
    const bool is_optional = !std::all_of(usage.nodes.begin(), usage.nodes.end(), has_it);
    lines.views += fmt::format(
        "    // {}{}, {}\n    [[maybe_unused]] const auto {}{}{}>({});\n",
        string_literal(tensor.name), tensor.is_constant() ? ", a constant" : "", tensor.shape, name,
        is_optional ? " = tile.optional_input<" : " = tile.input<", element_type(tensor.dtype), i);
    if (is_weight || is_bias || (tensor.dtype == DType::f32 && !tensor.is_constant())) {
      lines.roles += fmt::format("{}{})",
                                 is_weight ? ".weight("
                                 : is_bias ? ".bias("
                                           : ".activation(",
                                 i);
    }
  }
  return lines;
}

std::string general_class(const Usage& usage) {
  const Node& node = usage.nodes[0];
  std::vector<Member> members = attribute_members(usage);
  members.insert(members.begin(), {"lamina::Node", "node_", "node"});
  const OperandLines lines = operand_lines(usage);
  const bool has_input = !node.inputs.empty() && node.inputs[0] != no_tensor;
  const std::string type = has_input ? element_type(usage.graph[node.inputs[0]].dtype) : "float";
  size_t output_count = 0;
  for (const Node& each : usage.nodes) output_count = std::max(output_count, each.outputs.size());

  std::string shapes, kernel;
  bool copies_any = false;
  for (size_t i = 0; i < output_count; ++i) {
    const std::optional<OutputShape> declared = declared_output(usage, i);
    const bool copies = has_input && !declared;
    copies_any = copies_any || copies;
    shapes += declared
                  ? fmt::format(
                        "    // The model declares {}.\n"
                        "    outputs.set({}, lamina::DType::{},\n                {});\n",
                        declared->example, i,
                        declared->dtype == DType::boolean ? "boolean" : short_name(declared->dtype),
                        declared->extents)
                  : fmt::format("    outputs.set({}, {});\n", i,
                                copies ? "node_.input(0)" : "lamina::DType::f32, {1}");
    const std::string y = output_count == 1 ? "y" : fmt::format("y{}", i);
    if (output_count > 1) kernel += fmt::format("    if (!tile.has_output({})) return;\n", i);
    kernel += fmt::format(
        "    const auto {} = tile.output<{}>({});\n"
        "    lamina::for_each_index({}.extents(), [&](const lamina::Dims& at) {{ {}(at) = {}; "
        "}});\n",
        y, declared ? element_type(declared->dtype) : type, i, y, y, copies ? "x(at)" : "0");
  }
  return fmt::format(
      "class {} {{\n{}  // Decide: what to accept. Models are not trusted, so check all that the "
      "kernel relies on.\n"
      "{}\n"
      "{}  }}\n\n"
      "  // Decide: the type and shape of each output, as in outputs.set(0, DType::f32, {{n, "
      "4}}).\n"
      "  void shape(lamina::Shapes& outputs) const {{\n"
      "{}  }}\n\n"
      "  // Decide: what it computes. Until you do, it {}.\n  void run(const lamina::Tile& tile) "
      "const {{\n"
      "{}{}  }}\n\n"
      "  // That much runs whole, in f32. Go on with these, as the tutorial shows:\n"
      "  //   void quantization(lamina::Roles& roles) const {{ roles{}; }}\n"
      "  //   void run_int8(const lamina::Tile& tile) const\n"
      "  //   void dataflow(lamina::Dataflow& flow) const\n"
      "{}{}",
      class_name(usage.op), identity_and_examples(usage), constructor_head(usage, members),
      lines.requirements, shapes, copies_any ? "copies its input" : "gives zeros", lines.views,
      kernel, lines.roles,
      node.inputs.size() == 1 && output_count == 1 && copies_any
          ? "  // A function of each element alone needs none of them: add --template pointwise.\n"
          : "",
      private_members(members));
}

}  // namespace

std::string skeleton_source(const Usage& usage, Skeleton kind) {
  return fmt::format(
      "#include \"lamina/plugin.hpp\"\n\n"
      "{}}};\n\nLAMINA_PLUGIN(\"{}\", \"1.0\", {})\n",
      kind == Skeleton::pointwise ? pointwise_class(usage) : general_class(usage),
      project_name(usage.op), class_name(usage.op));
}

std::string skeleton_test(const Usage& usage) {
  const std::string type = string_literal(usage.op.type);
  return fmt::format(
      "#include \"lamina/testing.hpp\"\n\n"
      "// Decide: add nodes whose output you know, as in\n//   lamina::testing::passes_check({}, "
      "\"input f32[2] = {{1,2}}; alpha=3 -> f32[2] = {{3,6}}\")\n"
      "TEST({}, KeepsItsPromisesWithOtherValues) {{\n"
      "  EXPECT_TRUE(lamina::testing::passes_check_with({{\"--seed\", \"2\"}}));\n}}\n",
      type, class_name(usage.op));
}

}  // namespace lamina::core::scaffold
