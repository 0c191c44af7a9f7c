// Turns the tables of a .lam file into the core's structs, for load.cpp and excerpt.cpp.
#pragma once

#include <cstring>
#include <set>

#include "artifact_generated.h"
#include "core/artifact/artifact.hpp"
#include "core/artifact/container.hpp"
#include "core/artifact/excerpt.hpp"
#include "core/base/attempt.hpp"

namespace lamina::core {

// Thrown for a file that is sound, but needs a later release of Lamina.
struct TooNew : Error {
  static constexpr std::string_view headline = "needs a newer Lamina: it uses ";
  explicit TooNew(const std::string& what) : Error(std::string(headline) + what) {}
};

// Calls read(), and words its failure as a fault of the file.
template <class Read>
void blame_file(std::string_view name, const Read& read) {
  attempt<Error>(read, [&](std::string_view fault) {
    fail("{} {}{}", name, fault.starts_with(TooNew::headline) ? "" : "is damaged: ", fault);
  });
}

// Checks the file's header, its checksum and the form of its FlatBuffer. Messages begin with
// `name`.
void verify_container(std::span<const std::byte> file, const std::string& name);

template <class Enum>
Enum enumerator(int value, Enum last, const char* what) {
  if (value < 0 || value > static_cast<int>(last)) throw TooNew(fmt::format("{} {}", what, value));
  return static_cast<Enum>(value);
}

// Turns a verified FlatBuffer into an Artifact. Any field may be absent from a table, and then
// reads as empty.
class Reader {
 public:
  // The file must have passed verify_container(). The constants will share its `owner`.
  Reader(std::span<const std::byte> file, std::shared_ptr<const void> owner, Detail detail)
      : file_(file),
        owner_(std::move(owner)),
        detail_(detail),
        first_constant_(
            round_up(sizeof(ContainerHeader) + header_of(file).description_bytes, alignment)),
        bytes_left_(16 * first_constant_ + std::ssize(file)) {}

  const stored::Artifact* root() const {
    return stored::GetArtifact(file_.data() + sizeof(ContainerHeader));
  }

  // Tables may share lists and strings, so a small file could describe more than any memory holds.
  // Each copy is therefore charged to a budget that is in proportion to the file's size.
  void spend(size_t bytes) const {
    bytes_left_ -= static_cast<int64_t>(bytes);
    check(bytes_left_ >= 0, "it describes far more data than it holds");
  }

  void verify_bools(const Blob& values) const {
    if (detail_ == Detail::running) return;
    // An excerpt has few tensors, and so need not remember which values it has seen.
    if (reads_all() && !verified_bools_.emplace(values.data(), values.size()).second) return;
    if (reads_all()) spend(values.size());
    for (const uint8_t value : values.as<uint8_t>()) check(value <= 1, "a bool is {}", +value);
  }

  template <class T>
  static int count_of(const flatbuffers::Vector<T>* from) {
    return from == nullptr ? 0 : static_cast<int>(from->size());
  }
  template <class T>
  static std::vector<const T*> tables(const flatbuffers::Vector<flatbuffers::Offset<T>>* from) {
    std::vector<const T*> all;
    for (uint32_t i = 0; from != nullptr && i < from->size(); ++i) all.push_back(from->Get(i));
    return all;
  }
  template <class T>
  auto list(const flatbuffers::Vector<flatbuffers::Offset<T>>* from) const {
    std::vector<decltype(read(from->Get(0)))> all;
    all.reserve(count_of(from));
    for (int i = 0; i < count_of(from); ++i) all.push_back(read(from->Get(i)));
    return all;
  }

  // Elements are copied as bytes, since the verifier does not check that those of eight bytes are
  // aligned.
  template <class T, class Stored>
  std::vector<T> copy_elements(const flatbuffers::Vector<Stored>* from) const {
    if (from != nullptr) spend(from->size() * sizeof(T));
    std::vector<T> all(from == nullptr ? 0 : from->size());
    if (!all.empty()) std::memcpy(all.data(), from->Data(), all.size() * sizeof(T));
    return all;
  }
  template <class T>
  std::vector<T> numbers(const flatbuffers::Vector<T>* from) const {
    return copy_elements<T>(from);
  }
  Dims dims(const flatbuffers::Vector<int64_t>* from) const {
    lamina_shape shape{count_of(from)};
    if (is_firmware && shape.rank > max_rank) detail::refuse_axis();
    check(shape.rank <= max_rank, "a shape has too many axes");
    if (shape.rank > 0) std::memcpy(shape.dims, from->Data(), shape.rank * sizeof(int64_t));
    return shape;
  }

  std::string read(const flatbuffers::String* from) const {
    if (from == nullptr) return "";
    spend(from->size());
    return from->str();
  }
  std::string read(const stored::Text* from) const { return read(from->value()); }
  std::map<std::string, std::string> read(
      const flatbuffers::Vector<flatbuffers::Offset<stored::Entry>>* from) const {
    std::map<std::string, std::string> entries;
    for (const stored::Entry* entry : tables(from))
      entries[read(entry->key())] = read(entry->value());
    return entries;
  }

  Quantization read(const stored::Quantization* from) const {
    if (from == nullptr) return {};
    return {numbers(from->scales()), numbers(from->zero_points()), from->axis()};
  }

  // Returns a quantization per channel where it lies in the file, and an empty one for any other.
  static lamina_quantization per_channel(const stored::Quantization* from) {
    if (from == nullptr || count_of(from->scales()) <= 1) return {};
    lamina_quantization q{count_of(from->scales()), from->axis(), from->scales()->data()};
    if (count_of(from->zero_points()) == 0) return q;
    check(count_of(from->zero_points()) == q.count, "there are not as many zero points as scales");
    const std::span all(from->zero_points()->data(), from->zero_points()->size());
    if (std::ranges::any_of(all, std::identity())) q.zero_points = all.data();
    return q;
  }

  Tensor read(const stored::Tensor* from) const {
    Tensor tensor{.dtype = DType{from->dtype()}, .shape = dims(from->shape())};
    if (detail_ != Detail::running) tensor.name = read(from->name());
    if (reads_all()) {
      tensor.equalization = read(from->equalization());
    } else {
      tensor.stored_name = from->name() == nullptr ? "" : from->name()->c_str();
      if (from->data() != nullptr) tensor.stored_quantization = per_channel(from->quantization());
    }
    if (tensor.stored_quantization.count == 0) tensor.quantization = read(from->quantization());
    if (from->bound_axis() >= 0) tensor.bound = Bound{from->bound_axis(), from->bound_source()};
    if (const stored::Extent* data = from->data()) {
      const int64_t room = std::ssize(file_) - first_constant_ - LAMINA_OVERREAD_BYTES;
      if (data->offset() < 0 || data->offset() % alignment != 0 || data->offset() > room ||
          data->bytes() < 0 || data->bytes() > room - data->offset()) {
        fail("the values of {} lie outside the file", in_quotes(tensor.name));
      }
      tensor.data = Blob(owner_, file_.data() + first_constant_ + data->offset(), data->bytes());
      if (tensor.dtype == DType::boolean) verify_bools(tensor.data);
    }
    return tensor;
  }

  Attribute read(const stored::Attribute* from) const {
    Attribute attribute{read(from->name()), numbers(from->ints())};
    if (from->floats() != nullptr) attribute.value = numbers(from->floats());
    if (from->strings() != nullptr) attribute.value = list(from->strings());
    if (from->tensor() != nullptr) attribute.value = read(from->tensor()).values();
    return attribute;
  }

  Node read(const stored::Node* from) const {
    if (from->requantization() != 0) throw TooNew("another mode of requantization");
    Node node{.name = detail_ == Detail::running ? "" : read(from->name()),
              .domain = read(from->domain()),
              .type = read(from->type()),
              .opset = from->opset(),
              .inputs = numbers(from->inputs()),
              .outputs = numbers(from->outputs()),
              .attributes = list(from->attributes()),
              .precision = enumerator(from->precision(), Precision::int16, "the precision"),
              .binding = {read(from->plugin()), from->revision(), from->exact()},
              .inner = list(from->inner())};
    if (reads_all()) {
      node.fused = list(from->fused());
    } else if (from->name() != nullptr) {
      node.stored_name = from->name()->c_str();
    }
    if (const stored::Epilogue* fused = from->epilogue()) {
      node.epilogue =
          Epilogue{read(fused->rounded()), fused->low(),     fused->high(),    fused->lookup(),
                   fused->residual(),      fused->sum_low(), fused->sum_high()};
    }
    return node;
  }

  Preprocessing read(const stored::Preprocessing* from) const {
    using P = Preprocessing;
    if (from == nullptr) return {};
    if (!reads_all())
      return {.format = enumerator(from->format(), P::Format::bgra, "the input format")};
    return {numbers(from->mean()),
            numbers(from->scale()),
            enumerator(from->channels(), P::Channels::gray, "the channel order"),
            enumerator(from->layout(), P::Layout::channels_last, "the image layout"),
            enumerator(from->resize(), P::Resize::tidl_central, "the way of resizing"),
            from->crop_height(),
            from->crop_width(),
            enumerator(from->filter(), P::Filter::bicubic, "the resize filter"),
            from->pad_value(),
            enumerator(from->anchor(), P::Anchor::top_left, "the letterbox anchor"),
            enumerator(from->format(), P::Format::bgra, "the input format"),
            enumerator(from->colour_matrix(), P::ColourMatrix::bt709, "the colour matrix"),
            enumerator(from->colour_range(), P::ColourRange::full, "the colour range"),
            from->fitted_height(),
            from->fitted_width()};
  }

  Place read(const stored::Place* from) const {
    return {from->storage(), from->offset(), dims(from->strides()), dims(from->order())};
  }
  Step read(const stored::Step* from) const {
    return {from->node(), from->is_copy(), DType{from->dtype()}, dims(from->shape()),
            list(from->places())};
  }

  Buffer read(const stored::Buffer* from) const {
    return from == nullptr ? Buffer{} : Buffer{from->offset(), from->bytes(), from->copies()};
  }
  Stage read(const stored::Stage* from) const {
    Stage stage{from->step(), from->pass()};
    const std::vector<stored::Buffer> buffers = copy_elements<stored::Buffer>(from->buffers());
    stage.buffers.resize(buffers.size());
    for (size_t i = 0; i < buffers.size(); ++i) stage.buffers[i] = read(&buffers[i]);
    return stage;
  }
  Group read(const stored::Group* from) const {
    return {.stages = list(from->stages()),
            .tile = dims(from->tile()),
            .loops = dims(from->loops()),
            .on_application_core = from->on_application_core(),
            .workers = from->workers(),
            .block_offset = from->block_offset(),
            .block_bytes = from->block_bytes(),
            .scratch = read(from->scratch()),
            .accumulators = read(from->accumulators()),
            .merges = from->merges()};
  }

  MemoryUse read(const stored::Memory* from) const {
    return {read(from->name()), from->size_bytes(), from->arena_bytes(), from->peak_live_bytes(),
            from->used_bytes()};
  }

  Accuracy::Output read(const stored::OutputAccuracy* from) const {
    return {read(from->name()), from->snr_db(), from->damage()};
  }

  Accuracy::Culprit read(const stored::Culprit* from) const {
    return {read(from->layer()), list(from->others()), from->share(),
            enumerator(from->precision(), Precision::int16, "the precision"), from->has_range()};
  }

  Accuracy read(const stored::Accuracy* from) const {
    return {enumerator(from->verdict(), Accuracy::Verdict::poor, "the verdict"), from->samples(),
            list(from->outputs()), list(from->culprits())};
  }

  Storage read(const stored::Storage* from) const {
    return {enumerator(from->kind(), Storage::Kind::raw_output, "the kind of storage"),
            from->index(), from->bytes()};
  }
  static Address address_of(const stored::Storage* from) {
    return {from->memory(), from->offset()};
  }

  Input input(const stored::Io* from) const {
    return {read(from->name()), from->tensor(), {}, read(from->preprocessing())};
  }
  Output output(const stored::Io* from) const { return {read(from->name()), from->tensor()}; }

  // Returns a plan with what the target gives it, and so without addresses or groups.
  Plan empty_plan(const stored::Artifact* from) const {
    return {list(from->memories()), {},           {}, from->dma_channels(), from->dma_dimensions(),
            from->dma_alignment(),  from->units()};
  }

  // Fills in the storages and the plan.
  void read_plan(const stored::Artifact* from, Program& program) const {
    program.storages = list(from->storages());
    program.plan = empty_plan(from);
    program.plan.groups = list(from->groups());
    for (const stored::Storage* storage : tables(from->storages()))
      program.plan.addresses.push_back(address_of(storage));
  }

  void check_features(const stored::Artifact* from) const {
    for (const std::string& feature : list(from->features())) {
      if (feature == "dma-alignment" || feature == "units" || feature == "state") continue;
      throw TooNew("the feature " + in_quotes(feature));
    }
    check(from->copier() != nullptr, "it has no schedule");
  }

  Artifact read(const stored::Artifact* from) const {
    check_features(from);
    Artifact artifact{{list(from->tensors()), list(from->nodes())}};
    Program& program = artifact.program;
    for (const stored::Io* io : tables(from->inputs())) {
      artifact.graph.inputs.push_back(input(io));
      program.raw_inputs.push_back(io->raw_tensor());
    }
    for (const stored::Io* io : tables(from->outputs())) {
      artifact.graph.outputs.push_back(output(io));
      program.raw_outputs.push_back(io->raw_tensor());
    }
    for (const stored::State* state : tables(from->states()))
      artifact.graph.states.push_back({read(state->name()), state->input(), state->output()});
    program.copier = read(from->copier());
    program.steps = list(from->steps());
    read_plan(from, program);
    artifact.target_name = read(from->target_name());
    artifact.target_text = read(from->target_text());
    if (from->accuracy() != nullptr) artifact.accuracy = read(from->accuracy());
    artifact.plugin_versions = read(from->plugin_versions());
    artifact.metadata = read(from->metadata());
    return artifact;
  }

 private:
  // Firmware reads only excerpts. Saying so here lets the compiler drop the rest.
  bool reads_all() const { return !is_firmware && detail_ == Detail::all; }

  std::span<const std::byte> file_;
  std::shared_ptr<const void> owner_;
  Detail detail_;
  int64_t first_constant_;
  mutable int64_t bytes_left_;
  mutable std::set<std::pair<const std::byte*, int64_t>> verified_bools_;
};

}  // namespace lamina::core
