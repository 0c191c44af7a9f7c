// TFLite's resource variables, as streaming models use them. The reader reports each operation on
// one in the file's order, so a read simply stands for the value that was assigned last. What a run
// reads before it assigns is what the run before it left, and becomes a state of the graph.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/graph/graph.hpp"

namespace lamina::core::tflite {

class Variables {
 public:
  explicit Variables(Graph& graph) : graph_(graph) {}

  // The value before the first run. It is no constant if the file computes it.
  void initialize(const std::string& name, Tensor value) { all_[name].initial = std::move(value); }
  void read(const std::string& name, TensorId result);
  void assign(const std::string& name, TensorId value) { all_[name].current = value; }
  // Adds the states. A variable that no run assigns becomes a constant instead.
  void finish(std::vector<std::string>& problems);

 private:
  struct Variable {
    std::optional<Tensor> initial;
    TensorId inherited = no_tensor;  // The result of a read that comes before any assignment.
    TensorId current = no_tensor;
  };

  void finish(const std::string& name, const Variable& variable);

  Graph& graph_;
  std::map<std::string, Variable> all_;
};

}  // namespace lamina::core::tflite
