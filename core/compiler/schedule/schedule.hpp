// The scheduler turns a graph into a program for a target (artifact/program.hpp has the terms). It
// works in four phases:
// - Lowering (lower.hpp) chooses layouts, and turns nodes into steps whose operands have places.
// - Grouping (grouping.hpp) cuts the steps' passes into groups that run depth-first.
// - Residency (residency.hpp) chooses the memory and the address of each whole tensor.
// - The tile search (tile_search.hpp) finds each group's best tiles for the space that is left.
//
// The phases depend on each other in a circle, since tiles and whole tensors compete for the
// nearest memory. So grouping works from a guess at the residency. If a group then does not fit, it
// is given more room, split up, or at last moved to the application core, and the last two phases
// run again. A layer that the target's compute units do not run is on the application core from the
// start.
//
// The scheduler knows layers only by their hooks, and keeps the graph's order of nodes. Its result
// depends on the graph, the plugins and the target, and not on the machine that compiles. It ranks
// choices by target/cost_model.hpp. The host has a planner and a cost model of its own, for the
// reasons that runtime/linux/host_plan.hpp gives.
#pragma once

#include <string>
#include <vector>

#include "core/artifact/artifact.hpp"
#include "core/registry/registry.hpp"
#include "core/target/target.hpp"

namespace lamina::core {

// Chooses layouts, groups, tiles and addresses. Throws Problems for the layers that fit nowhere,
// and adds a warning for each that falls back to the application core.
Artifact schedule(Graph graph, const Registry& registry, const Target& target,
                  std::vector<std::string>* warnings = nullptr);

// A quick estimate of each node's latency in milliseconds, without tiling: for comparing variants
// of one graph, as the choice of precisions does.
std::vector<double> estimate_node_latencies(const Graph& graph, const Registry& registry,
                                            const Target& target);

}  // namespace lamina::core
