// Unrolls a loop, one iteration at a time. The iteration's number is a constant in each copy of the
// body, so counters and conditions fold, and the count may be anything that follows from shapes and
// constants.
#include <algorithm>
#include <map>
#include <utility>

#include "core/compiler/passes/node_walk.hpp"

namespace lamina::core {
namespace {

constexpr int64_t most_unrolled_nodes = 50'000;  // For the whole model.
// A head's and a tail's operands begin with two that control the loop.
constexpr size_t first_carried = 2;

int64_t loop_control(const Graph& graph, TensorId id, const char* what, int64_t fallback) {
  if (id == no_tensor) return fallback;
  const Tensor& given = graph[id];
  check(given.is_constant() && given.shape.product() == 1,
        "the data decide its {} {}, and such control flow is not supported, since every tile and "
        "buffer is planned before the run\nexport the loop with a fixed count, or give an input of "
        "the model a value with --bind",
        what, in_quotes(given.name));
  return given.values().to_vector<int64_t>()[0];
}

}  // namespace

void NodeWalk::resolve_loop(const std::vector<Node>& loop) {
  const Node& head = loop.front();
  try {
    if (!reads_blocked(head)) return unroll(loop);
  } catch (const Error& error) {
    note_fault(head, error);
  }
  keep_unresolved(with_current_inputs(head));
  std::for_each(loop.begin() + 1, loop.end(), [&](const Node& node) { visit(node); });
}

// Returns copies of the body and the tail, which read the given values and write new tensors.
std::vector<Node> NodeWalk::copy_of_iteration(const std::vector<Node>& loop, int64_t iteration,
                                              const std::vector<TensorId>& carried) {
  unrolled_nodes_ += std::ssize(loop);
  check(unrolled_nodes_ <= most_unrolled_nodes,
        "with its iteration {}, the model's unrolled loops pass the limit of {} nodes", iteration,
        most_unrolled_nodes);
  // A node that is named like its output keeps that likeness.
  std::map<std::string, std::string> names;
  const auto numbered = [&](const std::string& name) {
    const auto [entry, is_new] = names.try_emplace(name);
    if (is_new) entry->second = work_.fresh_name(name, copy_counts_[name]);
    return entry->second;
  };
  const std::vector<TensorId>& given = loop.front().outputs;
  const auto constant = [&](TensorId like, const Array& value) {
    return work_.add({numbered(work_.graph[like].name), value.dtype, {}, {}, value.data});
  };
  std::map<TensorId, TensorId> copies{
      {given[0], constant(given[0], Array::of<int64_t>({}, {iteration}))},
      {given[1], constant(given[1], Array::of<int64_t>({}, {1}).cast(DType::boolean))}};
  for (size_t i = 0; i < carried.size(); ++i) copies[given[first_carried + i]] = carried[i];

  std::vector<Node> nodes(loop.begin() + 1, loop.end());
  for (Node& node : nodes) {
    for (TensorId& id : node.inputs) {
      if (const auto found = copies.find(id); found != copies.end()) id = found->second;
    }
    work_.count_reads(node, 1);
    if (&node == &nodes.back()) break;
    node.name = numbered(node.name);
    for (TensorId& id : node.outputs) {
      if (id == no_tensor) continue;
      Tensor copy = work_.graph[id];
      copy.name = numbered(copy.name);
      const TensorId original = std::exchange(id, work_.add(std::move(copy)));
      copies[original] = id;
    }
  }
  return nodes;
}

void NodeWalk::unroll(const std::vector<Node>& loop) {
  const Node &head = loop.front(), &tail = loop.back();
  const int64_t count =
      loop_control(work_.graph, work_.current(head.inputs[0]), "count", INT64_MAX);
  const size_t carried_count = head.inputs.size() - first_carried;
  std::vector<std::vector<TensorId>> collected(tail.outputs.size() - carried_count);
  // The condition and the carried values are the inputs of this node, whose reads keep them alive.
  Node last = head;
  work_.count_reads(last, 1);
  std::vector<TensorId> carried(carried_count);
  for (int64_t iteration = 0;; ++iteration) {
    for (size_t i = 0; i < carried_count; ++i) {
      carried[i] = work_.current(last.inputs[first_carried + i]);
      check(carried[i] != no_tensor, "a value that it carries is absent");
    }
    if (iteration >= count ||
        loop_control(work_.graph, work_.current(last.inputs[1]), "condition", 1) == 0) {
      break;
    }
    std::vector<Node> nodes = copy_of_iteration(loop, iteration, carried);
    work_.count_reads(last, -1);
    last = std::move(nodes.back());
    nodes.pop_back();
    walk(nodes);
    if (reads_blocked(last)) return keep_unresolved(with_current_inputs(last));
    for (size_t i = 0; i < collected.size(); ++i) {
      collected[i].push_back(work_.current(last.inputs[first_carried + carried_count + i]));
      work_.count_reads({.inputs = {collected[i].back()}}, 1);
    }
  }
  for (size_t i = 0; i < carried_count; ++i) work_.replace(tail.outputs[i], carried[i]);
  work_.count_reads(last, -1);
  for (size_t i = 0; i < collected.size(); ++i) {
    lists_.define(tail.outputs[carried_count + i], std::move(collected[i]));
  }
}

}  // namespace lamina::core
