#include <cstring>

#include "core/interpreter/interpreter.hpp"
#include "core/registry/layout.hpp"
#include "core/registry/sized.hpp"
#include "core/registry/tile_frame.hpp"
#include "lamina/abi/kernel_library.h"

namespace lamina::core {
namespace {

using Kind = Operand::Kind;

bool is_same_in_memory(const Dims& shape, const Dims& a, const Dims& b) {
  const Dims a_strides = dense_strides(shape, a), b_strides = dense_strides(shape, b);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && a_strides[axis] != b_strides[axis]) return false;
  }
  return true;
}

Value constant_of(const Operand& operand) {
  const Blob borrowed(nullptr, operand.constant, byte_count(operand.dtype, operand.shape));
  return Value::of({operand.dtype, operand.shape, borrowed});
}

// An output for which the layer requests no layout takes the order of the first input that has its
// rank and is not a constant.
Dims inherited_order(const Operand& output, const Dataflow& flow,
                     const std::vector<Value>& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (flow.operands[i].kind == Kind::input && flow.operands[i].constant == nullptr &&
        values[i].data && values[i].shape.size() == output.shape.size()) {
      return values[i].order;
    }
  }
  return Dims::iota(output.shape.size());
}

}  // namespace

Value Value::reordered(const Dims& wanted) const {
  Value result = *this;
  result.order = wanted;
  if (is_same_in_memory(shape, order, wanted)) return result;
  result.data = Blob::zeros(data.size());
  copy_strided(shape, size_of(dtype), data.data(), strides(), result.data.data(), result.strides());
  return result;
}

WholeLayer::WholeLayer(Layer layer)
    : layer_(std::move(layer)), flow_(layer_.dataflow()), traits_(layer_.traits()) {}

std::vector<Value> WholeLayer::run(const std::function<Value(TensorId)>& read,
                                   const InnerObserver& observe,
                                   const ProductObserver& observe_product) const {
  std::vector<Value> values(flow_.operands.size());
  Dims output_order;
  for (size_t i = 0; i < values.size(); ++i) {
    const Operand& operand = flow_.operands[i];
    const bool is_output = operand.kind == Kind::output;
    const lamina_layout* layout = is_output || operand.kind == Kind::input
                                      ? traits_.find_layout(is_output, operand.index)
                                      : nullptr;
    if (is_output || operand.kind == Kind::kept) {
      values[i] = Value::of(Array::zeros(operand.dtype, operand.shape));
      if (!is_output) continue;
      values[i].order = layout ? order_of(*layout) : inherited_order(operand, flow_, values);
      if (operand.index == 0) output_order = values[i].order;
    } else if (operand.constant != nullptr) {
      values[i] = constant_of(operand);
      if (layout != nullptr && layout->strength != LAMINA_LAYOUT_PREFERRED) {
        values[i] = values[i].reordered(order_of(*layout));
      }
    } else if (operand.kind == Kind::residual) {
      values[i] = read(operand.tensor).reordered(output_order);
    } else if (flow_.uses_input(operand.index)) {
      values[i] = read(operand.tensor);
      if (layout != nullptr) values[i] = values[i].reordered(order_of(*layout));
    }
  }

  struct Observers {
    const InnerObserver& inner;
    const ProductObserver& product;
  } observers{observe, observe_product};
  const lamina_observer observer{
      sizeof observer, &observers,
      [](void* context, int32_t inner, const float* seen, int64_t count) {
        if (const InnerObserver& see = static_cast<Observers*>(context)->inner)
          see(inner, {seen, static_cast<size_t>(count)});
      },
      [](void* context, int32_t weight, const lamina_convolution* product) {
        if (const ProductObserver& see = static_cast<Observers*>(context)->product)
          see(weight, read_sized(product));
      }};
  int64_t real_extent = 0;
  TileFrame frame;
  for (int pass = 0; pass < std::ssize(flow_.passes); ++pass) {
    if (!has_work(flow_.passes[pass], flow_.passes[pass].extent)) continue;
    const Box box = Box::whole(flow_.passes[pass].extent);
    const std::vector<lamina_tile_buffer> buffers = layer_.scratch(pass, box.extent);
    const Array scratch = Array::zeros(DType::u8, {scratch_bytes(buffers)});
    frame.begin(layer_, flow_, pass, box);
    for (const Access& access : flow_.passes[pass].accesses) {
      const Value& value = values[access.operand];
      frame.bind_in(access, box, value.data.data(), value.strides());
    }
    frame.set_scratch(buffers, scratch.data.data());
    frame.tile().real_extent = &real_extent;
    if (observe || observe_product) frame.tile().observer = &observer;
    frame.run();
  }

  std::vector<Value> outputs(flow_.output_count);
  for (size_t i = 0; i < values.size(); ++i) {
    if (flow_.operands[i].kind != Kind::output) continue;
    values[i].real_extent = real_extent;
    outputs[flow_.operands[i].index] = std::move(values[i]);
  }
  return outputs;
}

}  // namespace lamina::core
