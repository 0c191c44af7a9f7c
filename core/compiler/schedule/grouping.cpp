#include "core/compiler/schedule/grouping.hpp"

#include <algorithm>
#include <limits>

namespace lamina::core {
namespace {

constexpr int longest_group = 10;

// Which tensors stay whole in a memory is decided only after the groups are. Until then, one tensor
// is assumed to get at most the first share of a memory, and all live tensors together the second.
constexpr double largest_resident = 0.45, all_residents = 0.7;
// A tensor below this share of the nearest memory is cheap to keep whole, so it ends a group.
constexpr double least_intermediate = 0.2;

class Grouping {
 public:
  Grouping(const BoundProgram& program, const Objective& objective)
      : program_(program),
        objective_(objective),
        stages_(program.stages()),
        live_(stages_.size()),
        first_use_(program.storages().size(), -1) {
    std::vector<int> last_use(first_use_.size());
    for (int time = 0; time < std::ssize(stages_); ++time) {
      const BoundStep& bound = program.steps()[stages_[time].step];
      for (const Access& access : bound.flow.passes[stages_[time].pass].accesses) {
        const int storage = bound.step->places[access.operand].storage;
        if (storage == Place::none || program.storages()[storage].kind != Storage::Kind::arena)
          continue;
        if (first_use_[storage] < 0) first_use_[storage] = time;
        last_use[storage] = time;
      }
    }
    for (int storage = 0; storage < std::ssize(first_use_); ++storage) {
      for (int time = first_use_[storage]; time >= 0 && time <= last_use[storage]; ++time) {
        live_[time].push_back(storage);
      }
    }
  }

  // This is dynamic programming over the sequence of stages: cost_before[n] is the least cost of
  // the first n stages, and start_before[n] is where the last of their groups begins.
  std::vector<Draft> choose() const {
    const int count = static_cast<int>(stages_.size());
    std::vector<double> cost_before(count + 1, std::numeric_limits<double>::infinity());
    std::vector<int> start_before(count + 1);
    cost_before[0] = 0;
    for (int end = 1; end <= count; ++end) {
      start_before[end] = end - 1;
      // Halos grow with a group's depth. So once adding an earlier stage has failed to lower the
      // cost twice in a row, longer groups are not tried.
      for (int first = end - 1, failures = 0;
           first >= std::max(end - longest_group, 0) && failures < 2; --first) {
        if (!is_accelerated(first)) {
          if (first == end - 1) cost_before[end] = cost_before[first];
          break;
        }
        const std::optional<GroupGeometry> geometry = link(first, end);
        if (!geometry || !is_worth_linking(*geometry)) break;
        const std::optional<double> cost = assess(*geometry, first, nullptr);
        if (!cost && first < end - 1) break;
        // A pass that fits nowhere runs untiled, at a cost that no choice here changes.
        const double total = cost_before[first] + cost.value_or(0);
        failures = total < cost_before[end] ? 0 : failures + 1;
        if (total < cost_before[end]) {
          cost_before[end] = total;
          start_before[end] = first;
        }
      }
    }
    std::vector<Draft> drafts;
    for (int end = count; end > 0; end = start_before[end]) {
      Draft& draft =
          drafts.emplace_back(Draft{{stages_.begin() + start_before[end], stages_.begin() + end}});
      draft.is_untiled = !is_accelerated(start_before[end]);
      if (!draft.is_untiled) assess(*link(start_before[end], end), start_before[end], &draft);
    }
    std::reverse(drafts.begin(), drafts.end());
    return drafts;
  }

 private:
  int64_t bytes_of(int storage) const {
    return round_up(program_.storages()[storage].bytes, alignment);
  }
  int64_t share(int level, double part) const {
    return static_cast<int64_t>(
        static_cast<double>(usable_bytes(objective_.target.memories[level])) * part);
  }
  bool is_accelerated(int time) const {
    return objective_.target.accelerates(program_.steps()[stages_[time].step]);
  }
  std::optional<GroupGeometry> link(int first, int end) const {
    return GroupGeometry::link(program_, {stages_.begin() + first, stages_.begin() + end});
  }
  bool is_worth_linking(const GroupGeometry& geometry) const {
    const int intermediate = geometry.stages()[0].intermediate;
    return intermediate < 0 || objective_.target.first_shared() > 0 ||
           bytes_of(geometry.slots()[intermediate].place->storage) > share(0, least_intermediate);
  }

  // The tensors that exist whole while the group runs, smallest first.
  std::vector<int> whole_tensors(const GroupGeometry& geometry, int first) const {
    std::vector<int> storages = live_[first];
    for (int time = first + 1; time < first + std::ssize(geometry.stages()); ++time) {
      for (const int storage : live_[time]) {
        if (first_use_[storage] == time) storages.push_back(storage);
      }
    }
    for (const GroupGeometry::Slot& slot : geometry.slots()) {
      if (slot.is_intermediate()) std::erase(storages, slot.place->storage);
    }
    std::stable_sort(storages.begin(), storages.end(),
                     [&](int a, int b) { return bytes_of(a) < bytes_of(b); });
    return storages;
  }

  // Returns the group's cost, or nothing if it does not fit. If a draft is given, this also records
  // in it how little memory the group needs for nearly the same cost.
  std::optional<double> assess(const GroupGeometry& geometry, int first, Draft* draft) const {
    const std::vector<int> storages = whole_tensors(geometry, first);
    for (int nearest = objective_.target.first_shared(); nearest < 2; ++nearest) {
      std::vector<int> levels(geometry.slots().size(), objective_.target.external()), residents;
      int64_t room = share(0, 1);
      auto next = storages.begin();
      for (int level = nearest; level < objective_.target.external(); ++level) {
        for (int64_t left = share(level, all_residents);
             next != storages.end() &&
             bytes_of(*next) <= std::min(left, share(level, largest_resident));
             ++next) {
          left -= bytes_of(*next);
          if (level == 0) room -= bytes_of(residents.emplace_back(*next));
          for (size_t i = 0; i < levels.size(); ++i) {
            if (geometry.slots()[i].place->storage == *next) levels[i] = level;
          }
        }
      }
      TileSearch search(geometry, levels, objective_);
      const auto best = search.best_within(room, TileSearch::Effort::quick);
      if (!best && !residents.empty()) continue;
      if (!best) break;
      if (draft != nullptr) *draft = {draft->stages, comfortable_bytes(search, *best), residents};
      return best->cost;
    }
    return std::nullopt;
  }

  static int64_t comfortable_bytes(TileSearch& search, const TileSearch::Choice& best) {
    int64_t bytes = best.group.block_bytes;
    for (int round = 0; round < 6 && bytes > 0; ++round) {
      const auto smaller = search.best_within(bytes * 2 / 3, TileSearch::Effort::quick);
      if (!smaller || smaller->cost > best.cost * 1.03) break;
      bytes = smaller->group.block_bytes;
    }
    return bytes;
  }

  const BoundProgram& program_;
  const Objective& objective_;
  const std::vector<StageId> stages_;
  std::vector<std::vector<int>> live_;  // The storages that are live during each stage.
  std::vector<int> first_use_;          // By storage.
};

}  // namespace

int64_t usable_bytes(const Target::Memory& memory) {
  return (memory.size - LAMINA_OVERREAD_BYTES) / alignment * alignment;
}

std::vector<Draft> choose_groups(const BoundProgram& program, const Objective& objective) {
  if (objective.target.external() > 0) return Grouping(program, objective).choose();
  std::vector<Draft> drafts;
  for (const StageId stage : program.stages())
    drafts.push_back({.stages = {stage}, .is_untiled = true});
  return drafts;
}

}  // namespace lamina::core
