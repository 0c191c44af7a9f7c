#include "core/compiler/passes/lists.hpp"

#include <algorithm>

#include "core/importer/builder.hpp"
#include "core/importer/import.hpp"

namespace lamina::core {
namespace {

constexpr size_t most_members = 50'000;

}  // namespace

// Returns the first `count` inputs, with each list replaced by its members.
std::vector<TensorId> Lists::joined_inputs(const Node& node, size_t count) {
  std::vector<TensorId> joined;
  for (size_t i = 0; i < count; ++i) {
    const TensorId id = optional_input(node, i);
    const auto list = members_.find(id);
    if (list == members_.end()) {
      if (id != no_tensor) joined.push_back(id);
    } else if (i == 0 && !work_.is_shared(id) &&
               std::count(node.inputs.begin(), node.inputs.end(), id) == 1) {
      // A loop that appends in each iteration would otherwise keep a copy for each.
      joined = std::move(list->second);
    } else {
      joined.insert(joined.end(), list->second.begin(), list->second.end());
    }
    check(joined.size() <= most_members, "a sequence passes the limit of {} members", most_members);
  }
  return joined;
}

size_t Lists::position(const Node& node, size_t input, int64_t count, int64_t last) const {
  int64_t index = -1;
  if (const TensorId id = optional_input(node, input); id != no_tensor) {
    const Tensor& given = work_.graph[id];
    check(given.is_constant() && given.shape.product() == 1,
          "the position {} must be one value that follows from shapes and constants",
          in_quotes(given.name));
    index = given.values().to_vector<int64_t>()[0];
  }
  check(index >= -count && index <= last, "a sequence of {} has no position {}", count, index);
  return index < 0 ? index + count : index;
}

bool Lists::settle(Node& node) {
  if (node.find_attribute(list_attribute) == nullptr) {
    for (const TensorId id : node.inputs) {
      check(!contains(id), "it reads a sequence, which only the operators of sequences can");
    }
    return false;
  }
  const auto use = static_cast<ListUse>(int_of(node, list_attribute, 0));
  const bool edits = use == ListUse::insert || use == ListUse::erase;
  std::vector<TensorId> members = joined_inputs(node, edits ? 1 : node.inputs.size());
  if (use == ListUse::read) {
    node.inputs = std::move(members);
    work_.count_reads(node, 1);
    return false;
  }
  check(node.outputs.size() == 1 && node.outputs[0] != no_tensor, "it must have one output");
  const int64_t count = std::ssize(members);
  if (use == ListUse::insert) {
    const TensorId added = optional_input(node, 1);
    check(added != no_tensor && !contains(added), "it has no tensor to insert");
    members.insert(members.begin() + position(node, 2, count, count), added);
  } else if (use == ListUse::erase) {
    members.erase(members.begin() + position(node, 1, count, count - 1));
  }
  define(node.outputs[0], std::move(members));
  return true;
}

}  // namespace lamina::core
