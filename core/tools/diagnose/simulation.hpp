#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/feedback.hpp"
#include "core/base/json.hpp"
#include "core/io/samples.hpp"
#include "core/simulator/simulator.hpp"

namespace lamina::core {

struct Simulation {
  Target target;
  Prediction prediction;
  std::vector<MemoryUse> memory;
  // Where transfers depend on data: the name of the sample that they were counted on, or "zeros".
  std::string sample;
};

// Simulates the stored schedule on the artifact's own target. If `target` is a different one, the
// graph is scheduled anew for it. Where transfers depend on data, the result is that of the
// slowest sample of `inputs`.
Simulation simulate_on(const Artifact& artifact, const std::optional<Target>& target,
                       const Registry& registry, bool with_timeline,
                       const std::vector<Source>& inputs, const Feedback& feedback = {});

// Returns what limits the row's time: "compute", "transfer" or "application core".
const char* limit_of(const Prediction::Row& row);

Json to_json(const Simulation& simulation);
Json to_json(const Target& target);

}  // namespace lamina::core
