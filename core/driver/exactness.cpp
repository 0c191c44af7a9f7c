#include "core/driver/exactness.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>
#include <random>
#include <set>

#include "core/driver/libm_watch.hpp"
#include "core/interpreter/interpreter.hpp"
#include "core/registry/builtin.hpp"
#include "core/registry/isa.hpp"

namespace lamina::core {
namespace {

// Values that reach the usual branches of a kernel. Plain integers may be indices, and are zero.
Value probing_values(const Tensor& tensor) {
  const Array values = Array::zeros(tensor.dtype, tensor.shape);
  std::minstd_rand random;
  if (tensor.dtype == DType::f32) {
    for (float& value : values.values<float>())
      value = static_cast<float>(random() % 801) / 100 - 4;
  } else if (tensor.quantization) {
    for (uint8_t& byte : values.data.as<uint8_t>()) byte = static_cast<uint8_t>(random());
  }
  return Value::of(values);
}

// Runs the node as the reference executor and the host would, from its creation on.
void probe(const Graph& graph, const Node& node, const Registry& registry) {
  for (const bool is_prepared : {false, true}) {
    try {
      Layer layer = registry.create(graph, node);
      if (is_prepared) layer.prepare(host_isa());
      WholeLayer(std::move(layer)).run([&](TensorId id) { return probing_values(graph[id]); });
    } catch (const std::exception&) {
      // A kernel may refuse made-up values. What it called before that still counts.
    }
  }
}

// Probes the node in a child process, since Lamina may be a guest in somebody else's.
std::string inexact_call_of(const Graph& graph, const Node& node, const Registry& registry) {
  constexpr size_t name_bytes = 64;
  constexpr unsigned patience_seconds = 120;
  void* shared =
      ::mmap(nullptr, name_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  check(shared != MAP_FAILED, "out of memory");
  const std::unique_ptr<char, void (*)(char*)> name(static_cast<char*>(shared),
                                                    [](char* at) { ::munmap(at, name_bytes); });
  const pid_t child = ::fork();
  check(child >= 0, "no child process can be started: {}", std::strerror(errno));
  if (child == 0) {
    const rlimit no_core{};
    ::setrlimit(RLIMIT_CORE, &no_core);
    std::signal(SIGALRM, SIG_DFL);
    ::alarm(patience_seconds);
    try {
      const auto called = first_inexact_call([&] { probe(graph, node, registry); });
      called.value_or("").copy(name.get(), name_bytes - 1);
    } catch (const std::exception&) {
      ::_exit(1);  // Nothing may unwind into the parent's code.
    }
    ::_exit(0);
  }
  while (::waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
  return name.get();
}

}  // namespace

Graph withdraw_false_exactness(Graph graph, const Registry& registry,
                               const std::function<void(const std::string&)>& warn) {
  // Of plugins with one name, the first is the one that nodes are bound to.
  std::map<std::string, bool> is_trusted;
  for (const auto& plugin : registry.plugins())
    is_trusted.emplace(plugin->name, is_builtin(*plugin));
  std::set<std::string> warnings;
  for (Node& node : graph.nodes) {
    if (!node.binding.exact || is_trusted[node.binding.plugin]) continue;
    const std::string called = inexact_call_of(graph, node, registry);
    if (called.empty()) continue;
    node.binding.exact = false;
    const std::string warning = fmt::format(
        "the {} kernel of {} in plugin {} is declared exact, but the layer calls {}(), whose bits "
        "differ between machines, so it counts as not exact: `lamina plugin check` tells the fix",
        node.precision, node.op(), in_quotes(node.binding.plugin), called);
    if (warnings.insert(warning).second) warn(warning);
  }
  return graph;
}

}  // namespace lamina::core
