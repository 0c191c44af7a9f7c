#include "core/tools/validator/checks.hpp"
#include "core/tools/validator/isolation.hpp"
#include "core/tools/validator/trial.hpp"

namespace lamina::core::validator {

Result check_node(const Specimen& specimen, const TrialBudget& budget) {
  check_apart([&] { check_exactness(specimen); });
  enter_hook("create");
  Result whole = run_whole(specimen);
  // The other checks would blame a fault of the tiles on the promises that they try.
  if (!check_apart([&] { check_tilings(specimen, whole, budget); })) return whole;
  check_apart([&] { check_constants(specimen, whole); });
  check_apart([&] { check_traits(specimen, whole, budget); });
  check_apart([&] { check_epilogues(specimen, whole, budget); });
  return whole;
}

}  // namespace lamina::core::validator
