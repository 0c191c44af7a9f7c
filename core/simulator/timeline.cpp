#include "core/simulator/timeline.hpp"

#include <algorithm>
#include <set>

#include "core/planning/transfer.hpp"
#include "core/target/cost_model.hpp"

namespace lamina::core {
namespace {

// Returns the least external traffic that a run could have. Each input, each output and each
// constant that a layer reads, with its scales, counts once.
int64_t least_traffic(const BoundProgram& program) {
  int64_t bytes = 0;
  std::set<std::pair<TensorId, Operand::Kind>> counted;
  for (const BoundStep& bound : program.steps()) {
    for (const Pass& pass : bound.flow.passes) {
      for (const Access& access : pass.accesses) {
        const Operand& operand = bound.flow.operands[access.operand];
        if (bound.step->places[access.operand].storage == Place::none &&
            counted.emplace(operand.tensor, operand.kind).second) {
          bytes += byte_count(operand.dtype, operand.shape);
        }
      }
    }
  }
  for (const Storage& storage : program.storages()) {
    if (storage.kind != Storage::Kind::arena && storage.kind != Storage::Kind::raw_output)
      bytes += storage.bytes;
  }
  return bytes;
}

}  // namespace

Timeline::Timeline(const BoundProgram& program, const Target& target, bool keeps_events)
    : program_(program),
      target_(target),
      keeps_events_(keeps_events),
      units_(target.units, Unit{.passes_begun = std::vector<int>(program.steps().size())}),
      channels_(target.channel_count()),
      bus_free_(target.memories.size()) {
  prediction_.ddr_bytes_min = least_traffic(program);
  for (const BoundStep& bound : program.steps()) {
    prediction_.rows.push_back(
        {bound.layer.node().name, bound.layer.node().op(), bound.step->node});
  }
  const std::vector<Group>& groups = program.artifact().program.plan.groups;
  for (int index = 0; index < std::ssize(groups); ++index) {
    for (const Stage& stage : groups[index].stages) {
      Prediction::Row& row = prediction_.rows[stage.step];
      row.group = index;
      row.units = std::max(row.units, groups[index].workers);
      row.on_application_core = row.on_application_core || groups[index].on_application_core;
      if (!groups[index].on_application_core)
        row.scratchpad_bytes = std::max(row.scratchpad_bytes, groups[index].block_bytes);
    }
  }
}

void Timeline::note(int step, int lane, double begin, double end, int64_t bytes) {
  if (!keeps_events_) return;
  // The descriptors of one transfer follow each other, and are shown as one.
  std::vector<Prediction::Event>& events = prediction_.timeline;
  if (bytes > 0 && !events.empty() && events.back().lane == lane && events.back().row == step &&
      events.back().end == begin) {
    events.back().end = end;
    events.back().bytes += bytes;
  } else {
    events.push_back({step, lane, begin, end, bytes});
  }
}

void Timeline::count_traffic(int64_t bytes, int far_level) {
  prediction_.moved_bytes += bytes;
  if (far_level == target_.external()) prediction_.rows[step_].ddr_bytes += bytes;
}

void Timeline::start(int channel, int64_t ticket, const lamina_transfer& shape, int count,
                     int far_level) {
  const double each = bus_cycles(target_.memories[far_level], shape);
  const double moving = count == 1 ? each : count * std::max(each, target_.dma.list_entry_cycles);
  const int64_t bytes = count * bytes_of(shape);
  // The units set their descriptors up side by side, but they share the bus.
  prediction_.rows[step_].transfer_cycles += target_.dma.setup_cycles / workers_ + moving;
  count_traffic(bytes, far_level);
  add(channel / target_.dma.channels,
      {Action::Kind::transfer, step_, moving, channel, far_level, ticket, bytes});
}

void Timeline::wait(int channel, int64_t ticket) {
  add(channel / target_.dma.channels,
      {.kind = Action::Kind::wait, .step = step_, .channel = channel, .ticket = ticket});
}

void Timeline::copy(int unit, const lamina_transfer& transfer, int far_level) {
  const double cycles = core_copy_cycles(target_, far_level, transfer);
  prediction_.rows[step_].transfer_cycles += cycles / workers_;
  prediction_.unaligned_bytes += bytes_of(transfer);
  count_traffic(bytes_of(transfer), far_level);
  add(unit, {Action::Kind::work, step_, cycles});
}

void Timeline::begin_job(const lamina_job& job) {
  is_in_job_ = true;
  first_of_job_ = units_[job.unit].actions.size();
}

void Timeline::end_job(const lamina_job& job) {
  const BoundStep& bound = program_.steps()[job.step];
  const int pass = job.tile->pass;
  Unit& unit = units_[job.unit];
  double cycles =
      kernel_cycles(target_, bound.layer, bound.flow, pass,
                    Dims::of(job.tile->box.extent, job.tile->rank), job.on_application_core);
  if (unit.passes_begun[job.step] <= pass) cycles += target_.unit.layer_cycles;
  unit.passes_begun[job.step] = pass + 1;
  Prediction::Row& row = prediction_.rows[job.step];
  ++row.tiles;
  row.compute_cycles += cycles / workers_;
  if (job.on_application_core || target_.external() == 0) {
    for (const Access& access : bound.flow.passes[pass].accesses) {
      const Operand& operand = bound.flow.operands[access.operand];
      row.ddr_bytes += byte_count(operand.dtype, operand.shape);
    }
  }

  // A kernel is taken to do an equal part of its work after each of its waits. So one that starts
  // its next transfer before it waits has that transfer overlap its work.
  const auto first = unit.actions.begin() + static_cast<std::ptrdiff_t>(first_of_job_);
  const std::vector<Action> own(first, unit.actions.end());
  unit.actions.erase(first, unit.actions.end());
  const auto waits = std::ranges::count(own, Action::Kind::wait, &Action::kind);
  const Action work{.kind = Action::Kind::work,
                    .step = job.step,
                    .cycles = cycles / static_cast<double>(std::max<int64_t>(waits, 1)),
                    .on_application_core = job.on_application_core};
  for (const Action& action : own) {
    unit.actions.push_back(action);
    if (action.kind == Action::Kind::wait) unit.actions.push_back(work);
  }
  if (waits == 0) unit.actions.push_back(work);
  is_in_job_ = false;
  if (workers_ == 1) play();
}

void Timeline::fork(int workers) {
  workers_ = workers;
  for (Unit& unit : units_) unit.now = units_[0].now;
}

void Timeline::join() {
  play();
  workers_ = 1;
  prediction_.rows[step_].cycles += target_.sync_cycles;
  units_[0].now += target_.sync_cycles;
}

void Timeline::add(int unit, const Action& action) {
  units_[unit].actions.push_back(action);
  if (workers_ == 1 && !is_in_job_) play();
}

// The time that passes is shared out among the steps, by how much of the units' time each took.
void Timeline::play() {
  const double began = units_[0].now;
  const auto turn = [](const Unit& unit) { return std::pair(unit.actions.empty(), unit.now); };
  for (auto next = std::ranges::min_element(units_, {}, turn); !next->actions.empty();
       next = std::ranges::min_element(units_, {}, turn)) {
    play(static_cast<int>(next - units_.begin()), next->actions.front());
    next->actions.pop_front();
  }
  double total = 0;
  for (const Unit& unit : units_) units_[0].now = std::max(units_[0].now, unit.now);
  for (const auto& [step, cycles] : spent_) total += cycles;
  for (const auto& [step, cycles] : spent_)
    prediction_.rows[step].cycles += cycles / total * (units_[0].now - began);
  spent_.clear();
}

void Timeline::play(int index, const Action& action) {
  Unit& unit = units_[index];
  Channel& channel = channels_[action.channel];
  const int first_lane = index * lanes_per_unit(target_);
  double until = unit.now;
  if (action.kind == Action::Kind::transfer) {
    const double begin = std::max(unit.now, channel.free_at);
    const double end =
        std::max(begin + target_.dma.setup_cycles, bus_free_[action.level]) + action.cycles;
    channel.free_at = bus_free_[action.level] = end;
    channel.ends.emplace_back(action.ticket, end);
    note(action.step, first_lane + 2 + action.channel % target_.dma.channels, begin, end,
         action.bytes);
  } else if (action.kind == Action::Kind::wait) {
    for (auto& ends = channel.ends; !ends.empty() && ends.front().first <= action.ticket;
         ends.pop_front()) {
      until = std::max(until, ends.front().second);
    }
  } else {
    until += action.cycles;
    note(action.step, action.on_application_core ? 1 : first_lane, unit.now, until, 0);
  }
  if (until > unit.now) spent_[action.step] += until - unit.now;
  unit.now = until;
}

Prediction Timeline::finish() && {
  prediction_.cycles = units_[0].now;
  prediction_.latency_ms = target_.milliseconds(prediction_.cycles);
  // Steps that did not run get no row. They are the copies to raw outputs, which were not bound.
  std::vector<Prediction::Row> ran;
  std::vector<int> new_index;
  for (const Prediction::Row& row : prediction_.rows) {
    new_index.push_back(static_cast<int>(ran.size()));
    prediction_.ddr_bytes += row.ddr_bytes;
    if (row.tiles > 0 || row.transfer_cycles > 0) ran.push_back(row);
  }
  for (Prediction::Event& event : prediction_.timeline) event.row = new_index[event.row];
  prediction_.rows = std::move(ran);
  return std::move(prediction_);
}

}  // namespace lamina::core
