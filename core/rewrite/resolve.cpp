// The forward pass, and the words for what goes wrong in it.
#include <algorithm>
#include <cctype>
#include <map>

#include "core/graph/shell.hpp"
#include "core/import/import.hpp"
#include "core/rewrite/resolver.hpp"
#include "core/rewrite/rewrite.hpp"

namespace lamina::core {
namespace {

std::string open_dimensions(const Input& input, const Dims& shape) {
  std::string shown, example;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const bool is_open = shape[axis] < 0;
    const bool is_named = axis < std::ssize(input.dim_names) && !input.dim_names[axis].empty();
    const std::string name = in_quotes(is_named ? input.dim_names[axis] : "?");
    shown +=
        text(axis == 0 ? "" : ", ", is_open ? name.substr(1, name.size() - 2) : text(shape[axis]));
    example += text(axis == 0 ? "" : "x", !is_open ? shape[axis] : axis == 0 ? 1 : 224);
  }
  return text("input ", in_quotes(input.name), " has open dimensions [", shown,
              "]: fix them, as in --shape ", shell_word(input.name + "=" + example));
}

// Empty if the input is sound.
std::string input_problem(const Input& input, const Tensor& tensor) {
  if (std::find(tensor.shape.begin(), tensor.shape.end(), -1) != tensor.shape.end()) {
    return open_dimensions(input, tensor.shape);
  }
  try {
    check(tensor.is_known(), "its type and shape are not known");
    tensor.bytes();
  } catch (const Error& error) {
    return text("input ", in_quotes(input.name), ": ", error.what());
  }
  return {};
}

void check_not_refused(const Node& node) {
  const Attribute* refusal = node.find_attribute(refusal_attribute);
  const auto* reasons = refusal ? std::get_if<Attribute::Strings>(&refusal->value) : nullptr;
  if (reasons != nullptr && !reasons->empty()) fail(node.describe(), ": ", reasons->front());
}

// An unknown operator is listed once, however many nodes have it.
class ProblemList {
 public:
  explicit ProblemList(std::string model) : model_(std::move(model)) {}

  void add(std::string problem) { list_.push_back(std::move(problem)); }

  void add_unknown(const Node& node, const UnknownOperator& error) {
    const auto [entry, is_new] = unknown_.try_emplace(node.op(), Unknown{list_.size()});
    if (!is_new) {
      ++entry->second.others;
      return;
    }
    std::string folder = node.type;
    for (char& c : folder) c = static_cast<char>(std::tolower(static_cast<uint8_t>(c)));
    add(text(error.what(), "\nstart one with: lamina plugin new ", shell_word(node.type),
             " --from ", model_ == unnamed_model ? "MODEL" : shell_word(model_), " -o ",
             shell_word(folder)));
  }

  std::vector<std::string> finish() {
    for (const auto& [op, unknown] : unknown_) {
      if (unknown.others == 0) continue;
      std::string& problem = list_[unknown.place];
      problem.insert(problem.find('\n'), text(", here or in ", unknown.others, " more ",
                                              unknown.others == 1 ? "node" : "nodes"));
    }
    return std::move(list_);
  }

 private:
  struct Unknown {
    size_t place;
    int64_t others = 0;
  };
  std::string model_;
  std::vector<std::string> list_;
  std::map<std::string, Unknown> unknown_;
};

}  // namespace

Resolution try_resolve(Graph graph, const Registry& registry, const std::string& model) {
  std::vector<Node> pending;
  WorkingGraph work(prune(std::move(graph)), pending);
  Resolver resolver(work, registry);
  ProblemList problems(model);
  // Behind a fault, nothing can be said of a node but whether its operator is known.
  std::vector<bool> is_blocked(work.graph.tensors.size());
  for (const Input& input : work.graph.inputs) {
    const std::string problem = input_problem(input, work.graph[input.tensor]);
    is_blocked[input.tensor] = !problem.empty();
    if (!problem.empty()) problems.add(problem);
  }

  for (const Node& original : pending) {
    Node node = original;
    bool blocked = false;
    for (TensorId& id : node.inputs) {
      blocked = blocked || (id != no_tensor && is_blocked[id]);
      id = work.current(id);
    }
    // Inputs that have come to be one tensor are one read.
    work.count_reads(original, -1);
    work.count_reads(node, 1);
    try {
      check_not_refused(node);
      if (!blocked) {
        resolver.settle(node);
        continue;
      }
      if (!resolver.is_known(node)) registry.create(work.graph, node);
    } catch (const UnknownOperator& error) {
      problems.add_unknown(node, error);
    } catch (const std::exception& error) {
      const std::string problem = error.what();
      problems.add(problem.starts_with(node.describe()) ? problem
                                                        : text(node.describe(), ": ", problem));
    }
    for (const TensorId id : node.outputs) {
      if (id == no_tensor) continue;
      is_blocked[id] = true;
      work.graph[id].dtype = DType::unknown;
    }
    work.append(std::move(node));
  }
  return {work.finish(), problems.finish()};
}

Graph resolve(Graph graph, const Registry& registry, const std::string& model) {
  Resolution resolution = try_resolve(std::move(graph), registry, model);
  if (!resolution.problems.empty()) {
    throw Problems(model + " cannot be compiled", std::move(resolution.problems));
  }
  return std::move(resolution.graph);
}

}  // namespace lamina::core
