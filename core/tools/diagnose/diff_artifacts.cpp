#include <algorithm>
#include <cmath>
#include <map>

#include "core/io/tensors.hpp"
#include "core/quantizer/evaluation/checkpoints.hpp"
#include "core/quantizer/evaluation/damage.hpp"
#include "core/tools/diagnose/diff.hpp"
#include "core/tools/diagnose/isolation.hpp"
#include "core/tools/measure/trace.hpp"

namespace lamina::core {
namespace {

// Following a layer's error to the outputs takes a run of A for each layer and sample.
constexpr size_t most_followed_layers = 512;
constexpr int64_t most_followed_runs = 1024, most_followed_samples = 8;
// Damage is measured on the first few samples only, since A's outputs for them are all kept.
constexpr int64_t most_judged_samples = 32, most_judged_bytes = int64_t{256} << 20;

// One artifact, and what it made of the current sample.
struct Side {
  Side(Runner& its_runner, const std::vector<Source>& inputs, const Feedback& feedback)
      : runner(its_runner),
        graph(its_runner.graph()),
        samples(input_specs(graph), inputs, feedback) {
    samples.warn_of_assumed_sequence(graph);
  }

  void run(int64_t sample) {
    runner.run(samples, sample, false, &trace);
    for (const Output& output : graph.outputs) {
      if (graph[output.tensor].is_constant()) trace[output.tensor] = graph[output.tensor].values();
    }
  }
  Diff::Observed observed(TensorId id) const { return {graph[id], trace[id]}; }

  Runner& runner;
  const Graph& graph;
  SampleSet samples;
  std::vector<Array> trace;
};

// Pairs the tensors that both graphs write, by name and shape. `diff` gets a row for each pair.
std::vector<TensorPair> pair_layers(const Graph& a, const Graph& b, Diff& diff) {
  std::map<std::string, TensorId> written;
  for (const Node& node : a.nodes) {
    for (const TensorId id : node.outputs) {
      if (id != no_tensor) written[a[id].name] = id;
    }
  }
  std::vector<TensorPair> pairs;
  for (const Node& node : b.nodes) {
    const size_t before = pairs.size();
    for (const TensorId id : node.outputs) {
      const auto found = id == no_tensor ? written.end() : written.find(b[id].name);
      if (found == written.end() || a[found->second].shape != b[id].shape) continue;
      pairs.push_back({found->second, id});
      diff.layers.push_back({node.name, node.op(), b[id].name, node.fused, b[id].dtype});
    }
    if (pairs.size() == before) diff.unmatched.push_back(node.name);
  }
  return pairs;
}

// Merges a layer's row with that of a table that is its only reader, as if the two were fused.
// Clipping in the layer does no harm where the table is flat, so it should not count as an error.
void join_tables(std::vector<TensorPair>& pairs, const Graph& b, const Registry& registry,
                 Diff& diff) {
  const Links links(b);
  for (size_t row = 0; row < pairs.size();) {
    const int reader = links.only_reader(pairs[row].b);
    const auto table = std::find_if(pairs.begin(), pairs.end(), [&](const TensorPair& pair) {
      return links.producer[pair.b] == reader;
    });
    if (table == pairs.end() ||
        registry.create(b, b.nodes[reader]).type().traits.service != LAMINA_SERVICE_LOOKUP) {
      ++row;
      continue;
    }
    Diff::Row &first = diff.layers[row], &both = diff.layers[table - pairs.begin()];
    first.fused.push_back(both.name);
    first.fused.insert(first.fused.end(), both.fused.begin(), both.fused.end());
    both = {first.name, first.op, both.tensor, first.fused, both.dtype};
    pairs.erase(pairs.begin() + static_cast<std::ptrdiff_t>(row));
    diff.layers.erase(diff.layers.begin() + static_cast<std::ptrdiff_t>(row));
  }
}

std::vector<TensorPair> pair_outputs(const Graph& a, const Graph& b, Diff& diff) {
  std::vector<TensorPair> pairs;
  for (const Output& output : b.outputs) {
    const Tensor& tensor = b[output.tensor];
    for (const Output& other : a.outputs) {
      if (other.name != output.name) continue;
      check(a[other.tensor].shape == tensor.shape,
            "output {} is {} in one artifact and {} in the other", in_quotes(output.name),
            a[other.tensor].shape, tensor.shape);
      pairs.push_back({other.tensor, output.tensor});
      diff.outputs.push_back({output.name, "output", output.name, {}, tensor.dtype});
      break;
    }
  }
  return pairs;
}

// Measures damage as the verdict does, with A's outputs as the reference.
class OutputEvaluator {
 public:
  OutputEvaluator(Side& a, int64_t available) : graph_(a.graph) {
    int64_t bytes = 1;
    for (const Output& output : graph_.outputs) bytes += graph_[output.tensor].shape.product() * 4;
    samples_ =
        std::min(available, std::clamp<int64_t>(most_judged_bytes / bytes, 1, most_judged_samples));
    std::vector<std::vector<Array>> expected(graph_.outputs.size());
    for (int64_t sample = 0; sample < samples_; ++sample) {
      a.run(sample);
      for (size_t i = 0; i < expected.size(); ++i) {
        const TensorId id = graph_.outputs[i].tensor;
        expected[i].push_back(real_values(graph_[id], a.trace[id]).cast(DType::f32));
      }
    }
    const bool is_detector =
        std::any_of(expected.begin(), expected.end(), quantizer::DamageMetric::has_sparse_scores);
    for (std::vector<Array>& values : expected)
      metrics_.emplace_back(std::move(values), is_detector);
  }

  int64_t samples() const { return samples_; }
  // Adds to the terms of one output.
  void add(quantizer::Damage& damage, size_t output, int64_t sample, const Array& real) const {
    damage.terms.resize(metrics_[output].term_count());
    metrics_[output].add_sample(sample, real.cast(DType::f32).values<float>(), damage.terms);
  }

 private:
  const Graph& graph_;
  int64_t samples_ = 0;
  std::vector<quantizer::DamageMetric> metrics_;
};

void evaluate_outputs(const OutputEvaluator& evaluator, const std::vector<TensorPair>& pairs,
                      const Side& a, Side& b, Diff& diff) {
  std::vector<quantizer::Damage> damages(pairs.size());
  for (int64_t sample = 0; sample < evaluator.samples(); ++sample) {
    b.run(sample);
    for (size_t i = 0; i < pairs.size(); ++i) {
      const auto is_paired = [&](const Output& output) { return output.tensor == pairs[i].a; };
      const size_t output =
          std::find_if(a.graph.outputs.begin(), a.graph.outputs.end(), is_paired) -
          a.graph.outputs.begin();
      evaluator.add(damages[i], output, sample,
                    real_values(b.graph[pairs[i].b], b.trace[pairs[i].b]));
    }
  }
  for (size_t i = 0; i < pairs.size(); ++i)
    diff.outputs[i].damage = damages[i].worst() / static_cast<double>(evaluator.samples());
}

// Measures what each layer's own error does to the outputs. A low SNR matters little in a layer
// whose noise the network averages away.
void follow_to_outputs(const Isolation& isolation, const OutputEvaluator& evaluator, Side& a,
                       Side& b, Diff& diff, const Feedback& feedback) {
  std::vector<size_t> worst = diff.ranking();
  worst.resize(std::min(worst.size(), most_followed_layers));
  std::erase_if(worst, [&](size_t row) { return diff.layers[row].own.value().noise == 0; });
  if (worst.empty()) return;
  const std::vector<Output>& outputs = a.graph.outputs;
  struct Effect {
    Discrepancy error;
    quantizer::Damage damage;
  };
  std::vector<Effect> effects(worst.size() * outputs.size());

  const int64_t samples = std::min(
      {evaluator.samples(), most_followed_samples, most_followed_runs / std::ssize(worst)});
  int64_t done = 0;
  for (int64_t sample = 0; sample < samples; ++sample) {
    a.run(sample);
    b.run(sample);
    const std::vector<Isolation::Result> results = isolation.run(a.trace, b.trace);
    Effect* effect = effects.data();
    for (const size_t row : worst) {
      const std::vector<Array> disturbed = isolation.with_error_of(row, results[row], a.trace);
      for (size_t i = 0; i < outputs.size(); ++i, ++effect) {
        const TensorId id = outputs[i].tensor;
        if (!disturbed[i].data || disturbed[i].shape != a.trace[id].shape) continue;
        const Array real = real_values(a.graph[id], disturbed[i]);
        effect->error.add(real_values(a.graph[id], a.trace[id]), real, {});
        evaluator.add(effect->damage, i, sample, real);
      }
      feedback.progress("following errors to the outputs", ++done, samples * std::ssize(worst));
    }
  }
  for (size_t i = 0; i < effects.size(); ++i) {
    Diff::Row& row = diff.layers[worst[i / outputs.size()]];
    row.output_db = std::min(row.output_db.value_or(INFINITY), effects[i].error.snr_db());
    row.damage =
        std::max(row.damage.value_or(0), effects[i].damage.worst() / static_cast<double>(samples));
  }
}

}  // namespace

std::vector<Source> or_random(std::vector<Source> inputs, const Graph& graph,
                              const Feedback& feedback) {
  if (!inputs.empty() || graph.inputs.empty()) return inputs;
  feedback.warn("no input is given, so random values are used: they say little about accuracy");
  for (const InputSpec& input : input_specs(graph)) {
    inputs.push_back({"", "random values", random_values(input.dtype, input.shape, inputs.size())});
  }
  return inputs;
}

Diff diff_artifacts(Runner& runner_a, Runner& runner_b, const std::vector<Source>& inputs,
                    bool isolate, const Feedback& feedback) {
  Diff diff;
  diff.has_decisions = quantizer::makes_decisions(runner_a.graph());
  std::vector<TensorPair> layers = pair_layers(runner_a.graph(), runner_b.graph(), diff);
  if (isolate) join_tables(layers, runner_b.graph(), runner_b.model().registry(), diff);
  const std::vector<TensorPair> outputs = pair_outputs(runner_a.graph(), runner_b.graph(), diff);
  check(!layers.empty() || !outputs.empty(),
        "the two artifacts have no tensor in common: compile both from the same model");

  const std::vector<Source> sources = or_random(inputs, runner_a.graph(), feedback);
  Side a(runner_a, sources, feedback), b(runner_b, sources, {});
  diff.samples = a.samples.size();
  check(b.samples.size() == diff.samples,
        "the data make {} samples for one artifact and {} for the other", diff.samples,
        b.samples.size());
  std::optional<Isolation> isolation;
  if (isolate) isolation.emplace(runner_a.model(), runner_b.model(), layers);

  for (int64_t sample = 0; sample < diff.samples; ++sample) {
    a.run(sample);
    b.run(sample);
    const auto compare = [&](const std::vector<TensorPair>& pairs, std::vector<Diff::Row>& rows) {
      for (size_t i = 0; i < pairs.size(); ++i) {
        diff.compare(rows[i], a.observed(pairs[i].a), b.observed(pairs[i].b), sample);
      }
    };
    compare(layers, diff.layers);
    compare(outputs, diff.outputs);
    if (isolation) {
      const std::vector<Isolation::Result> results = isolation->run(a.trace, b.trace);
      for (size_t i = 0; i < layers.size(); ++i) {
        std::optional<Discrepancy>& own = diff.layers[i].own;
        if (!own) own.emplace();
        own->add(results[i].expected, results[i].actual, b.graph[layers[i].b]);
      }
    }
    feedback.progress("comparing", sample + 1, diff.samples);
  }
  if (!isolation) return diff;
  const OutputEvaluator evaluator(a, diff.samples);
  evaluate_outputs(evaluator, outputs, a, b, diff);
  follow_to_outputs(*isolation, evaluator, a, b, diff, feedback);
  return diff;
}

}  // namespace lamina::core
