// The runs of one machine all share its libm, so they agree even where other machines would not.
// That is why the calls themselves are watched.
#include "core/driver/libm_watch.hpp"
#include "core/registry/isa.hpp"
#include "core/tools/validator/checks.hpp"
#include "core/tools/validator/isolation.hpp"
#include "core/tools/validator/trial.hpp"

namespace lamina::core::validator {
namespace {

void expect_no_libm(const char* hook, Precision precision, const std::function<void()>& work) {
  enter_hook(hook);
  const std::optional<std::string> called = first_inexact_call(work);
  if (!called) return;
  throw Fault{
      hook,
      fmt::format("it calls {}(), whose bits differ between machines, but the {} kernel is "
                  "declared exact",
                  *called, precision),
      fmt::format("use lamina/elementary.hpp, or a table from the `constants` hook; or declare "
                  "`static constexpr Kernel {}{{.exact = false}}`",
                  precision)};
}

}  // namespace

void check_exactness(const Specimen& specimen) {
  if (!specimen.node.binding.exact) return;
  const Precision precision = specimen.node.precision;
  std::optional<Layer> layer;
  expect_no_libm("create", precision, [&] { layer = specimen.layer(); });
  expect_no_libm("kernel", precision, [&] { run_trial(specimen, *layer); });
  for (const Isa isa : supported_isas()) {
    layer = specimen.layer();
    expect_no_libm("prepare", precision, [&] { layer->prepare(isa); });
    expect_no_libm("kernel", precision, [&] { run_trial(specimen, *layer); });
  }
}

}  // namespace lamina::core::validator
