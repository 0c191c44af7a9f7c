#include "tests/support/laid_out.hpp"

#include <algorithm>

#include "core/registry/tile_frame.hpp"

namespace lamina::testing {
namespace {

constexpr std::byte unused{0xA5};

core::Blob spread(const Array& values, const Dims& strides) {
  int64_t span = LAMINA_OVERREAD_BYTES;
  for (int axis = 0; axis < strides.size(); ++axis)
    span += (values.shape[axis] - 1) * strides[axis];
  core::Blob memory = core::Blob::zeros(span * size_of(values.dtype));
  std::fill_n(memory.data(), memory.size(), unused);
  core::copy_strided(values.shape, size_of(values.dtype), values.data.data(),
                     dense_strides(values.shape), memory.data(), strides);
  return memory;
}

}  // namespace

Dims strides_in(const Dims& shape, const Dims& order, int64_t gap) {
  Dims padded = shape;
  padded[order.back()] += gap;
  return dense_strides(padded, order);
}

LaidOut::LaidOut(const GraphBuilder& net, Isa isa, std::vector<Dims> strides)
    : layer_(builtin_registry().create(net.graph, net.graph.nodes.at(0))) {
  layer_.prepare(isa);
  flow_ = layer_.dataflow();
  size_t next = 0;
  for (const core::Operand& operand : flow_.operands) {
    if (operand.constant != nullptr) {
      strides_.push_back(dense_strides(operand.shape));
      memories_.push_back(net.graph[operand.tensor].data);
      continue;
    }
    const bool is_input = operand.kind == core::Operand::Kind::input;
    const Array values =
        is_input ? net.inputs.at(next) : Array::zeros(operand.dtype, operand.shape);
    strides_.push_back(strides.at(next++));
    memories_.push_back(spread(values, strides_.back()));
  }
}

void LaidOut::run() const {
  core::TileFrame frame;
  const core::Box box = core::Box::whole(flow_.passes[0].extent);
  frame.begin(layer_, flow_, 0, box);
  for (const core::Access& access : flow_.passes[0].accesses) {
    frame.bind_in(access, box, memories_[access.operand].data(), strides_[access.operand]);
  }
  frame.run();
}

Array LaidOut::result() const {
  run();
  const core::Operand& output = flow_.operands.back();
  const core::Blob& memory = memories_.back();
  Array values = Array::zeros(output.dtype, output.shape);
  core::copy_strided(output.shape, size_of(output.dtype), memory.data(), strides_.back(),
                     values.data.data(), dense_strides(output.shape));
  const core::Blob expected = spread(values, strides_.back());
  core::check(std::equal(memory.data(), memory.data() + memory.size(), expected.data()),
              "the kernel wrote outside its output");
  return values;
}

}  // namespace lamina::testing
