// The bridge makes a plugin of a Python file. The registry loads it only when a .py file is named
// on the plugin path, and from then on sees layers like any others, with the three required hooks.
//
// The file runs in a Python process of its own (worker.py), to which each hook sends the node and
// its operands. So Lamina links to no Python, any interpreter with NumPy will do, and the command,
// the Python package and a C application all take the same route. The price is a copy of each
// operand, which is little beside the time that NumPy takes.
#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>
#include <iterator>
#include <memory>
#include <vector>

#include "lamina/detail/adapter.hpp"
#include "message.hpp"
#include "worker_process.hpp"

namespace lamina::python {
namespace {

using detail::guarded;

// Returns the rest of an answer, or throws the reason that it gives. A Refusal declines the node.
MessageReader checked(std::string content) {
  MessageReader answer(std::move(content));
  const int64_t status = answer.number();
  if (status == LAMINA_DECLINED) refuse(answer.bytes());
  if (status != LAMINA_OK) throw std::runtime_error(std::string(answer.bytes()));
  return answer;
}

// One loaded file. Its text is read once, so that a later edit changes no model that is in use.
class File {
 public:
  explicit File(const std::string& path) : name_(path.substr(path.rfind('/') + 1)) {
    std::ifstream stream(path, std::ios::binary);
    require(stream.good(), "it cannot be read: ", std::strerror(errno));
    MessageWriter greeting;
    greeting.bytes(path);
    greeting.bytes(std::string(std::istreambuf_iterator<char>(stream), {}));
    greeting_ = std::move(greeting.content);
  }
  File(const File&) = delete;
  ~File() {
    if (WorkerProcess* last = worker_; last != nullptr && last->belongs_to_this_process())
      delete last;
  }

  // A child of fork() gets a worker of its own. It abandons its parent's, whose lock may be held by
  // a thread that the child does not have.
  WorkerProcess& worker() {
    WorkerProcess* known = worker_;
    if (known != nullptr && known->belongs_to_this_process()) return *known;
    auto fresh = std::make_unique<WorkerProcess>(greeting_);
    return worker_.compare_exchange_strong(known, fresh.get()) ? *fresh.release() : *known;
  }

  // Runs the file, and describes its layers. Each is `prototype` with an operator.
  const lamina_plugin* describe(const lamina_layer& prototype) {
    MessageReader answer = checked(worker().answer_to_greeting());
    version_ = answer.bytes();
    names_.resize(2 * static_cast<size_t>(answer.number()));
    for (std::string& name : names_) name = answer.bytes();
    for (size_t i = 0; i < names_.size(); i += 2) {
      layers_.push_back(prototype);
      layers_.back().domain = names_[i].c_str();
      layers_.back().type = names_[i + 1].c_str();
    }
    for (const lamina_layer& layer : layers_) pointers_.push_back(&layer);
    plugin_ = {sizeof plugin_,
               LAMINA_ABI_VERSION,
               name_.c_str(),
               version_.c_str(),
               static_cast<int32_t>(layers_.size()),
               pointers_.data()};
    return &plugin_;
  }

 private:
  std::string name_, version_, greeting_;
  std::atomic<WorkerProcess*> worker_{nullptr};
  std::vector<std::string> names_;  // The domain and the type of each layer.
  std::vector<lamina_layer> layers_;
  std::vector<const lamina_layer*> pointers_;
  lamina_plugin plugin_{};
};

// Calls `visit` for each run of adjacent bytes of a view, in row-major order.
template <class Visit>
void for_each_run(const lamina_view& view, const Visit& visit) {
  const int64_t bytes = size_of(DType{view.dtype});
  Dims outer = Dims::of(view.extent, view.rank);
  if (outer.product() == 0) return;
  int64_t run = 1;
  for (int axis = view.rank - 1; axis >= 0 && (view.stride[axis] == run || outer[axis] == 1);
       --axis)
    run *= std::exchange(outer[axis], 1);
  for_each_index(outer, [&](const Dims& at) {
    visit(static_cast<char*>(view.data) + dot(at, view.stride) * bytes,
          static_cast<size_t>(run * bytes));
  });
}

// A tensor is its type, its shape, whether it has values, and those. The type of an absent one is
// 0.
void write_tensor(MessageWriter& message, const Tensor& tensor, const lamina_view* view = nullptr) {
  message.number(tensor ? tensor.abi()->dtype : LAMINA_DTYPE_UNKNOWN);
  if (!tensor) return;
  message.values(tensor.abi()->shape.dims, tensor.rank());
  message.number(view != nullptr || tensor.is_constant());
  const int64_t bytes = tensor.count() * size_of(tensor.dtype());
  if (view != nullptr) {
    message.number(bytes);
    for_each_run(*view, [&](const char* run, size_t size) { message.content.append(run, size); });
  } else if (tensor.is_constant()) {
    message.values(static_cast<const char*>(tensor.abi()->data), bytes);
  }
}

void write_attribute(MessageWriter& message, const lamina_attribute& attribute) {
  message.bytes(attribute.name);
  message.number(attribute.kind);
  switch (attribute.kind) {
    case LAMINA_ATTRIBUTE_INTS: return message.values(attribute.ints, attribute.count);
    case LAMINA_ATTRIBUTE_FLOATS: return message.values(attribute.floats, attribute.count);
    case LAMINA_ATTRIBUTE_TENSOR: return write_tensor(message, attribute.tensor);
    default:
      message.number(attribute.count);
      for (int64_t i = 0; i < attribute.count; ++i) message.bytes(attribute.strings[i]);
  }
}

class PythonLayer {
 public:
  // Python is asked for the outputs' shapes only while the node does not have them yet.
  PythonLayer(File& file, const Node& node) : file_(file), node_(node) {
    bool is_known = true;
    for (int i = 0; i < node.output_count(); ++i) {
      if (!node.has_output(i)) continue;
      const lamina_tensor& output = *node.output(i).abi();
      outputs_.push_back({sizeof(lamina_output_shape), i, output.dtype, output.shape});
      is_known = is_known && output.shape.rank >= 0;
    }
    if (is_known) return;
    MessageReader answer = call(nullptr);
    for (lamina_output_shape& output : outputs_) {
      output.dtype = static_cast<lamina_dtype>(answer.number());
      Dims shape;
      for (int64_t rank = answer.number(); rank > 0; --rank) shape.push_back(answer.number());
      output.shape = shape.abi();
    }
  }

  void shape(const lamina_shape_sink& sink) const {
    for (const lamina_output_shape& output : outputs_) sink.output(sink.context, &output);
  }

  void run(const lamina_tile& tile) const {
    MessageReader answer = call(&tile);
    for (const lamina_output_shape& output : outputs_) {
      std::string_view values = answer.bytes();
      for_each_run(*tile.outputs[output.output],
                   [&](char* run, size_t size) { values.remove_prefix(values.copy(run, size)); });
    }
  }

 private:
  // Without a tile, this asks for the shapes.
  MessageReader call(const lamina_tile* tile) const {
    const lamina_node& node = *node_.abi();
    MessageWriter request;
    request.number(tile != nullptr);
    request.bytes(node.domain);
    request.bytes(node.type);
    request.number(node.attribute_count);
    for (int i = 0; i < node.attribute_count; ++i) write_attribute(request, *node.attributes[i]);
    request.number(node.input_count);
    for (int i = 0; i < node.input_count; ++i)
      write_tensor(request, node.inputs[i], tile != nullptr ? tile->inputs[i] : nullptr);
    request.number(std::ssize(outputs_));
    for (const lamina_output_shape& output : outputs_) {
      request.number(output.output);
      request.number(output.dtype);
      request.values(output.shape.dims, std::max(output.shape.rank, 0));
    }
    return checked(file_.worker().ask(request.content));
  }

  File& file_;
  Node node_;
  std::vector<lamina_output_shape> outputs_;  // Those that are present.
};

// The create hook gets no context, so each loaded file has a slot with a hook of its own.
constexpr size_t most_files = 256;
struct Slot {
  std::atomic<File*> file;
  std::atomic<const lamina_plugin*> plugin;
};
std::array<Slot, most_files> slots;

[[gnu::noinline]] lamina_status create_in(const Slot& slot, const lamina_node* node, void** state,
                                          lamina_error* error) {
  return guarded(
      error, [&] { *state = new PythonLayer(*slot.file, node); }, LAMINA_DECLINED);
}

template <size_t... slot>
constexpr auto create_hooks(std::index_sequence<slot...>) {
  return std::array<decltype(lamina_layer::create), sizeof...(slot)>{
      [](const lamina_node* node, void** state, lamina_error* error) {
        return create_in(slots[slot], node, state, error);
      }...};
}

lamina_layer prototype_for(size_t slot) {
  static constexpr auto hooks = create_hooks(std::make_index_sequence<most_files>());
  static constexpr lamina_kernel kernel{
      sizeof(lamina_kernel), LAMINA_PRECISION_F32, 1, false,
      [](const void* state, const lamina_tile* tile, lamina_error* error) {
        return guarded(error, [&] { static_cast<const PythonLayer*>(state)->run(*tile); });
      }};
  static constexpr const lamina_kernel* kernels[] = {&kernel};
  return {.size = sizeof(lamina_layer),
          .first_opset = 1,
          .create = hooks[slot],
          .destroy = [](void* state) { delete static_cast<PythonLayer*>(state); },
          .shape =
              [](const void* state, const lamina_shape_sink* sink, lamina_error* error) {
                return guarded(error,
                               [&] { static_cast<const PythonLayer*>(state)->shape(*sink); });
              },
          .kernel_count = 1,
          .kernels = kernels};
}

const lamina_plugin* open_file(const std::string& path) {
  auto file = std::make_unique<File>(path);
  for (size_t index = 0; index < most_files; ++index) {
    Slot& slot = slots[index];
    if (File* none = nullptr; !slot.file.compare_exchange_strong(none, file.get())) continue;
    try {
      slot.plugin = file->describe(prototype_for(index));
    } catch (const std::exception&) {
      slot.file = nullptr;
      throw;
    }
    [[maybe_unused]] const File* owned_by_the_slot = file.release();
    return slot.plugin;
  }
  refuse("this process already has ", most_files, " Python files loaded, which is the limit");
}

}  // namespace
}  // namespace lamina::python

// Runs the file, and returns its plugin, which lives until it is closed. On failure it returns
// NULL.
LAMINA_EXPORT const lamina_plugin* lamina_python_open(const char* path, lamina_error* error) {
  const lamina_plugin* plugin = nullptr;
  lamina::detail::guarded(error, [&] { plugin = lamina::python::open_file(path); });
  return plugin;
}

LAMINA_EXPORT void lamina_python_close(const lamina_plugin* plugin) {
  for (lamina::python::Slot& slot : lamina::python::slots) {
    if (const lamina_plugin* ours = plugin; slot.plugin.compare_exchange_strong(ours, nullptr))
      return delete slot.file.exchange(nullptr);
  }
}
