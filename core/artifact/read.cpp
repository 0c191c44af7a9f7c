#include <cstring>
#include <set>

#include "artifact_generated.h"
#include "core/artifact/container.hpp"
#include "core/artifact/verify.hpp"
#include "core/base/files.hpp"

namespace lamina::core {
namespace {

// Thrown for a file that is sound, but needs a later release of Lamina.
struct TooNew : Error {
  using Error::Error;
};

template <class Enum>
Enum enumerator(int value, Enum last, const char* what) {
  if (value < 0 || value > static_cast<int>(last)) throw TooNew(fmt::format("{} {}", what, value));
  return static_cast<Enum>(value);
}

// Turns a verified FlatBuffer into an Artifact. Any field may be absent from a table, and then
// reads as empty.
class Reader {
  // Tables may share lists and strings, so a small file could describe more than any memory holds.
  // Each copy is therefore charged to a budget that is in proportion to the file's size.
  void spend(size_t bytes) const {
    bytes_left_ -= static_cast<int64_t>(bytes);
    check(bytes_left_ >= 0, "it describes far more data than it holds");
  }

  void verify_bools(const Blob& values) const {
    if (!verified_bools_.emplace(values.data(), values.size()).second) return;
    spend(values.size());
    for (const uint8_t value : values.as<uint8_t>()) check(value <= 1, "a bool is {}", +value);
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
    for (const T* table : tables(from)) all.push_back(read(table));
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
    check(from == nullptr || from->size() <= max_rank, "a shape has too many axes");
    return Dims::of(numbers(from));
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

  Tensor read(const stored::Tensor* from) const {
    Tensor tensor{read(from->name()), DType{from->dtype()}, dims(from->shape()),
                  read(from->quantization())};
    tensor.equalization = read(from->equalization());
    if (from->bound_axis() >= 0) tensor.bound = Bound{from->bound_axis(), from->bound_source()};
    if (const stored::Extent* data = from->data()) {
      const int64_t room = file_->size() - first_constant_ - LAMINA_OVERREAD_BYTES;
      check(data->offset() >= 0 && data->offset() % alignment == 0 && data->offset() <= room &&
                data->bytes() >= 0 && data->bytes() <= room - data->offset(),
            "the values of {} lie outside the file", in_quotes(tensor.name));
      tensor.data = Blob(file_, file_->data() + first_constant_ + data->offset(), data->bytes());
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
    Node node{.name = read(from->name()),
              .domain = read(from->domain()),
              .type = read(from->type()),
              .opset = from->opset(),
              .inputs = numbers(from->inputs()),
              .outputs = numbers(from->outputs()),
              .attributes = list(from->attributes()),
              .precision = enumerator(from->precision(), Precision::int16, "the precision"),
              .binding = {read(from->plugin()), from->revision(), from->exact()},
              .inner = list(from->inner()),
              .fused = list(from->fused())};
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
    for (const stored::Buffer& buffer : copy_elements<stored::Buffer>(from->buffers())) {
      stage.buffers.push_back(read(&buffer));
    }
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

  std::shared_ptr<const Blob> file_;
  int64_t first_constant_;
  mutable int64_t bytes_left_;
  mutable std::set<std::pair<const std::byte*, int64_t>> verified_bools_;

 public:
  Reader(const Blob& file, int64_t first_constant)
      : file_(std::make_shared<const Blob>(file)),
        first_constant_(first_constant),
        bytes_left_(16 * first_constant + file.size()) {}

  Artifact read(const stored::Artifact* from) const {
    for (const std::string& feature : list(from->features())) {
      if (feature == "dma-alignment" || feature == "units" || feature == "state") continue;
      throw TooNew("the feature " + in_quotes(feature));
    }
    Artifact artifact{{list(from->tensors()), list(from->nodes())}};
    Program& program = artifact.program;
    for (const stored::Io* io : tables(from->inputs())) {
      artifact.graph.inputs.push_back(
          {read(io->name()), io->tensor(), {}, read(io->preprocessing())});
      program.raw_inputs.push_back(io->raw_tensor());
    }
    for (const stored::Io* io : tables(from->outputs())) {
      artifact.graph.outputs.push_back({read(io->name()), io->tensor()});
      program.raw_outputs.push_back(io->raw_tensor());
    }
    for (const stored::State* state : tables(from->states()))
      artifact.graph.states.push_back({read(state->name()), state->input(), state->output()});
    check(from->copier() != nullptr, "it has no schedule");
    program.copier = read(from->copier());
    program.steps = list(from->steps());
    program.plan = {list(from->memories()), {},
                    list(from->groups()),   from->dma_channels(),
                    from->dma_dimensions(), from->dma_alignment(),
                    from->units()};
    for (const stored::Storage* storage : tables(from->storages())) {
      program.storages.push_back(
          {enumerator(storage->kind(), Storage::Kind::raw_output, "the kind of storage"),
           storage->index(), storage->bytes()});
      program.plan.addresses.push_back({storage->memory(), storage->offset()});
    }
    artifact.target_name = read(from->target_name());
    artifact.target_text = read(from->target_text());
    if (from->accuracy() != nullptr) artifact.accuracy = read(from->accuracy());
    artifact.plugin_versions = read(from->plugin_versions());
    artifact.metadata = read(from->metadata());
    return artifact;
  }
};

ContainerHeader read_header(const Blob& bytes, const std::string& name) {
  const std::string_view file = as_text(bytes);
  check(!file.empty(), "{} is empty", name);
  check(
      !file.starts_with("version https://git-lfs"),
      "{} is a Git LFS pointer, not the file that it stands for: fetch that with \"git lfs pull\"",
      name);
  check(looks_like_artifact(bytes) || artifact_magic.starts_with(file),
        "{} is not a Lamina artifact: make one with lamina compile", name);
  ContainerHeader header;
  check(file.size() >= sizeof header, "{} is truncated: it has only {} bytes", name, file.size());
  std::memcpy(&header, file.data(), sizeof header);
  check(file.size() >= header.file_bytes, "{} is truncated: it has {} of {} bytes", name,
        file.size(), header.file_bytes);
  check(file.size() == header.file_bytes && checksum_of(file) == header.checksum,
        "{} is damaged: its checksum does not match", name);
  return header;
}

}  // namespace

bool looks_like_artifact(const Blob& bytes) { return as_text(bytes).starts_with(artifact_magic); }

Artifact deserialize(const Blob& bytes, const std::string& name) {
  const ContainerHeader header = read_header(bytes, name);
  try {
    if (header.version > format_version)
      throw TooNew(fmt::format("format version {}", header.version));
    check(header.description_bytes <= header.file_bytes - sizeof header &&
              header.description_bytes < FLATBUFFERS_MAX_BUFFER_SIZE,
          "its description lies outside the file");
    const auto* description = reinterpret_cast<const uint8_t*>(bytes.data()) + sizeof header;
    // Tables may be shared, so a small file could make the verifier visit very many. A sound file
    // needs at least four bytes for each table, which gives the limit.
    flatbuffers::Verifier verifier(description, header.description_bytes, 16,
                                   header.description_bytes / 4);
    check(stored::VerifyArtifactBuffer(verifier), "its description is malformed");
    const Reader reader(bytes, round_up(sizeof header + header.description_bytes, alignment));
    Artifact artifact = reader.read(stored::GetArtifact(description));
    verify_structure(artifact);
    return artifact;
  } catch (const TooNew& needed) {
    fail("{} needs a newer Lamina: it uses {}", name, needed.what());
  } catch (const Error& fault) {
    fail("{} is damaged: {}", name, fault.what());
  }
}

Artifact load_artifact(const std::string& path) {
  const InputFile file(path);
  // The header is read first, so that a large file of another kind is refused without being read.
  const Blob head = file.read(0, sizeof(ContainerHeader));
  return deserialize(looks_like_artifact(head) ? file.read(0, file.size()) : head, path);
}

}  // namespace lamina::core
