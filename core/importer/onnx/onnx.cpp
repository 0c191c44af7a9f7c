#include "core/importer/onnx/onnx.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/importer/builder.hpp"
#include "core/importer/import.hpp"
#include "core/importer/onnx/four_bits.hpp"
#include "core/importer/onnx/model_proto.hpp"
#include "core/importer/onnx/tensor_reader.hpp"
#include "core/importer/order.hpp"

namespace lamina::core::onnx {
namespace {

// This is limited because attributes are found by linear search.
constexpr size_t most_attributes = 1024;

// Operators have changed their meaning from one opset to the next, so a later one cannot be read.
constexpr int newest_opset = 29;

constexpr const char* control_flow =
    "this control flow is not supported, since every tile and buffer is planned before the run\n"
    "export one branch, or a loop of a fixed count at opset 9 or later";

// Attributes of ONNX's operators that name an element type.
bool names_a_type(std::string_view attribute) {
  return attribute == "to" || attribute == "dtype" || attribute == "output_dtype" ||
         attribute == "precision" || attribute == "stash_type";
}

// Gives every node a unique name. The names in the file are claimed first, so that a made-up name
// never displaces one.
void name_nodes(std::vector<NodeProto>& nodes) {
  UniqueNames names;
  std::unordered_set<std::string_view> seen;
  std::vector<NodeProto*> unnamed;
  for (NodeProto& node : nodes) {
    if (!node.name.empty() && seen.insert(node.name).second) {
      names.claim(node.name);
    } else {
      unnamed.push_back(&node);
    }
  }
  for (NodeProto* node : unnamed) {
    if (node->name.empty() && !node->outputs.empty()) node->name = node->outputs[0];
    node->name = names.claim(node->name.empty() ? std::string(node->type) : node->name);
  }
}

Array constant_value(const Node& node) {
  check(node.attributes.size() == 1 && node.outputs.size() == 1 && node.outputs[0] != no_tensor,
        "it must have one value and one output");
  const Attribute& attribute = node.attributes[0];
  if (const auto* array = std::get_if<Array>(&attribute.value)) return *array;
  const auto shape = [&](int64_t count) {
    return attribute.name.ends_with('s') ? Dims{count} : Dims{};
  };
  if (const auto* ints = std::get_if<Attribute::Ints>(&attribute.value)) {
    return Array::of(shape(std::ssize(*ints)), *ints);
  }
  const auto* floats = std::get_if<Attribute::Floats>(&attribute.value);
  check(floats != nullptr, "its value {}", unsupported_type(string_code));
  return Array::of(shape(std::ssize(*floats)), *floats);
}

// ONNX's specification ignores ceil_mode for a pool with VALID padding, but its shape inference and
// ONNX Runtime honour it. They all agree on a pool with no padding attribute, so that form is used.
void spell_out_valid_padding(Node& node) {
  const auto is_padding = [](const Attribute& attribute) {
    return attribute.name == "auto_pad" || attribute.name == "pads";
  };
  const Attribute* padding = node.find_attribute("auto_pad");
  const auto* names = padding ? std::get_if<Attribute::Strings>(&padding->value) : nullptr;
  if (names != nullptr && *names == Attribute::Strings{"VALID"} &&
      node.find_attribute("ceil_mode") &&
      (node.domain.empty() || node.op() == "com.microsoft::QLinearAveragePool")) {
    std::erase_if(node.attributes, is_padding);
  }
}

// Returns why a node that another toolchain wrote for its own hardware cannot run, or null.
const char* foreign_build_problem(const Node& node) {
  if (node.domain == "com.microsoft.nchwc") {
    return "ONNX Runtime saved this model with its weights reordered for one CPU\n"
           "give the original model, or save it at the level ORT_ENABLE_EXTENDED";
  }
  if (node.op() == "com.microsoft::EPContext") {
    return "the model was compiled for another accelerator, and holds that one's code in place of "
           "its layers\ngive the model that it was compiled from";
  }
  return nullptr;
}

class Importer {
 public:
  explicit Importer(const std::string& path) : path_(path), tensors_(path) {}

  Graph translate(ModelProto model) {
    for (const std::string_view bytes : model.initializers) add_initializer(parse_tensor(bytes));
    for (const std::string_view bytes : model.sparse_initializers) {
      const TensorId id =
          define(parse_tensor(bytes_of_field(bytes, sparse_tensor_field::values)).name);
      unusable_[id] = "is stored sparse, which is not supported: store it dense";
    }
    const auto constant_count = static_cast<TensorId>(graph_.tensors.size());
    for (const ValueInfoProto& input : model.inputs) {
      // Old exporters list the weights among the inputs too.
      const auto known = ids_.find(std::string(input.name));
      if (known == ids_.end() || known->second >= constant_count) add_input(input);
    }

    std::vector<NodeProto> nodes = inline_functions(std::move(model.nodes), model.functions);
    for (const NodeProto& node : nodes) {
      check(!node.domain.empty() || node.opset <= newest_opset,
            "{} has opset {}, and the newest that this Lamina knows is {}: export the model with "
            "an older one",
            path_, node.opset, newest_opset);
    }
    name_nodes(nodes);
    for (const NodeProto& node : nodes) {
      for (const std::string& name : node.outputs) {
        if (!name.empty()) define(name);
      }
    }
    for (const NodeProto& node : nodes) add_node(node);
    for (const std::string_view name : model.outputs) add_output(std::string(name));
    if (model.outputs.empty()) problems_.emplace_back("the graph has no outputs");

    if (problems_.empty()) {
      if (auto cycle = sort_nodes(graph_)) problems_.push_back(std::move(*cycle));
    }
    if (!problems_.empty()) throw Problems(path_ + " cannot be read", std::move(problems_));
    return keep_to_four_bits(std::move(graph_), four_bit_constants_);
  }

 private:
  TensorId define(std::string_view name) {
    const auto [entry, is_new] = ids_.try_emplace(std::string(name));
    if (is_new) {
      entry->second = graph_.add({std::string(name)});
    } else {
      problems_.push_back(fmt::format("tensor {} is defined more than once", in_quotes(name)));
    }
    return entry->second;
  }

  void set_values(TensorId id, const Array& values) {
    graph_[id].dtype = values.dtype;
    graph_[id].shape = values.shape;
    graph_[id].data = values.data;
  }

  Array read_values(TensorProto proto, TensorId constant) {
    if (!is_four_bit(proto.type_code)) return tensors_.read(std::move(proto));
    four_bit_constants_.insert(constant);
    return read_four_bits(std::move(proto), tensors_);
  }

  void add_initializer(TensorProto proto) {
    const TensorId id = define(proto.name);
    if (dtype_from_code(proto.type_code) == DType::unknown && !is_four_bit(proto.type_code)) {
      unusable_[id] = unsupported_type(proto.type_code);
      return;
    }
    try {
      set_values(id, read_values(std::move(proto), id));
    } catch (const Error& error) {
      problems_.push_back(fmt::format("tensor {} {}", in_quotes(graph_[id].name), error.what()));
    }
  }

  void add_input(const ValueInfoProto& proto) {
    const TensorId id = define(proto.name);
    try {
      check(proto.is_tensor, "it is a sequence, a map or untyped: only tensors are supported");
      const DType dtype = dtype_from_code(proto.type_code);
      if (dtype == DType::unknown) fail("it {}", unsupported_type(proto.type_code));
      // If the file gives no shape, --shape has to give one. Four open axes are assumed, since an
      // image is likeliest.
      set_input_type(graph_[id], dtype, proto.dims.value_or(std::vector<int64_t>(4, -1)));
      graph_.inputs.push_back({std::string(proto.name), id, proto.dim_names});
    } catch (const Error& error) {
      problems_.push_back(fmt::format("input {}: {}", in_quotes(proto.name), error.what()));
    }
  }

  void add_output(const std::string& name) {
    const auto found = ids_.find(name);
    if (found == ids_.end()) {
      problems_.push_back(
          fmt::format("output {} is dangling: nothing produces it", in_quotes(name)));
    } else if (unusable_.contains(found->second)) {
      problems_.push_back(fmt::format("output {} {}", in_quotes(name), unusable_[found->second]));
    } else {
      graph_.outputs.push_back({name, found->second});
    }
  }

  void add_attribute(Node& node, const AttributeProto& proto) {
    using Kind = AttributeValue::Kind;
    AttributeValue value = attribute_value(proto);
    const auto about = [&](const std::string& cause) {
      return fmt::format("attribute {} {}", in_quotes(proto.name), cause);
    };
    if (proto.name.starts_with("lamina.")) {
      return refuse_node(node, about("has a reserved name"));
    }
    if (value.kind == Kind::graph) return refuse_node(node, control_flow);
    if (value.kind == Kind::other) {
      return refuse_node(node, about("is a type, a sparse tensor or a list of tensors, "
                                     "none of which is supported"));
    }
    if (value.kind == Kind::tensor) {
      TensorProto tensor = parse_tensor(value.tensor);
      const bool is_constant = node.op() == "Constant" && node.outputs.size() == 1;
      const TensorId constant = is_constant ? node.outputs[0] : no_tensor;
      if (dtype_from_code(tensor.type_code) == DType::unknown &&
          !(is_four_bit(tensor.type_code) && constant != no_tensor)) {
        return refuse_node(node, about(unsupported_type(tensor.type_code)));
      }
      try {
        value.plain = read_values(std::move(tensor), constant);
      } catch (const Error& error) {
        problems_.push_back(node.describe() + ": " + about(error.what()));
      }
    }
    auto* ints = std::get_if<Attribute::Ints>(&value.plain);
    if (ints != nullptr && node.domain.empty() && names_a_type(proto.name)) {
      std::replace_if(ints->begin(), ints->end(), is_half, float32_code);
    }
    node.attributes.push_back({std::string(proto.name), std::move(value.plain)});
  }

  TensorId find_input(Node& node, const std::string& name) {
    if (name.empty()) return no_tensor;
    const auto found = ids_.find(name);
    if (found == ids_.end()) {
      problems_.push_back(
          fmt::format("{}: its input {} is dangling: no node, input or initializer has that name",
                      node.describe(), in_quotes(name)));
      return no_tensor;
    }
    const auto reason = unusable_.find(found->second);
    if (reason == unusable_.end()) return found->second;
    refuse_node(node, fmt::format("its input {} {}", in_quotes(name), reason->second));
    return no_tensor;
  }

  void add_node(const NodeProto& proto) {
    Node node{proto.name, std::string(proto.domain), std::string(proto.type),
              std::max(proto.opset, 1)};
    for (const std::string& name : proto.inputs) node.inputs.push_back(find_input(node, name));
    for (const std::string& name : proto.outputs) {
      node.outputs.push_back(name.empty() ? no_tensor : ids_.at(name));
    }
    if (proto.attributes.size() > most_attributes) {
      refuse_node(node,
                  fmt::format("it has more than the limit of {} attributes", most_attributes));
    } else {
      for (const AttributeProto& attribute : proto.attributes) add_attribute(node, attribute);
    }
    node.attributes.insert(node.attributes.end(), proto.made.begin(), proto.made.end());
    spell_out_valid_padding(node);
    if (const char* problem = foreign_build_problem(node)) refuse_node(node, problem);
    if (proto.chooses && node.find_attribute(refusal_attribute) == nullptr) {
      refuse_node(node, control_flow);
      node.attributes.push_back(int_attribute(std::string(choice_attribute), 1));
    }
    if (node.op() == "Constant" && node.find_attribute(refusal_attribute) == nullptr) {
      try {
        const Array values = constant_value(node);
        return set_values(node.outputs[0], values);
      } catch (const Error& error) {
        refuse_node(node, error.what());
      }
    }
    graph_.nodes.push_back(std::move(node));
  }

  const std::string& path_;
  TensorReader tensors_;
  Graph graph_;
  std::unordered_map<std::string, TensorId> ids_;
  // Tensors that cannot be used, each with the reason for refusing its readers.
  std::unordered_map<TensorId, std::string> unusable_;
  std::unordered_set<TensorId> four_bit_constants_;
  std::vector<std::string> problems_;
};

}  // namespace

Graph import(std::string_view bytes, const std::string& path) {
  Graph graph = Importer(path).translate(parse_model(bytes));
  return restore_dynamically_quantized(translate_sequences(replace_withdrawn(std::move(graph))));
}

std::vector<Tensor> declared_tensors(std::string_view bytes) {
  std::vector<Tensor> tensors;
  for (const std::string_view info : parse_model(bytes).value_infos) {
    const ValueInfoProto value = parse_value_info(info);
    const DType dtype = dtype_from_code(value.type_code);
    if (dtype == DType::unknown || !value.dims || value.dims->size() > max_rank) continue;
    tensors.push_back({std::string(value.name), dtype, Dims::of(*value.dims)});
  }
  return tensors;
}

}  // namespace lamina::core::onnx
