// On a core without a scratchpad, nearly every group is one call of one kernel on whole tensors.
// The executor's state is then needed only to work out the arguments of that call, and the call's
// outputs are not yet written meanwhile. So that state can lie in the idle part of the arena, if it
// is gone before the kernel runs. This halves the RAM that a group takes beside the arena.
#pragma once

#include <optional>
#include <vector>

#include "core/runtime/executor.hpp"

namespace lamina::core {

// Stands in for a port's `compute`. It takes down the kernel's arguments, to make the call later.
class SingleCall {
 public:
  // Whether the executor's one group makes only one call, with no transfer before or after it.
  static bool suits(const BoundProgram& program, const Group& group);

  // Returns the port, with this object as its compute unit.
  lamina_port on(lamina_port port);
  // After this, taking down the group's call allocates nothing.
  void make_room(const BoundProgram& program, const Group& group);
  // Makes the call, unless the executor has skipped the group.
  void run(const Layer& layer) const;

 private:
  void take_down(const lamina_tile& tile);

  std::optional<lamina_tile> tile_;
  std::vector<lamina_view> views_;
  std::vector<const lamina_view*> pointers_;
  int64_t real_extent_ = 0;
};

}  // namespace lamina::core
