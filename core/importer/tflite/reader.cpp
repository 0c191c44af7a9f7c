#include <algorithm>
#include <map>
#include <set>

#include "core/importer/builder.hpp"
#include "core/importer/tflite/file.hpp"
#include "core/importer/tflite/tflite.hpp"
#include "core/importer/tflite/variables.hpp"

namespace lamina::core::tflite {
namespace {

const file::Model& verified(std::string_view bytes, const std::string& path) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  flatbuffers::Verifier verifier(data, std::min<size_t>(bytes.size(), INT32_MAX - 1));
  check(file::VerifyModelBuffer(verifier),
        "{} is truncated or damaged: it is no whole TFLite model", path);
  const file::Model& model = *file::GetModel(data);
  check(model.version() == 3, "{} has version {} of TFLite's format, not 3", path, model.version());
  check(length(model.subgraphs()) > 0, "{} holds no graph", path);
  return model;
}

// The custom operators that vendors' compilers leave in place of a model's layers.
constexpr std::pair<std::string_view, std::string_view> accelerators[] = {
    {"ethos-u", "Arm's Ethos-U, by Vela"},
    {"edgetpu-custom-op", "Google's Edge TPU"},
    {"NeutronGraph", "NXP's Neutron NPU"},
    {"vsi-npu", "VeriSilicon's NPU"},
    {"DISPATCH_OP", "an NPU, by LiteRT's compiler"}};

void check_is_portable(const file::Model& model, const std::string& path) {
  for (uint32_t i = 0; i < length(model.operator_codes()); ++i) {
    const flatbuffers::String* code = model.operator_codes()->Get(i)->custom_code();
    for (const auto& [name, accelerator] : accelerators) {
      check(code == nullptr || code->string_view() != name,
            "{} was compiled for {}, and holds that one's code in place of its layers: give the "
            ".tflite file that it was compiled from",
            path, accelerator);
    }
  }
}

class Reader {
 public:
  Reader(std::string_view bytes, const file::Model& model)
      : bytes_(bytes), model_(model), stored_(*model.subgraphs()->Get(0)), budget_(bytes.size()) {}

  Graph read(const std::string& path) {
    check_is_portable(model_, path);
    for (uint32_t i = 0; i < length(stored_.tensors()); ++i) add_tensor(i);
    for (const int32_t id : list_of(stored_.outputs())) model_outputs_.insert(id);
    for (const int32_t id : list_of(stored_.inputs())) {
      const bool is_named = id >= 0 && id < std::ssize(graph_.tensors);
      noting("input " +
                 (is_named ? in_quotes(graph_[id].name) : fmt::format("{}", graph_.inputs.size())),
             [&] { add_input(id); });
    }
    for (uint32_t i = 0; i < length(stored_.operators()); ++i) {
      noting(fmt::format("operator {}", i), [&] {
        const file::Operator& stored = *stored_.operators()->Get(i);
        if (!add_variable_operation(stored)) add_node(stored);
      });
    }
    for (const int32_t id : list_of(stored_.outputs())) {
      noting(fmt::format("output {}", graph_.outputs.size()), [&] { add_output(id); });
    }
    variables_.finish(problems_);
    if (length(stored_.outputs()) == 0) problems_.emplace_back("it has no output");
    if (!problems_.empty()) throw Problems(path + " cannot be read", std::move(problems_));
    name_inputs_and_outputs();
    return std::move(graph_);
  }

 private:
  template <class Action>
  void noting(const std::string& place, Action action) {
    try {
      action();
    } catch (const Error& error) {
      problems_.push_back(fmt::format("{}: {}", place, error.what()));
      budget_.spend(std::ssize(problems_.back()));
    }
  }

  std::string string_of(const flatbuffers::String* stored) {
    budget_.spend(16 * int64_t{length(stored)});
    return stored == nullptr ? "" : stored->str();
  }

  std::string_view buffer(uint32_t index) const {
    if (index == 0) return {};  // By convention, buffer 0 is empty.
    check(index < length(model_.buffers()), "names buffer {}, which the file lacks", index);
    const file::Buffer& stored = *model_.buffers()->Get(index);
    return bytes_of(stored.data(), stored.offset(), stored.size());
  }

  std::string_view bytes_of(const flatbuffers::Vector<uint8_t>* inside, uint64_t offset,
                            uint64_t size) const {
    if (offset > 1) {
      check(offset <= bytes_.size() && size <= bytes_.size() - offset,
            "lies past the end of the file, which is truncated");
      return bytes_.substr(offset, size);
    }
    if (inside == nullptr) return {};
    return {reinterpret_cast<const char*>(inside->Data()), inside->size()};
  }

  // Converters name tensors after TensorFlow's calls. The names that the user gave to inputs and
  // outputs are in a signature.
  void name_inputs_and_outputs() {
    for (uint32_t i = 0; i < length(model_.signature_defs()); ++i) {
      const file::SignatureDef& signature = *model_.signature_defs()->Get(i);
      if (signature.subgraph_index() != 0) continue;
      rename(graph_.inputs, signature.inputs());
      rename(graph_.outputs, signature.outputs());
      return;
    }
  }

  template <class InputOrOutput>
  void rename(std::vector<InputOrOutput>& list,
              const flatbuffers::Vector<flatbuffers::Offset<file::TensorMap>>* entries) {
    std::multimap<int64_t, std::string> given;  // A tensor may be two outputs.
    for (uint32_t i = 0; i < length(entries); ++i) {
      std::string name = string_of(entries->Get(i)->name());
      if (!name.empty()) given.emplace(entries->Get(i)->tensor_index(), std::move(name));
    }
    if (given.empty()) return;
    UniqueNames names;
    for (InputOrOutput& each : list) {
      const auto [found, end] = given.equal_range(each.tensor);
      each.name = names.claim(found == end ? each.name : given.extract(found).mapped());
    }
  }

  // A fault of a tensor counts against the nodes that use it, which the user may still cut away.
  void add_tensor(uint32_t index) {
    const file::Tensor& stored = *stored_.tensors()->Get(index);
    const std::string name = string_of(stored.name());
    Tensor tensor{names_.claim(name.empty() ? fmt::format("tensor_{}", index) : name)};
    std::string& fault = faults_.emplace_back();
    try {
      read_tensor(stored, buffer(stored.buffer()), budget_, tensor);
    } catch (const Error& error) {
      fault = fmt::format("tensor {} {}", in_quotes(tensor.name), error.what());
    }
    is_defined_.push_back(tensor.is_constant());
    graph_.add(std::move(tensor));
  }

  TensorId existing(int32_t id) {
    check(id >= 0 && id < std::ssize(graph_.tensors), "it names tensor {} of {}", id,
          graph_.tensors.size());
    budget_.spend(16 + std::ssize(graph_[id].name));
    return id;
  }

  TensorId readable(int32_t id) {
    Tensor& tensor = graph_[existing(id)];
    if (is_defined_[id]) return id;
    // A constant of no elements has no buffer. A faulty tensor's readers are refused anyway.
    const bool is_empty = std::count(tensor.shape.begin(), tensor.shape.end(), 0) > 0;
    check(is_empty || !faults_[id].empty(),
          "it reads {}, which has no values and which no earlier operator writes",
          in_quotes(tensor.name));
    if (!faults_[id].empty()) tensor = {tensor.name, DType::f32, {0}};
    tensor.data = Blob::zeros(0);
    is_defined_[id] = true;
    return id;
  }

  void add_input(int32_t id) {
    Tensor& tensor = graph_[existing(id)];
    graph_.inputs.push_back({tensor.name, id});
    check(!is_defined_[id] || tensor.is_constant(), "{} is listed twice", in_quotes(tensor.name));
    is_defined_[id] = true;
    tensor.data = {};
    check(faults_[id].empty(), "{}", faults_[id]);
    const std::vector<int32_t> signature = list_of(stored_.tensors()->Get(id)->shape_signature());
    std::vector<int64_t> dims(tensor.shape.begin(), tensor.shape.end());
    if (signature.size() == dims.size()) dims.assign(signature.begin(), signature.end());
    set_input_type(tensor, tensor.dtype, dims);
  }

  void add_output(int32_t id) {
    graph_.outputs.push_back({graph_[existing(id)].name, id});
    check(faults_[id].empty() || (is_defined_[id] && !graph_[id].is_constant()), "{}", faults_[id]);
    readable(id);
  }

  std::string type_of(const file::Operator& stored) {
    check(stored.opcode_index() < length(model_.operator_codes()),
          "it has the operator code {}, which the file lacks", stored.opcode_index());
    const file::OperatorCode& code = *model_.operator_codes()->Get(stored.opcode_index());
    const int32_t number = std::max<int32_t>(code.builtin_code(), code.deprecated_builtin_code());
    const auto builtin = static_cast<file::BuiltinOperator>(number);
    if (builtin == file::BuiltinOperator::CUSTOM) return string_of(code.custom_code());
    const std::string name = file::EnumNameBuiltinOperator(builtin);
    return name.empty() ? fmt::format("BUILTIN_{}", number) : name;
  }

  // The names of variables, by the tensors that are their handles in one subgraph.
  using Handles = std::map<int32_t, std::string>;

  void add_handle(const file::Operator& stored, Handles& handles) {
    const file::VarHandleOptions* options = stored.builtin_options_as_VarHandleOptions();
    check(options != nullptr && length(stored.outputs()) == 1, "it names no variable");
    const std::string container = string_of(options->container());
    handles[stored.outputs()->Get(0)] =
        (container.empty() ? "" : container + ":") + string_of(options->shared_name());
  }

  const std::string& variable_of(const file::Operator& stored, uint32_t inputs,
                                 const Handles& handles) {
    check(length(stored.inputs()) == inputs && length(stored.outputs()) == 2 - inputs,
          "it has the wrong number of operands");
    const auto found = handles.find(stored.inputs()->Get(0));
    check(found != handles.end(), "its variable is not one that VAR_HANDLE named");
    budget_.spend(std::ssize(found->second));
    return found->second;
  }

  // Takes the variables' first values from the subgraph that CALL_ONCE runs.
  void read_initializer(const file::Operator& call) {
    const file::CallOnceOptions* options = call.builtin_options_as_CallOnceOptions();
    const auto index = static_cast<uint32_t>(options ? options->init_subgraph_index() : 0);
    check(index > 0 && index < length(model_.subgraphs()),
          "it calls a subgraph that the file lacks");
    const file::SubGraph& subgraph = *model_.subgraphs()->Get(index);
    budget_.spend(16 * int64_t{length(subgraph.operators())});
    Handles handles;
    for (uint32_t i = 0; i < length(subgraph.operators()); ++i) {
      const file::Operator& stored = *subgraph.operators()->Get(i);
      const std::string type = type_of(stored);
      if (type == "VAR_HANDLE") add_handle(stored, handles);
      if (type != "ASSIGN_VARIABLE") continue;
      const std::string& name = variable_of(stored, 2, handles);
      const auto id = static_cast<uint32_t>(stored.inputs()->Get(1));
      check(id < length(subgraph.tensors()), "its subgraph names a tensor that it lacks");
      const file::Tensor& value = *subgraph.tensors()->Get(id);
      Tensor tensor{string_of(value.name())};
      read_tensor(value, buffer(value.buffer()), budget_, tensor);
      variables_.initialize(name, std::move(tensor));
    }
  }

  // Returns false unless the operator is one of those that work on resource variables.
  bool add_variable_operation(const file::Operator& stored) {
    if (stored.opcode_index() >= length(model_.operator_codes())) return false;
    const std::string type = type_of(stored);
    const auto sound = [&](TensorId id) {
      check(faults_[id].empty(), "{}", faults_[id]);
      return id;
    };
    if (type == "CALL_ONCE") {
      read_initializer(stored);
    } else if (type == "VAR_HANDLE") {
      add_handle(stored, handles_);
    } else if (type == "ASSIGN_VARIABLE") {
      const std::string& name = variable_of(stored, 2, handles_);
      variables_.assign(name, sound(readable(stored.inputs()->Get(1))));
    } else if (type == "READ_VARIABLE") {
      const std::string& name = variable_of(stored, 1, handles_);
      const TensorId result = existing(stored.outputs()->Get(0));
      check(!is_defined_[result], "it writes {}, which has values already",
            in_quotes(graph_[result].name));
      is_defined_[result] = true;
      variables_.read(name, sound(result));
    } else {
      return false;
    }
    return true;
  }

  // A complex tensor between two operators. See split_complex().
  bool is_inner_complex(TensorId id) const {
    const file::Tensor& stored = *stored_.tensors()->Get(id);
    return stored.type() == file::TensorType::COMPLEX64 && !graph_[id].is_constant() &&
           !model_outputs_.contains(id);
  }

  // A fused LSTM keeps its state in two variables. The layer that it becomes has a state of its own
  // instead, which serves unless another operator uses them too.
  void drop_own_variables(Node& node) {
    if (node.type != "UNIDIRECTIONAL_SEQUENCE_LSTM") return;
    for (const size_t input : {18, 19}) {
      const TensorId id = optional_input(node, input);
      if (id != no_tensor && stored_.tensors()->Get(id)->is_variable() &&
          states_.insert(id).second) {
        node.inputs[input] = no_tensor;
      }
    }
  }

  void add_node(const file::Operator& stored) {
    Node node{.domain = domain};
    std::string fault;
    try {
      for (const int32_t id : list_of(stored.inputs())) {
        node.inputs.push_back(id == -1 ? no_tensor : readable(id));
      }
    } catch (const Error& error) {
      // The outputs are defined before this is reported, or every later operator would be blamed
      // too.
      fault = error.what();
    }
    budget_.spend(4 * (int64_t{length(stored.inputs())} + length(stored.outputs())));
    for (const int32_t id : list_of(stored.outputs())) {
      node.outputs.push_back(existing(id));
      check(!is_defined_[id], "it writes {}, which has values already", in_quotes(graph_[id].name));
      is_defined_[id] = true;
    }
    check(fault.empty(), "{}", fault);
    if (node.outputs.empty()) return;
    node.name = graph_[node.outputs[0]].name;
    node.type = type_of(stored);
    node.attributes =
        read_options(stored,
                     bytes_of(stored.custom_options(), stored.large_custom_options_offset(),
                              stored.large_custom_options_size()),
                     budget_);
    drop_own_variables(node);
    for (const std::vector<TensorId>* ids : {&node.inputs, &node.outputs}) {
      for (size_t i = 0; i < ids->size(); ++i) {
        const TensorId id = (*ids)[i];
        if (id == no_tensor || faults_[id].empty()) continue;
        if (!is_inner_complex(id) || i > 0 || !takes_complex(node.type, ids == &node.outputs)) {
          refuse_node(node, faults_[id]);
        }
      }
    }
    graph_.nodes.push_back(std::move(node));
  }

  std::string_view bytes_;
  const file::Model& model_;
  const file::SubGraph& stored_;
  Budget budget_;
  Graph graph_;
  Variables variables_{graph_};
  Handles handles_;
  UniqueNames names_;
  std::vector<std::string> faults_;  // This and the next member are indexed by tensor.
  std::vector<bool> is_defined_;
  std::set<int32_t> model_outputs_, states_;
  std::vector<std::string> problems_;
};

}  // namespace

Graph read(std::string_view bytes, const std::string& path) {
  try {
    return Reader(bytes, verified(bytes, path)).read(path);
  } catch (const std::length_error& error) {
    fail("{} {}", path, error.what());
  }
}

}  // namespace lamina::core::tflite
