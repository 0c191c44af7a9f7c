#include "core/quantize/mixed.hpp"

#include <numeric>
#include <unordered_map>

#include "core/rewrite/rewrite.hpp"

namespace lamina::core::quantizer {
namespace {

// Each part costs a run of the model, so the layers of a very deep one are taken several at a time.
constexpr int64_t most_parts = 160;
constexpr int64_t widening_samples = 4;
// Conversions are taken to cost at least this share of the int8 latency, so that no part is free.
constexpr double least_overhead = 0.1;

// Layers that are widened together.
struct Part {
  std::vector<int> nodes;
  double error = 0;  // At the outputs, if these alone are int8.
  double cost = 0;   // The latency that they add in int16.
};

// Light layers follow the ones before them, so they need no choice.
std::vector<Part> parts_of(const Recipe& recipe) {
  const Model& model = *recipe.model;
  const Plan planned = plan(model, *recipe.calibration, recipe.requests);
  std::vector<int> nodes;
  for (int index = 0; index < std::ssize(planned.steps); ++index) {
    const Plan::Step& step = planned.steps[index];
    if (step.mode == Plan::Mode::kernel && step.precision == Precision::int8 &&
        model.facts[index].takes_int16 && !model.facts[index].shares_scale &&
        !recipe.requests.precisions[index]) {
      nodes.push_back(index);
    }
  }
  std::vector<Part> parts(std::min(std::ssize(nodes), most_parts));
  for (size_t i = 0; i < nodes.size(); ++i)
    parts[i * parts.size() / nodes.size()].nodes.push_back(nodes[i]);
  return parts;
}

void request(Recipe& recipe, const Part& part, Precision precision) {
  for (const int node : part.nodes) recipe.requests.precisions[node] = precision;
}

void measure_errors(std::vector<Part>& parts, const Recipe& recipe, const Job& job) {
  const Judge judge(*recipe.model, job, widening_samples);
  Recipe exact = recipe;
  exact.requests.precision = Precision::f32;
  for (std::optional<Precision>& precision : exact.requests.precisions) precision = Precision::f32;
  for (int64_t done = 0; done < std::ssize(parts); ++done) {
    job.show("choosing precisions", done, std::ssize(parts));
    Recipe probe = exact;
    request(probe, parts[done], Precision::int8);
    // With the tables and clamps behind them, which decide what their rounding costs.
    for (int index = parts[done].nodes[0]; index < std::ssize(probe.requests.precisions); ++index) {
      const Facts& facts = recipe.model->facts[index];
      bool follows = facts.traits.has(LAMINA_TRAIT_POINTWISE) &&
                     probe.requests.precisions[index] == Precision::f32;
      for_each_variable(recipe.model->graph, recipe.model->graph.nodes[index].inputs,
                        [&](TensorId id) {
                          const int producer = recipe.model->links.producer[id];
                          follows = follows && producer != no_node &&
                                    probe.requests.precisions[producer] == Precision::int8;
                        });
      if (follows) probe.requests.precisions[index] = Precision::int8;
    }
    parts[done].error = judge.error_of(follow(probe, job).graph);
  }
  job.show("choosing precisions", std::ssize(parts), std::ssize(parts));
}

// By the name of each node that the fused graph has.
std::unordered_map<std::string, double> latencies(Recipe recipe, const Job& job) {
  const Graph fused = fuse(prune(follow(recipe, job).graph), job.registry);
  const std::vector<double> each = job.options.mixed->latency(fused);
  std::unordered_map<std::string, double> named;
  for (size_t i = 0; i < each.size(); ++i) named[fused.nodes.at(i).name] += each[i];
  return named;
}

double total_latency(const Recipe& recipe, const Job& job) {
  double total = 0;
  for (const auto& [name, latency] : latencies(recipe, job)) total += latency;
  return total;
}

void measure_costs(std::vector<Part>& parts, const Recipe& recipe, double total, const Job& job) {
  Recipe all = recipe;
  for (const Part& part : parts) request(all, part, Precision::int16);
  auto narrow = latencies(recipe, job), wide = latencies(all, job);
  // Conversions and tables that no longer fuse belong to no part. They are shared out by size.
  const Graph& graph = recipe.model->graph;
  double unclaimed = -total, elements = 1;
  for (const auto& [name, latency] : wide) unclaimed += latency;
  std::vector<double> sizes;
  for (Part& part : parts) {
    double& size = sizes.emplace_back();
    for (const int node : part.nodes) {
      const std::string& name = graph.nodes[node].name;
      part.cost += std::max(wide[name] - narrow[name], 0.0);
      for_each_variable(graph, graph.nodes[node].outputs,
                        [&](TensorId id) { size += graph[id].shape.product(); });
    }
    unclaimed -= part.cost;
    elements += size;
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i].cost += std::max(unclaimed, least_overhead * total) * (sizes[i] + 1) / elements;
  }
}

}  // namespace

Recipe widen_where_it_pays(const Recipe& recipe, const Job& job) {
  check(job.options.mixed->latency != nullptr, "mixed precision needs a way to predict latency");
  std::vector<Part> parts = parts_of(recipe);
  const double narrow = total_latency(recipe, job),
               allowed = narrow * job.options.mixed->max_slowdown;
  measure_errors(parts, recipe, job);
  measure_costs(parts, recipe, narrow, job);
  std::stable_sort(parts.begin(), parts.end(), [](const Part& a, const Part& b) {
    return a.error * b.cost > b.error * a.cost;
  });

  // Estimates only rank the parts. Whether one fits is asked of the whole graph.
  Recipe chosen = recipe;
  double latency = narrow;
  for (const Part& part : parts) {
    if (part.error == 0 || latency + part.cost / 2 > allowed) continue;
    Recipe wider = chosen;
    request(wider, part, Precision::int16);
    const double predicted = total_latency(wider, job);
    if (predicted > allowed) continue;
    chosen = std::move(wider);
    latency = predicted;
  }
  return chosen;
}

}  // namespace lamina::core::quantizer
