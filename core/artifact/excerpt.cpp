#include "core/artifact/excerpt.hpp"

#include <algorithm>

#include "core/artifact/reader.hpp"
#include "core/artifact/verify.hpp"

namespace lamina::core {
namespace {

constexpr const char* name_in_messages = "the artifact";

const stored::Artifact& root_of(std::span<const std::byte> file) {
  return *stored::GetArtifact(file.data() + sizeof(ContainerHeader));
}

const char* text_of(const flatbuffers::String* text) {
  return text == nullptr ? "" : text->c_str();
}

template <class T>
const T* table_at(const flatbuffers::Vector<flatbuffers::Offset<T>>* list, int index,
                  const char* what) {
  check(index >= 0 && index < Reader::count_of(list), "there is no {} {}", what, index);
  return list->Get(index);
}

// Turns an index of the file into one of the excerpt. `origins` grows if the index is new.
void renumber(int& index, std::vector<int>& origins) {
  const auto found = std::ranges::find(origins, index) - origins.begin();
  if (found == std::ssize(origins)) origins.push_back(index);
  index = static_cast<int>(found);
}

// Each function takes what the ones before it have referred to.
class Extractor {
 public:
  Extractor(std::span<const std::byte> file, Detail detail, Excerpt& into)
      : reader_(file, nullptr, detail), root_(reader_.root()), detail_(detail), into_(into) {
    program().plan = reader_.empty_plan(root_);
  }

  void take_group(int index) {
    into_.tensors.reserve(8);
    into_.storages.reserve(4);
    std::vector<Group>& groups = program().plan.groups;
    groups.reserve(1);
    Group& group = groups.emplace_back(reader_.read(table_at(root_->groups(), index, "group")));
    check(!group.stages.empty(), "a group is empty");
    const int first = group.stages.front().step, last = group.stages.back().step;
    program().plan.first_step = first;
    check(first >= 0 && first <= last && last - first < std::ssize(group.stages),
          "the steps of a group are out of order");
    for (Stage& stage : group.stages) {
      check(stage.step >= first && stage.step <= last, "the steps of a group are out of order");
      stage.step -= first;
    }
    program().steps.reserve(last - first + 1);
    graph().nodes.reserve(last - first + 1);
    for (int i = 0; i <= last - first; ++i) take_step(table_at(root_->steps(), first + i, "step"));
  }

  void take_storages() {
    program().storages.resize(into_.storages.size());
    program().plan.addresses.resize(into_.storages.size());
    for (size_t i = 0; i < into_.storages.size(); ++i) {
      const stored::Storage* from = table_at(root_->storages(), into_.storages[i], "storage");
      program().plan.addresses[i] = Reader::address_of(from);
      Storage& storage = program().storages[i] = reader_.read(from);
      if (storage.kind == Storage::Kind::arena) continue;
      renumber(storage.index, storage.kind == Storage::Kind::constant ? into_.tensors
                              : storage.kind == Storage::Kind::input  ? into_.inputs
                                                                      : into_.outputs);
    }
  }

  void take_inputs_and_outputs() {
    graph().inputs.reserve(into_.inputs.size());
    for (const int index : into_.inputs) {
      const stored::Io* io = io_at(root_->inputs(), index);
      Input& input = graph().inputs.emplace_back(io ? reader_.input(io) : Input{});
      if (io == nullptr) input.tensor = state_after(root_->inputs(), index)->input();
      renumber(input.tensor, into_.tensors);
      refer_to(program().raw_inputs.emplace_back(io ? io->raw_tensor() : no_tensor));
    }
    graph().outputs.reserve(into_.outputs.size());
    for (const int index : into_.outputs) {
      const stored::Io* io = io_at(root_->outputs(), index);
      Output& output = graph().outputs.emplace_back(io ? reader_.output(io) : Output{});
      if (io == nullptr) output.tensor = state_after(root_->outputs(), index)->output();
      renumber(output.tensor, into_.tensors);
      refer_to(program().raw_outputs.emplace_back(io ? io->raw_tensor() : no_tensor));
    }
  }

  void take_tensors() {
    graph().tensors.reserve(into_.tensors.size());
    for (size_t i = 0; i < into_.tensors.size(); ++i) {  // The list may grow meanwhile.
      Tensor& tensor = graph().tensors.emplace_back(
          reader_.read(table_at(root_->tensors(), into_.tensors[i], "tensor")));
      if (tensor.bound) renumber(tensor.bound->source, into_.tensors);
    }
    if (detail_ != Detail::running) verify_parts(into_.artifact);
  }

 private:
  Graph& graph() { return into_.artifact.graph; }
  Program& program() { return into_.artifact.program; }

  // The indices after those of the application's inputs or outputs stand for the states.
  using Ios = flatbuffers::Vector<flatbuffers::Offset<stored::Io>>;
  static const stored::Io* io_at(const Ios* ios, int index) {
    return index >= 0 && index < Reader::count_of(ios) ? ios->Get(index) : nullptr;
  }
  const stored::State* state_after(const Ios* ios, int index) const {
    return table_at(root_->states(), index < 0 ? index : index - Reader::count_of(ios), "state");
  }

  void refer_to(TensorId& id) {
    if (id != no_tensor) renumber(id, into_.tensors);
  }

  void take_step(const stored::Step* from) {
    Step& step = program().steps.emplace_back(reader_.read(from));
    for (Place& place : step.places) {
      if (place.storage != Place::none) renumber(place.storage, into_.storages);
    }
    if (step.is_copy) {
      program().copier = reader_.read(root_->copier());
      step.node = -1;  // The node that needs a copy only lends it a name.
      return;
    }
    Node& node =
        graph().nodes.emplace_back(reader_.read(table_at(root_->nodes(), step.node, "node")));
    step.node = static_cast<int>(graph().nodes.size()) - 1;
    for (TensorId& id : node.inputs) refer_to(id);
    for (TensorId& id : node.outputs) refer_to(id);
    if (!node.epilogue) return;
    refer_to(node.epilogue->table);
    refer_to(node.epilogue->residual);
  }

  Reader reader_;
  const stored::Artifact* root_;
  Detail detail_;
  Excerpt& into_;
};

}  // namespace

StoredArtifact::StoredArtifact(std::span<const std::byte> bytes) : file_(bytes) {
  check(reinterpret_cast<uintptr_t>(bytes.data()) % alignment == 0,
        "the artifact's address must be a multiple of {}", alignment);
  if (bytes.size() >= sizeof(ContainerHeader)) {
    file_ = bytes.first(
        std::clamp<uint64_t>(header_of(bytes).file_bytes, sizeof(ContainerHeader), bytes.size()));
  }
  verify_container(file_, name_in_messages);
  blame_file(name_in_messages,
             [&] { Reader(file_, nullptr, Detail::verifying).check_features(&root_of(file_)); });
}

int StoredArtifact::input_count() const { return Reader::count_of(root_of(file_).inputs()); }
int StoredArtifact::output_count() const { return Reader::count_of(root_of(file_).outputs()); }
int StoredArtifact::memory_count() const { return Reader::count_of(root_of(file_).memories()); }
int StoredArtifact::state_count() const { return Reader::count_of(root_of(file_).states()); }
int StoredArtifact::step_count() const { return Reader::count_of(root_of(file_).steps()); }
int StoredArtifact::group_count() const { return Reader::count_of(root_of(file_).groups()); }

const char* StoredArtifact::input_name(int index) const {
  return text_of(root_of(file_).inputs()->Get(index)->name());
}
const char* StoredArtifact::output_name(int index) const {
  return text_of(root_of(file_).outputs()->Get(index)->name());
}
const char* StoredArtifact::target_name() const { return text_of(root_of(file_).target_name()); }

Excerpt StoredArtifact::interface() const {
  Excerpt excerpt;
  for (int i = 0; i < input_count() + state_count(); ++i) excerpt.inputs.push_back(i);
  for (int i = 0; i < output_count() + state_count(); ++i) excerpt.outputs.push_back(i);
  blame_file(name_in_messages, [&] {
    Extractor extractor(file_, Detail::verifying, excerpt);
    extractor.take_inputs_and_outputs();
    extractor.take_tensors();
  });
  return excerpt;
}

Program StoredArtifact::outline() const {
  Program program;
  blame_file(name_in_messages, [&] {
    Reader(file_, nullptr, Detail::verifying).read_plan(&root_of(file_), program);
  });
  return program;
}

Excerpt StoredArtifact::group(int index, Detail detail) const {
  Excerpt excerpt;
  blame_file(name_in_messages, [&] {
    Extractor extractor(file_, detail, excerpt);
    extractor.take_group(index);
    extractor.take_storages();
    extractor.take_inputs_and_outputs();
    extractor.take_tensors();
  });
  return excerpt;
}

}  // namespace lamina::core
