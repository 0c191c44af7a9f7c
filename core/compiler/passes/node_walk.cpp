#include "core/compiler/passes/node_walk.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/importer/import.hpp"

namespace lamina::core {
namespace {

void check_not_refused(const Node& node) {
  const Attribute* refusal = node.find_attribute(refusal_attribute);
  const auto* reasons = refusal ? std::get_if<Attribute::Strings>(&refusal->value) : nullptr;
  if (reasons != nullptr && !reasons->empty()) fail("{}: {}", node.describe(), reasons->front());
}

bool is_sound_choice(const Node& node) {
  return node.find_attribute(choice_attribute) != nullptr &&
         node.inputs.size() == 1 + 2 * node.outputs.size() &&
         std::count(node.inputs.begin(), node.inputs.end(), no_tensor) == 0 &&
         std::count(node.outputs.begin(), node.outputs.end(), no_tensor) == 0;
}

bool needs_no_plugin(const Node& node) {
  return node.find_attribute(choice_attribute) || node.find_attribute(loop_head_attribute) ||
         node.find_attribute(loop_tail_attribute) || node.find_attribute(list_attribute);
}

// Sets aside the nodes that depend on a loop's head, until its tail comes. What a body computes
// from other tensors alone is not set aside, and so is computed only once.
class OpenLoops {
 public:
  // Returns false if the node is in no loop. If it is the tail of an outermost one, `closed` gets
  // that loop's nodes.
  bool take(const Node& node, std::vector<Node>& closed) {
    Heads heads;
    for (const TensorId id : node.inputs) {
      const auto found = heads_of_.find(id);
      if (found != heads_of_.end()) heads.insert(found->second.begin(), found->second.end());
    }
    if (node.find_attribute(loop_head_attribute)) heads.insert(node.outputs[0]);
    if (heads.empty()) return false;
    waiting_.emplace_back(&node, heads);
    if (node.find_attribute(loop_tail_attribute)) {
      heads.erase(node.inputs[0]);
      close(node.inputs[0], heads, closed);
    }
    for (const TensorId id : node.outputs) {
      if (id != no_tensor && !heads.empty()) heads_of_[id] = heads;
    }
    return true;
  }

  // The nodes of loops whose tail never came.
  std::vector<Node> rest() const {
    std::vector<Node> nodes;
    for (const auto& [node, heads] : waiting_) nodes.push_back(*node);
    return nodes;
  }

 private:
  using Heads = std::set<TensorId>;  // A head is known by its first output.

  // A loop that depends on outer ones becomes a part of their bodies.
  void close(TensorId head, const Heads& outer, std::vector<Node>& closed) {
    for (auto& [node, heads] : waiting_) {
      if (!heads.contains(head)) continue;
      heads.insert(outer.begin(), outer.end());
      if (outer.empty()) closed.push_back(*std::exchange(node, nullptr));
    }
    std::erase_if(waiting_, [](const auto& entry) { return entry.first == nullptr; });
  }

  std::vector<std::pair<const Node*, Heads>> waiting_;
  std::map<TensorId, Heads> heads_of_;
};

}  // namespace

void NodeWalk::walk(const std::vector<Node>& nodes) {
  OpenLoops loops;
  for (const Node& node : nodes) {
    std::vector<Node> closed;
    if (!loops.take(node, closed)) visit(node);
    if (!closed.empty()) resolve_loop(closed);
  }
  const std::vector<Node> rest = loops.rest();
  if (rest.empty()) return;
  note_fault(rest[0], Error("the model is cut inside this loop: cut it before or after"));
  keep_unresolved(with_current_inputs(rest[0]));
  std::for_each(rest.begin() + 1, rest.end(), [&](const Node& node) { visit(node); });
}

bool NodeWalk::reads_blocked(const Node& node) const {
  return std::any_of(node.inputs.begin(), node.inputs.end(),
                     [&](TensorId id) { return is_blocked(id); });
}

// The reads are counted again, since two inputs may have been replaced by the same tensor.
Node NodeWalk::with_current_inputs(const Node& original) {
  Node node = original;
  for (TensorId& id : node.inputs) id = work_.current(id);
  work_.count_reads(original, -1);
  work_.count_reads(node, 1);
  return node;
}

void NodeWalk::visit(const Node& original) {
  Node node = with_current_inputs(original);
  const bool is_choice = is_sound_choice(node);
  if (is_choice && choose(node)) return;
  try {
    // A fault in a branch may be all that keeps a rewrite from taking the choice.
    if (!is_choice || !reads_blocked(node)) check_not_refused(node);
    if (!reads_blocked(node)) {
      if (!lists_.settle(node)) resolver_.settle(node);
      return;
    }
    if (!needs_no_plugin(node) && !resolver_.is_known(node)) registry_.create(work_.graph, node);
  } catch (const std::exception& error) {
    note_fault(node, error);
  }
  keep_unresolved(std::move(node));
}

// If the condition is a constant, this replaces the choice's outputs by the results of the branch
// that is taken. Otherwise a rewrite may choose at run time. Returns whether either happened.
bool NodeWalk::choose(const Node& choice) {
  const Tensor& condition = work_.graph[choice.inputs[0]];
  if (!condition.is_constant() || condition.shape.product() != 1) {
    const auto is_a_list = [&](TensorId id) { return is_list(id); };
    if (reads_blocked(choice) ||
        std::any_of(choice.inputs.begin(), choice.inputs.end(), is_a_list)) {
      return false;
    }
    try {
      resolver_.settle(choice);
      return true;
    } catch (const Error&) {
      return false;  // The importer's refusal says more than that no plugin takes it.
    }
  }
  const size_t first =
      condition.values().to_vector<float>()[0] != 0 ? 1 : 1 + choice.outputs.size();
  for (size_t i = 0; i < choice.outputs.size(); ++i) {
    work_.replace(choice.outputs[i], choice.inputs[first + i]);
  }
  work_.count_reads(choice, -1);
  work_.release(choice.reads());
  return true;
}

void NodeWalk::note_fault(const Node& node, const std::exception& error) {
  const std::string problem = error.what();
  const bool names_it = problem.starts_with(node.describe());
  faults_.push_back({node.name,
                     names_it ? problem : fmt::format("{}: {}", node.describe(), problem),
                     dynamic_cast<const UnknownOperator*>(&error) != nullptr});
}

void NodeWalk::keep_unresolved(Node node) {
  for (const TensorId id : node.outputs) {
    if (id == no_tensor) continue;
    block(id);
    work_.graph[id].dtype = DType::unknown;
  }
  work_.append(std::move(node));
}

}  // namespace lamina::core
