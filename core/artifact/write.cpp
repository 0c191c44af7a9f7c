#include <cstring>
#include <map>

#include "artifact_generated.h"
#include "core/artifact/artifact.hpp"
#include "core/artifact/container.hpp"

namespace lamina::core {
namespace {

template <class T>
using Offset = flatbuffers::Offset<T>;

// The parts of a table are written in separate statements. Compilers evaluate a function's
// arguments in different orders, and the file's bytes would depend on that order.
class Writer {
 public:
  std::string file(const Artifact& artifact) {
    out_.Finish(write(artifact));
    ContainerHeader header{.version = format_version, .description_bytes = out_.GetSize()};
    const int64_t first_constant = round_up(sizeof header + out_.GetSize(), alignment);
    header.file_bytes = first_constant + constant_bytes_ + LAMINA_OVERREAD_BYTES;
    artifact_magic.copy(header.magic, sizeof header.magic);

    std::string bytes(header.file_bytes, '\0');
    std::memcpy(bytes.data() + sizeof header, out_.GetBufferPointer(), out_.GetSize());
    for (const auto& [blob, offset] : constants_) {
      std::memcpy(bytes.data() + first_constant + offset, blob.first, blob.second);
    }
    std::memcpy(bytes.data(), &header, sizeof header);
    header.checksum = checksum_of(bytes);
    std::memcpy(bytes.data(), &header, sizeof header);
    return bytes;
  }

 private:
  template <class T>
  auto list(const std::vector<T>& items) {
    std::vector<decltype(write(items[0]))> offsets;
    for (const T& item : items) offsets.push_back(write(item));
    return out_.CreateVector(offsets);
  }
  Offset<flatbuffers::String> write(const std::string& string) {
    // Only short strings are shared, since the reader refuses a file that describes far more data
    // than it holds.
    return string.size() <= 64 ? out_.CreateSharedString(string) : out_.CreateString(string);
  }
  auto texts(const std::vector<std::string>& strings) {
    std::vector<Offset<stored::Text>> offsets;
    for (const std::string& each : strings)
      offsets.push_back(stored::CreateText(out_, write(each)));
    return out_.CreateVector(offsets);
  }
  Offset<flatbuffers::Vector<Offset<stored::Entry>>> write(
      const std::map<std::string, std::string>& entries) {
    std::vector<Offset<stored::Entry>> offsets;
    for (const auto& entry : entries) {
      const auto key = write(entry.first), value = write(entry.second);
      offsets.push_back(stored::CreateEntry(out_, key, value));
    }
    return offsets.empty() ? 0 : out_.CreateVector(offsets);
  }
  Offset<flatbuffers::Vector<int64_t>> write(const Dims& dims) {
    return out_.CreateVector(dims.begin(), dims.size());
  }
  static stored::Buffer convert(const Buffer& buffer) {
    return {buffer.offset, buffer.bytes, buffer.copies};
  }

  Offset<stored::Quantization> write(const Quantization& q) {
    return stored::CreateQuantizationDirect(out_, &q.scales, &q.zero_points, q.axis);
  }

  Offset<stored::Tensor> write(const Tensor& tensor) {
    stored::Extent data;
    if (tensor.is_constant()) {
      const auto [entry, is_new] =
          constants_.try_emplace({tensor.data.data(), tensor.data.size()}, constant_bytes_);
      if (is_new) constant_bytes_ += round_up(tensor.data.size(), alignment);
      data = {entry->second, tensor.data.size()};
    }
    const auto name = write(tensor.name);
    const auto shape = write(tensor.shape);
    const auto quantization = tensor.quantization ? write(tensor.quantization) : 0;
    const auto equalization = tensor.equalization ? write(tensor.equalization) : 0;
    const Bound bound = tensor.bound.value_or(Bound{-1, no_tensor});
    return stored::CreateTensor(out_, name, static_cast<int32_t>(tensor.dtype), shape, quantization,
                                tensor.is_constant() ? &data : nullptr, bound.axis, bound.source,
                                equalization);
  }

  Offset<stored::Attribute> write(const Attribute& attribute) {
    const auto* ints = std::get_if<Attribute::Ints>(&attribute.value);
    const auto* floats = std::get_if<Attribute::Floats>(&attribute.value);
    const auto* strings = std::get_if<Attribute::Strings>(&attribute.value);
    const auto* array = std::get_if<Array>(&attribute.value);
    const auto name = write(attribute.name);
    return stored::CreateAttribute(
        out_, name, ints ? out_.CreateVector(*ints) : 0, floats ? out_.CreateVector(*floats) : 0,
        strings ? texts(*strings) : 0,
        array ? write(Tensor{"", array->dtype, array->shape, {}, array->data}) : 0);
  }

  Offset<stored::Epilogue> write(const Epilogue& fused) {
    return stored::CreateEpilogue(out_, write(fused.rounded), fused.low, fused.high, fused.table,
                                  fused.residual, fused.sum_low, fused.sum_high);
  }

  Offset<stored::Node> write(const Node& node) {
    const auto name = write(node.name), domain = write(node.domain), type = write(node.type);
    const auto inputs = out_.CreateVector(node.inputs), outputs = out_.CreateVector(node.outputs);
    const auto attributes = list(node.attributes);
    const auto plugin = write(node.binding.plugin);
    const auto epilogue = node.epilogue ? write(*node.epilogue) : 0;
    const auto inner = list(node.inner);
    const auto fused = texts(node.fused);
    return stored::CreateNode(out_, name, domain, type, node.opset, inputs, outputs, attributes,
                              static_cast<int32_t>(node.precision), plugin, node.binding.revision,
                              node.binding.exact, epilogue, inner, fused);
  }

  Offset<stored::Preprocessing> write(const Preprocessing& p) {
    const auto byte = [](auto value) { return static_cast<uint8_t>(value); };
    return stored::CreatePreprocessingDirect(
        out_, &p.mean, &p.scale, byte(p.channels), byte(p.layout), byte(p.resize), p.crop_height,
        p.crop_width, byte(p.filter), p.pad_value, byte(p.anchor), byte(p.format),
        byte(p.colour_matrix), byte(p.colour_range), p.fitted_height, p.fitted_width);
  }

  template <class Io>
  auto write_ios(const std::vector<Io>& ios, const std::vector<TensorId>& raw) {
    std::vector<Offset<stored::Io>> offsets;
    for (size_t i = 0; i < ios.size(); ++i) {
      Offset<stored::Preprocessing> preprocessing;
      if constexpr (std::is_same_v<Io, Input>) preprocessing = write(ios[i].preprocessing);
      offsets.push_back(
          stored::CreateIo(out_, write(ios[i].name), ios[i].tensor, raw.at(i), preprocessing));
    }
    return out_.CreateVector(offsets);
  }

  auto write_storages(const Program& program) {
    std::vector<Offset<stored::Storage>> offsets;
    for (size_t i = 0; i < program.storages.size(); ++i) {
      const Storage& storage = program.storages[i];
      const Address& address = program.plan.addresses.at(i);
      offsets.push_back(stored::CreateStorage(out_, static_cast<uint8_t>(storage.kind),
                                              storage.index, storage.bytes, address.memory,
                                              address.offset));
    }
    return out_.CreateVector(offsets);
  }

  Offset<stored::Place> write(const Place& place) {
    if (place.storage == Place::none) return stored::CreatePlace(out_);
    const auto strides = write(place.strides), order = write(place.order);
    return stored::CreatePlace(out_, place.storage, place.offset, strides, order);
  }

  Offset<stored::Step> write(const Step& step) {
    const auto shape = write(step.shape);
    return stored::CreateStep(out_, step.node, step.is_copy, static_cast<int32_t>(step.dtype),
                              shape, list(step.places));
  }

  Offset<stored::Stage> write(const Stage& stage) {
    std::vector<stored::Buffer> buffers;
    for (const Buffer& buffer : stage.buffers) buffers.push_back(convert(buffer));
    return stored::CreateStageDirect(out_, stage.step, stage.pass, &buffers);
  }

  Offset<stored::Group> write(const Group& group) {
    const auto stages = list(group.stages);
    const auto tile = write(group.tile), loops = write(group.loops);
    const stored::Buffer scratch = convert(group.scratch),
                         accumulators = convert(group.accumulators);
    return stored::CreateGroup(out_, stages, tile, loops, group.on_application_core,
                               group.block_offset, group.block_bytes, &scratch, &accumulators,
                               group.workers, group.merges);
  }

  Offset<stored::Memory> write(const MemoryUse& memory) {
    return stored::CreateMemory(out_, write(memory.name), memory.size_bytes, memory.arena_bytes,
                                memory.peak_live_bytes, memory.used_bytes);
  }

  Offset<stored::OutputAccuracy> write(const Accuracy::Output& output) {
    return stored::CreateOutputAccuracy(out_, write(output.name), output.snr_db, output.damage);
  }

  Offset<stored::Culprit> write(const Accuracy::Culprit& culprit) {
    const auto layer = write(culprit.layer);
    return stored::CreateCulprit(out_, layer, texts(culprit.others), culprit.share,
                                 static_cast<int32_t>(culprit.precision), culprit.has_range);
  }

  Offset<stored::Accuracy> write(const Accuracy& accuracy) {
    const auto outputs = list(accuracy.outputs);
    const auto culprits = list(accuracy.culprits);
    return stored::CreateAccuracy(out_, static_cast<uint8_t>(accuracy.verdict), accuracy.samples,
                                  outputs, culprits);
  }

  Offset<stored::State> write(const StatePair& state) {
    return stored::CreateState(out_, write(state.name), state.input, state.output);
  }

  Offset<stored::Artifact> write(const Artifact& artifact) {
    const Program& program = artifact.program;
    const auto tensors = list(artifact.graph.tensors);
    const auto nodes = list(artifact.graph.nodes);
    const auto inputs = write_ios(artifact.graph.inputs, program.raw_inputs);
    const auto outputs = write_ios(artifact.graph.outputs, program.raw_outputs);
    const auto copier = write(program.copier);
    const auto storages = write_storages(program);
    const auto steps = list(program.steps);
    const auto memories = list(program.plan.memories);
    const auto groups = list(program.plan.groups);
    const auto target_name = write(artifact.target_name), target_text = write(artifact.target_text);
    const auto accuracy = artifact.accuracy ? write(*artifact.accuracy) : 0;
    const auto versions = write(artifact.plugin_versions), metadata = write(artifact.metadata);
    std::vector<std::string> needed;
    if (program.plan.dma_alignment != 1) needed.emplace_back("dma-alignment");
    if (program.plan.units != 1) needed.emplace_back("units");
    if (!artifact.graph.states.empty()) needed.emplace_back("state");
    const auto states = artifact.graph.states.empty() ? 0 : list(artifact.graph.states);
    const auto features = needed.empty() ? 0 : out_.CreateVectorOfStrings(needed);
    return stored::CreateArtifact(
        out_, features, tensors, nodes, inputs, outputs, copier, storages, steps, memories, groups,
        program.plan.dma_channels, program.plan.dma_dimensions, target_name, target_text, accuracy,
        versions, metadata, program.plan.dma_alignment, program.plan.units, states);
  }

  flatbuffers::FlatBufferBuilder out_;
  std::map<std::pair<const std::byte*, int64_t>, int64_t> constants_;
  int64_t constant_bytes_ = 0;
};

}  // namespace

const FileKind artifact_file{"a Lamina artifact", [](const std::string&, std::string_view head) {
                               return head.starts_with(artifact_magic);
                             }};

std::string serialize(const Artifact& artifact) { return Writer().file(artifact); }

void save_artifact(const Artifact& artifact, const std::string& path) {
  write_file(path, artifact_file, serialize(artifact));
}

}  // namespace lamina::core
