#pragma once

#include <deque>
#include <map>
#include <vector>

#include "core/planning/bound_program.hpp"
#include "core/simulator/simulator.hpp"

namespace lamina::core {

// Keeps the time of one run. A compute unit does one thing after another. A DMA channel sets one
// descriptor or list up at a time, and each memory's bus serves transfers in the order in which
// they started.
//
// The simulator runs the units one after the other, and learns of a kernel's own transfers while it
// does not yet know when they fall. So what happens is first noted as actions of a unit, which are
// played in the order of their times once a job has ended, or all the units have.
class Timeline {
 public:
  Timeline(const BoundProgram& program, const Target& target, bool keeps_events);

  void take_turn(int step) { step_ = step; }
  // Starts `count` descriptors of that shape as one list. `far_level` is the farthest of the
  // memories that they connect.
  void start(int channel, int64_t ticket, const lamina_transfer& shape, int count, int far_level);
  void wait(int channel, int64_t ticket);
  void copy(int unit, const lamina_transfer& transfer, int far_level);
  void begin_job(const lamina_job& job);
  void end_job(const lamina_job& job);
  // The units work at the same time between these two calls.
  void fork(int workers);
  void join();

  Prediction finish() &&;

 private:
  struct Action {
    enum class Kind : uint8_t { transfer, wait, work };

    Kind kind;
    int step;
    double cycles = 0;  // For a transfer, the time on the bus.
    int channel = 0, level = 0;
    int64_t ticket = 0, bytes = 0;
    bool on_application_core = false;
  };
  struct Unit {
    double now = 0;
    std::deque<Action> actions;
    std::vector<int> passes_begun;  // By step.
  };
  struct Channel {
    double free_at = 0;
    std::deque<std::pair<int64_t, double>> ends;  // Of the tickets that nobody has waited for.
  };

  void add(int unit, const Action& action);
  void play();
  void play(int unit, const Action& action);
  void count_traffic(int64_t bytes, int far_level);
  void note(int step, int lane, double begin, double end, int64_t bytes);

  const BoundProgram& program_;
  const Target& target_;
  bool keeps_events_;
  Prediction prediction_;
  int step_ = 0;
  int workers_ = 1;
  std::vector<Unit> units_;
  std::vector<Channel> channels_;
  std::vector<double> bus_free_;
  bool is_in_job_ = false;
  size_t first_of_job_ = 0;      // The running job's first action.
  std::map<int, double> spent_;  // By step, summed over the units, while actions are played.
};

}  // namespace lamina::core
