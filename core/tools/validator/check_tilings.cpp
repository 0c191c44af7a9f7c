#include <algorithm>
#include <cstring>

#include "core/registry/isa.hpp"
#include "core/tools/validator/checks.hpp"
#include "core/tools/validator/isolation.hpp"
#include "core/tools/validator/trial.hpp"

namespace lamina::core::validator {
namespace {

struct Cause {
  Stress stress;
  const char *hook, *problem, *fix;
};

// A wrong result is blamed on the first of these stresses that it does not occur without.
constexpr Cause causes[] = {
    {stress_rival, "kernel", "the result changes when another thread runs the layer",
     "keep working data in scratch or on the stack, not in a static or mutable member"},
    {stress_in_place, "traits",
     "the layer is not in-place: overwriting its input changes the result",
     "drop the in-place trait, or read each element before writing its place"},
    {stress_late_dma, "kernel", "it uses fetched data before waiting for it",
     "wait for the fetch's ticket before reading its destination, or fetching there again"},
    {stress_scratch, "scratch", "the kernel uses scratch that it has not initialised",
     "write scratch before reading it: it holds arbitrary bytes at the start of every tile"},
    {stress_accumulators, "kernel", "it uses accumulators that it has not initialised",
     "start the accumulators where `first` is set: they hold nothing yet"},
    {stress_outputs, "kernel", "it leaves part of an output unwritten, or reads it before writing",
     "write every element of the tile, and see that the shape and dataflow hooks declare no more"},
    {stress_merge, "dataflow", "merging two runs of slices changes the result",
     "declare the merge that the accumulators need, and add a bias in the last slice only"},
    {stress_order, "kernel", "the result depends on the order of the tiles",
     "carry nothing from tile to tile, or declare that axis sequential"},
    {stress_regions, "dataflow", "the kernel reads outside the declared region of an input",
     "declare a map that covers all that the kernel reads, index each view from its own origin, "
     "and ignore what lies past its extents"},
    {stress_strides, "kernel", "the result depends on the strides",
     "step by each view's own strides, or declare the layout that is needed in the traits hook; if "
     "an input is smaller than the kernel assumes, refuse that shape in the constructor"},
    {stress_slices, "dataflow", "splitting a reduction or a sequence changes the result",
     "carry all state in the accumulators from `first` to `last`, or raise the axis's granule"},
    {stress_tiles, "dataflow", "tiles give another result than the whole",
     "see that parallel axes are independent, and that the kernel heeds each view's origin and "
     "padding"},
};

// Tuned kernels get slices and DMA only on a port, and only if they take them.
constexpr unsigned host_stresses = stress_tiles | stress_order | stress_strides | stress_regions |
                                   stress_scratch | stress_outputs | stress_in_place;
constexpr unsigned device_stresses =
    host_stresses | stress_slices | stress_merge | stress_accumulators | stress_late_dma;

class TrialRunner {
 public:
  TrialRunner(const Specimen& specimen, const Layer& layer, const Result& whole)
      : specimen_(specimen), layer_(layer), whole_(whole) {}

  std::optional<std::string> run(const Trial& trial) const {
    return difference(specimen_, whole_, run_trial(specimen_, layer_, trial),
                      layer_.binding().exact);
  }

  void expect_same(const Trial& trial) const {
    if (run(trial)) blame(trial);
  }

 private:
  // Removes every stress that the failure does not need, and reports the first one that is left.
  [[noreturn]] void blame(Trial trial) const {
    for (const Cause& cause : causes) {
      Trial milder = trial;
      milder.stresses &= ~cause.stress;
      if (trial.has(cause.stress) && run(milder)) trial = milder;
    }
    const std::optional<std::string> found = run(trial);
    const std::string hint = layer_.binding().exact && specimen_.node.precision == Precision::f32
                                 ? "; or do not declare the kernel exact"
                                 : "";
    for (const Cause& cause : causes) {
      if (!found || !trial.has(cause.stress)) continue;
      throw Fault{cause.hook, fmt::format("{}: {}", cause.problem, *found), cause.fix + hint};
    }
    throw Fault{"kernel", "two runs on the same input differ" + (found ? ": " + *found : ""),
                "leave the layer's state as it is, and initialise every variable"};
  }

  const Specimen& specimen_;
  const Layer& layer_;
  const Result& whole_;
};

void run_trials(const TrialRunner& runner, unsigned stresses, int count, Random random) {
  const int first_style = static_cast<int>(random.below(3));
  for (int i = 0; i < count; ++i) {
    Trial trial{stresses, random.next(), first_style + i};
    if (i % 4 == 3) trial.stresses &= ~(stress_tiles | stress_slices);
    if (random.one_in(2)) trial.stresses &= ~stress_in_place;
    runner.expect_same(trial);
  }
  runner.expect_same({stress_rival, random.next()});
  runner.expect_same({stress_heap});
}

bool differs_only_in_granules(const Dataflow& a, const Dataflow& b) {
  const auto same_map = [](const lamina_axis_map& x, const lamina_axis_map& y) {
    return std::memcmp(&x, &y, sizeof x) == 0;
  };
  const auto same_access = [&](const Access& x, const Access& y) {
    return x.operand == y.operand && x.mode == y.mode &&
           std::equal(x.axes.begin(), x.axes.end(), y.axes.begin(), same_map);
  };
  const auto same_pass = [&](const Pass& x, const Pass& y) {
    return x.extent == y.extent && x.kind == y.kind &&
           std::equal(x.accesses.begin(), x.accesses.end(), y.accesses.begin(), y.accesses.end(),
                      same_access);
  };
  return std::equal(a.passes.begin(), a.passes.end(), b.passes.begin(), b.passes.end(), same_pass);
}

}  // namespace

void check_tilings(const Specimen& specimen, const Result& whole, const TrialBudget& budget) {
  enter_hook("create");
  const Layer portable = specimen.layer();
  run_trials(TrialRunner(specimen, portable, whole), device_stresses, budget.trials,
             Random(budget.seed, "portable"));

  const bool can_prepare = portable.type().prepare.prepare != nullptr;
  for (const Isa isa : supported_isas()) {
    if (isa == Isa::scalar && !can_prepare) continue;
    Layer prepared = specimen.layer();
    enter_hook("prepare");
    const bool takes_slices = prepared.prepare(isa);
    if (!differs_only_in_granules(portable.dataflow(), prepared.dataflow())) {
      throw Fault{"prepare",
                  fmt::format("the dataflow changes when the layer is prepared for {}", isa),
                  "change nothing but granules: the schedule was made before"};
    }
    const TrialRunner runner(specimen, prepared, whole);
    if (const auto found = runner.run({})) {
      throw Fault{can_prepare ? "prepare" : "kernel",
                  fmt::format("the result with {} is not the portable kernel's: {}", isa, *found),
                  "round as lamina/abi/arithmetic.h does, without FMA or saturating sums, and mind "
                  "the ends of rows; or do not declare the kernel exact"};
    }
    run_trials(runner, takes_slices ? device_stresses : host_stresses, budget.reduced().trials,
               Random(budget.seed, name_of(isa)));
  }
}

}  // namespace lamina::core::validator
