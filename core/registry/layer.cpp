// Creating, preparing and destroying a layer, and the calls of its shape hook and its kernel.
#include "core/registry/layer.hpp"

#include "core/base/huge_page_pool.hpp"
#include "core/registry/hook_call.hpp"
#include "core/registry/isa.hpp"
#include "kernels/library.hpp"

namespace lamina::core {

Layer::Layer(std::shared_ptr<const Plugin> plugin, const LayerType& type,
             const lamina_kernel& kernel, std::unique_ptr<AbiNode> node)
    : plugin_(std::move(plugin)),
      type_(&type),
      kernel_(&kernel),
      node_(std::move(node)),
      state_(nullptr, type.layer.destroy) {}

Layer::Layer(Layer&&) noexcept = default;
Layer::~Layer() = default;

Layer& Layer::operator=(Layer&& other) noexcept {
  // The default assignment would free the old node before the old state, which points to it.
  if (this != &other) {
    this->~Layer();
    new (this) Layer(std::move(other));
  }
  return *this;
}

std::optional<Layer> Layer::create(std::shared_ptr<const Plugin> plugin, const LayerType& type,
                                   const lamina_kernel& kernel, const Graph& graph,
                                   const Node& node, std::string& reason, bool borrows) {
  Layer layer(std::move(plugin), type, kernel,
              std::make_unique<AbiNode>(graph, node, kernel.revision, borrows));
  bool declined = false;
  layer.call("create", [&](lamina_error* error) -> lamina_status {
    void* state = nullptr;
    const lamina_status status = type.layer.create(&layer.node_->abi(), &state, error);
    if (status == LAMINA_OK) layer.state_.reset(state);
    declined = status == LAMINA_DECLINED;
    if (declined) reason = reason_in(*error);
    return declined ? LAMINA_OK : status;
  });
  if (declined) return std::nullopt;
  return layer;
}

const Node& Layer::node() const { return node_->node(); }

void Layer::blame(const char* hook, const std::string& fault) const {
  fail("{}: plugin {}, {} hook: {}", node().describe(), in_quotes(plugin_->name), hook, fault);
}

std::vector<lamina_output_shape> Layer::shapes() const {
  struct Answers {
    std::vector<lamina_output_shape> shapes;
  } answers;
  std::vector<lamina_output_shape> result;
  call("shape", [&](lamina_error* error) {
    const lamina_shape_sink sink{sizeof sink, &answers, collect<&Answers::shapes, Answers>};
    const lamina_status status = type_->layer.shape(state_.get(), &sink, error);
    for (int output = 0; status == LAMINA_OK && output < std::ssize(node().outputs); ++output) {
      if (node_->output(output) == nullptr) continue;
      const lamina_output_shape* found = nullptr;
      for (const lamina_output_shape& answer : answers.shapes) {
        if (answer.output == output) found = &answer;
      }
      check(found != nullptr, "it did not describe output {}", output);
      const Dims shape = checked_shape(found->shape, DType{found->dtype});
      check(!found->bounded || (found->bounded_axis >= 0 && found->bounded_axis < shape.size()),
            "output {} is bounded on axis {} of {}", output, found->bounded_axis, shape);
      result.push_back(*found);
    }
    return status;
  });
  return result;
}

std::vector<lamina_output_shape> Layer::states() const {
  // This keeps a wrong index from causing a huge allocation.
  constexpr int most_added_operands = 64;
  struct Answers {
    std::vector<lamina_output_shape> shapes;
  } answers;
  std::vector<lamina_output_shape>& states = answers.shapes;
  call("shape", [&](lamina_error* error) {
    const lamina_shape_sink sink{sizeof sink, &answers, collect<&Answers::shapes, Answers>};
    const lamina_status status = type_->layer.shape(state_.get(), &sink, error);
    std::erase_if(states, [](const lamina_output_shape& answer) { return !answer.is_state; });
    for (const lamina_output_shape& state : states) {
      check(state.output >= 0 && state.output < std::ssize(node().outputs) + most_added_operands &&
                state.state_input >= 0 &&
                state.state_input < std::ssize(node().inputs) + most_added_operands,
            "it gave output {} as the state for input {}", state.output, state.state_input);
      check(std::ranges::count(states, state.state_input, &lamina_output_shape::state_input) == 1,
            "it gave several outputs as the state for input {}", state.state_input);
      const Dims shape = checked_shape(state.shape, DType{state.dtype});
      const Tensor* fed =
          state.state_input < std::ssize(node().inputs) ? node_->input(state.state_input) : nullptr;
      if (fed != nullptr && fed->shape != shape) {
        fail("output {} is {}, so it cannot be the state for input {}, which is {}", state.output,
             shape, state.state_input, fed->shape);
      }
    }
    return status;
  });
  return states;
}

bool Layer::prepare(Isa isa, const Dims* planned_tile, HugePagePool* pool) {
  isa_ = isa;
  if (type_->prepare.prepare == nullptr) return true;
  bool takes_slices = false;
  struct Memory {
    std::vector<Blob>& blobs;
    HugePagePool* pool;
  } memory{prepared_memory_, pool};
  const auto allocate = [](void* context, int64_t bytes) -> void* {
    try {
      const auto& [blobs, pages] = *static_cast<Memory*>(context);
      const int64_t size = byte_count(DType::u8, {bytes});
      return blobs.emplace_back(pages != nullptr ? pages->zeros(size) : Blob::zeros(size)).data();
    } catch (const std::exception&) {
      return nullptr;
    }
  };
  const lamina_host host{sizeof host,
                         static_cast<lamina_isa>(isa),
                         host_cache_bytes(),
                         &memory,
                         allocate,
                         &kernels::library(),
                         planned_tile ? &planned_tile->abi() : nullptr,
                         &takes_slices};
  call("prepare",
       [&](lamina_error* error) { return type_->prepare.prepare(state_.get(), &host, error); });
  return takes_slices;
}

void Layer::run(const lamina_tile& tile) const {
  call("kernel", [&](lamina_error* error) { return kernel_->run(state_.get(), &tile, error); });
}

void Layer::merge(const Pass& described, int pass, void* into, const void* from,
                  int64_t points) const {
  if (described.merge == LAMINA_MERGE_CUSTOM) {
    return type_->dataflow.merge(state_.get(), pass, into, from, points);
  }
  visit_dtype(described.accumulator_dtype, [&]<class T>(T) {
    T* ours = static_cast<T*>(into);
    const T* theirs = static_cast<const T*>(from);
    for (int64_t i = 0; i < points * described.accumulator_count; ++i) {
      ours[i] = described.merge == LAMINA_MERGE_ADD   ? static_cast<T>(ours[i] + theirs[i])
                : described.merge == LAMINA_MERGE_MAX ? std::max(ours[i], theirs[i])
                                                      : std::min(ours[i], theirs[i]);
    }
  });
}

}  // namespace lamina::core
