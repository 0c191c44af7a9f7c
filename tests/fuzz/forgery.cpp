// Most changed bytes only spoil a FlatBuffer. So the fuzzer of artifacts also changes single
// fields.
#include <cstring>
#include <random>

#include "core/artifact/artifact.hpp"

namespace {

using namespace lamina;
using namespace lamina::core;

class Forger {
 public:
  explicit Forger(unsigned seed) : random_(seed) {}

  void change(Artifact& artifact) {
    Program& program = artifact.program;
    switch (below(8)) {
      case 0:
      case 1:
      case 2: return change(artifact.graph.tensors);
      case 3:
      case 4: return change(artifact.graph.nodes);
      case 5: return change(program.steps);
      case 6: return change(program.plan.groups);
      default: return one_of(program.storages, program.plan.addresses, program.raw_outputs);
    }
  }

 private:
  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }

  template <class... Fields>
  void one_of(Fields&... fields) {
    int64_t chosen = below(sizeof...(fields));
    ((chosen-- == 0 ? change(fields) : void()), ...);
  }

  template <std::integral T>
  void change(T& number) {
    const auto old = static_cast<uint64_t>(number);
    const uint64_t values[] = {0, 1, old + 1, old - 1, old * 2, old + 64, -old, 1ULL << below(64)};
    number = static_cast<T>(values[below(std::ssize(values))]);
  }
  void change(float& number) {
    const float values[] = {0, -number, 1e-38F, 1e38F, Epilogue::unbounded};
    number = values[below(std::ssize(values))];
  }
  void change(DType& dtype) { dtype = DType{static_cast<int32_t>(below(12))}; }
  void change(Precision& precision) { precision = Precision{static_cast<int32_t>(below(3))}; }
  template <class T>
  void change(std::vector<T>& list) {
    if (list.empty()) return;
    const int64_t how = below(10);
    if (how == 0) return list.pop_back();
    if (how == 1) return list.push_back(T(list[0]));
    change(list[below(std::ssize(list))]);
  }
  void change(Dims& dims) {
    std::vector<int64_t> list(dims.begin(), dims.end());
    change(list);
    if (list.size() <= max_rank) dims = Dims::of(list);
  }
  void change(Quantization& q) {
    const int64_t how = below(4);
    if (how == 0) q = {};
    if (how == 1) q = {std::vector<float>(1 + below(5), 0.5F), {}, static_cast<int>(below(4))};
    if (how > 1) one_of(q.scales, q.zero_points, q.axis);
  }
  void change(Blob& data) {
    if (data.size() == 0) return;
    data = Blob::copy_of(data.data(), data.size());
    std::memset(data.data(), below(2) == 0 ? 0x7f : 0x80, 1 + below(data.size()));
  }
  void change(Attribute& attribute) {
    if (auto* ints = std::get_if<Attribute::Ints>(&attribute.value)) change(*ints);
    if (auto* floats = std::get_if<Attribute::Floats>(&attribute.value)) change(*floats);
  }
  void change(std::optional<Epilogue>& fused) {
    if (!fused) fused.emplace();
    one_of(fused->rounded, fused->low, fused->high, fused->table, fused->residual);
  }
  void change(Tensor& t) { one_of(t.dtype, t.shape, t.quantization, t.quantization, t.data); }
  void change(Node& n) {
    one_of(n.inputs, n.outputs, n.attributes, n.precision, n.epilogue, n.inner);
  }
  void change(Place& p) { one_of(p.storage, p.offset, p.strides, p.order); }
  void change(Step& s) { one_of(s.node, s.dtype, s.shape, s.places, s.places); }
  void change(Buffer& b) { one_of(b.offset, b.bytes, b.copies); }
  void change(Stage& s) { one_of(s.step, s.pass, s.buffers); }
  void change(Group& g) {
    one_of(g.stages, g.tile, g.loops, g.block_offset, g.scratch, g.accumulators, g.workers);
  }
  void change(Storage& s) { one_of(s.index, s.bytes); }
  void change(Address& a) { one_of(a.memory, a.offset); }

  std::mt19937 random_;
};

}  // namespace

// NOLINTBEGIN: libFuzzer chooses these names.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  if (seed % 3 == 0) return LLVMFuzzerMutate(data, size, room);
  try {
    Artifact artifact = deserialize(Blob::copy_of(data, static_cast<int64_t>(size)), "");
    Forger(seed).change(artifact);
    const std::string file = serialize(artifact);
    if (file.size() <= room) return file.copy(reinterpret_cast<char*>(data), room);
  } catch (const std::exception&) {
  }
  return LLVMFuzzerMutate(data, size, room);
}
// NOLINTEND
