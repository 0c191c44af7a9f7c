#include <algorithm>

#include "core/graph/operands.hpp"
#include "core/runtime/executor.hpp"
#include "core/runtime/model.hpp"

namespace lamina::core {
namespace {

using Kind = Storage::Kind;

const lamina_io& io_at(const std::vector<lamina_io>& ios, int index, const char* kind) {
  check_io_index(index, ios.size(), kind);
  return ios[index];
}

}  // namespace

Context::Context(std::shared_ptr<const Model> model, const lamina_port& port, Tune* tune)
    : model_(std::move(model)) {
  check_target(model_->artifact().target_name, port);
  if (model_->kernels() != Model::Kernels::portable) {
    model_ =
        std::make_shared<Model>(model_->artifact(), model_->registry(), Model::Kernels::portable);
  }
  const std::lock_guard lock(model_->program().hook_mutex());
  executor_ = std::make_unique<Executor>(model_->program(), model_->artifact().program.plan, port);
  if (tune != nullptr) tuned_ = tune(*model_);
  executor_->run_kernels_with(tuned_.get());
}

Context::~Context() = default;

const Plan& Context::plan() const { return executor_->plan(); }

void Context::bind(Kind kind, int index, const void* data, const int64_t* strides) {
  const bool is_input = kind == Kind::input;
  const lamina_io& io = is_input ? io_at(model_->inputs(), index, "input")
                                 : io_at(model_->outputs(), index, "output");
  const BoundBuffer buffer = checked_buffer(io, kind, data, strides);
  if (is_input)
    check_frame(io, model_->artifact().graph.inputs[index].preprocessing.format, buffer);
  if (buffer.end > buffer.begin)
    executor_->share(buffer.lowest(), static_cast<int64_t>(buffer.end - buffer.begin), !is_input);
  executor_->bind(kind, index, buffer.data, buffer.strides);
  (is_input ? inputs_[index] : outputs_[2 * index + (kind == Kind::raw_output ? 1 : 0)]) = buffer;
  if (is_input) frames_[index].planes = {};

  // An input that overlaps an output needs a copy. That is allocated here, since a run allocates
  // nothing.
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (input_copies_[i] || !overlaps_an_output(inputs_[i])) continue;
    const Blob copy = Blob::zeros(model_->inputs()[i].bytes);
    executor_->share(copy.data(), copy.size(), false);
    input_copies_[i] = copy;
  }
}

bool Context::overlaps_an_output(const BoundBuffer& input) const {
  return std::any_of(outputs_.begin(), outputs_.end(),
                     [&](const BoundBuffer& output) { return input.overlaps(output); });
}

void Context::connect_inputs() {
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    const lamina_io& io = model_->inputs()[i];
    const BoundBuffer& input = inputs_[i];
    for (const BoundBuffer& plane : frames_[i].planes) {
      if (overlaps_an_output(plane))
        fail("a plane of {} shares memory with an output", in_quotes(io.name));
    }
    if (frames_[i].planes[0].data != nullptr) continue;
    if (input.data == nullptr) fail("input {} is not bound", in_quotes(io.name));
    if (!input_copies_[i]) continue;
    if (overlaps_an_output(input)) {
      const Dims dense = dense_strides(io.shape);
      copy_strided(io.shape, size_of(DType{io.dtype}), input.data, input.strides,
                   input_copies_[i].data(), dense);
      executor_->bind(Kind::input, i, input_copies_[i].data(), dense);
    } else {
      executor_->bind(Kind::input, i, input.data, input.strides);
    }
  }
}

void Context::bind_state() {
  const auto bind_all = [&](Kind kind, size_t first, const StateArrays& arrays) {
    for (const Array& array : arrays) {
      executor_->share(array.data.data(), array.data.size(), kind == Kind::output);
      executor_->bind(kind, static_cast<int>(first++), array.data.data(),
                      dense_strides(array.shape));
    }
  };
  bind_all(Kind::input, model_->inputs().size(), state_);
  bind_all(Kind::output, model_->outputs().size(), next_state_);
  is_state_bound_ = true;
}

void Context::unbind_all() {
  is_state_bound_ = false;
  executor_->unbind_all();
  std::fill(inputs_.begin(), inputs_.end(), BoundBuffer{});
  std::fill(outputs_.begin(), outputs_.end(), BoundBuffer{});
  for (FrameState& frame : frames_) frame.planes = {};
}

void Context::bind_input(int index, const void* data, const int64_t* strides) {
  bind(Kind::input, index, data, strides);
}
void Context::bind_output(int index, void* data, const int64_t* strides) {
  bind(Kind::output, index, data, strides);
}
void Context::bind_raw_output(int index, void* data, const int64_t* strides) {
  bind(Kind::raw_output, index, data, strides);
}

void Context::run(const Recording& recording) {
  connect_inputs();
  if (!is_state_bound_) bind_state();
  executor_->run(recording);
  copy_state(next_state_, state_);
}

Dims Context::real_shape(int output) const {
  Dims shape = io_at(model_->outputs(), output, "output").shape;
  const Graph& graph = model_->artifact().graph;
  if (const std::optional<Bound>& bound = graph[graph.outputs[output].tensor].bound) {
    shape[bound->axis] =
        std::clamp<int64_t>(executor_->real_extent(bound->source), 0, shape[bound->axis]);
  }
  return shape;
}

std::vector<Array> Context::run(std::span<const Array> inputs, bool raw,
                                const Recording& recording) {
  check_inputs(model_->artifact().graph, inputs);
  struct Unbind {
    ~Unbind() { context.unbind_all(); }
    Context& context;
  } const unbind{*this};
  unbind_all();

  for (int i = 0; i < std::ssize(inputs); ++i) bind_input(i, inputs[i].data.data());
  std::vector<Array> outputs, reals;
  for (const lamina_io& io : model_->outputs()) {
    const int index = static_cast<int>(outputs.size());
    const bool is_raw = raw && io.raw_dtype != LAMINA_DTYPE_UNKNOWN;
    outputs.push_back(Array::zeros(DType{is_raw ? io.raw_dtype : io.dtype}, io.shape));
    bind(is_raw ? Kind::raw_output : Kind::output, index, outputs.back().data.data(), nullptr);
    // A trace must hold every layer. The layer that converts the integers to real values runs only
    // if its output is bound.
    if (is_raw && recording.trace != nullptr) {
      bind_output(index, reals.emplace_back(Array::zeros(DType{io.dtype}, io.shape)).data.data());
    }
  }
  run(recording);
  const Graph& graph = model_->artifact().graph;
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (const std::optional<Bound>& bound = graph[graph.outputs[i].tensor].bound) {
      outputs[i] = cut(outputs[i], bound->axis, real_shape(i)[bound->axis]);
    }
  }
  return outputs;
}

}  // namespace lamina::core
