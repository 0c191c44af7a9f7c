#include "core/quantizer/evaluation/evaluator.hpp"

#include <cmath>
#include <set>

#include "core/base/parallel_for.hpp"
#include "core/quantizer/calibration/sequences.hpp"
#include "core/quantizer/evaluation/checkpoints.hpp"
#include "core/registry/isa.hpp"

namespace lamina::core::quantizer {
namespace {

constexpr int64_t most_reference_bytes = int64_t{192} << 20;
// The evaluator usually keeps 32 samples. For a small model it keeps more, as long as running them
// all takes no more than work_for_more_samples multiply-accumulates.
constexpr int64_t usual_samples = 32, most_samples = 256;
// Neighbours in a sequence are much alike, so a model with state gets this many times as many.
constexpr int64_t factor_for_sequences = 4;
constexpr double work_for_more_samples = 2e9;

// Lists the judged tensors that an output's figures come from: the output itself if it is judged,
// and those behind the decisions that it depends on.
std::vector<TensorId> judged_for(const FloatModel& model, const Checkpoints& checkpoints,
                                 TensorId output) {
  std::vector<TensorId> found, open{output};
  std::set<TensorId> seen{output};
  while (!open.empty()) {
    const TensorId id = open.back();
    open.pop_back();
    if (checkpoints.is_judged[id] &&
        (id == output || !model.links.is_output[id] || !checkpoints.is_judged[output]))
      found.push_back(id);
    if (model.links.producer[id] == no_node) continue;
    for_each_variable(model.graph, model.graph.nodes[model.links.producer[id]].inputs,
                      [&](TensorId input) {
                        if (seen.insert(input).second) open.push_back(input);
                      });
  }
  return found;
}

Array real_values(const Value& value, const QuantParams& params) {
  if (value.dtype == DType::f32) return value.to_array();
  const Array reals = value.to_array().cast(DType::f32);
  for (float& each : reals.values<float>()) each = params.dequantize(static_cast<int32_t>(each));
  return reals;
}

// The nodes of a variant from a given index to the end, prepared for this CPU.
class Tail {
 public:
  Tail(const Lowered& variant, int first, const Interpreter* f32_layers, const Registry& registry)
      : graph_(variant.graph), first_(first), last_reader_(graph_.tensors.size(), no_node) {
    own_.reserve(graph_.nodes.size());
    for (int index = first; index < std::ssize(graph_.nodes); ++index) {
      for (const TensorId id : graph_.nodes[index].reads()) last_reader_[id] = index;
      if (f32_layers != nullptr && variant.unchanged[index] != no_node) {
        layers_.push_back(&f32_layers->layer(variant.unchanged[index]));
        continue;
      }
      Layer layer = registry.create(graph_, graph_.nodes[index]);
      layer.prepare(host_isa());
      layers_.push_back(&own_.emplace_back(std::move(layer)));
    }
  }

  // `see` is called with each result, and may replace it.
  template <class See>
  void run(std::unordered_map<TensorId, Value> values, const See& see) const {
    for (int index = first_; index < std::ssize(graph_.nodes); ++index) {
      const Node& node = graph_.nodes[index];
      const WholeLayer& layer = *layers_[index - first_];
      // A layer of the f32 graph knows its inputs by their ids there.
      const std::vector<TensorId>& known_as = layer.layer().node().inputs;
      std::vector<Value> results = layer.run([&](TensorId id) {
        const auto place = std::find(known_as.begin(), known_as.end(), id);
        return values.at(place == known_as.end() ? id : node.inputs[place - known_as.begin()]);
      });
      for (const TensorId id : node.reads()) {
        if (last_reader_[id] == index) values.erase(id);
      }
      for (size_t i = 0; i < results.size(); ++i) {
        const TensorId id = node.outputs[i];
        if (id == no_tensor) continue;
        see(id, results[i]);
        if (last_reader_[id] != no_node) values[id] = std::move(results[i]);
      }
    }
  }

 private:
  const Graph& graph_;
  int first_;
  std::vector<int> last_reader_;
  std::vector<WholeLayer> own_;
  std::vector<const WholeLayer*> layers_;
};

}  // namespace

Evaluator::Evaluator(const FloatModel& model, const QuantizeContext& context) : context_(context) {
  const Graph& graph = model.graph;
  Graph as_seen = graph;
  as_seen.outputs.resize(graph.outputs.size() - context.states);
  const Checkpoints checkpoints = find_checkpoints(as_seen);
  std::vector<TensorId> tensors;
  int64_t bytes = 1;
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    if (checkpoints.is_judged[id]) tensors.push_back(id);
    if (checkpoints.is_judged[id] || checkpoints.is_decision[id]) bytes += graph[id].bytes();
  }
  for (const Input& input : graph.inputs) bytes += graph[input.tensor].bytes();
  const auto place_of = [&](TensorId id) {
    return static_cast<int>(std::lower_bound(tensors.begin(), tensors.end(), id) - tensors.begin());
  };

  const auto wanted = static_cast<int64_t>(
      std::clamp<double>(work_for_more_samples / model.work(), usual_samples, most_samples));
  const int64_t fitting = std::max<int64_t>(most_reference_bytes / bytes, 1);
  std::vector<int64_t> chosen;
  if (context.states == 0) {
    chosen = context.some_samples(std::min(fitting, wanted));
    for (int64_t i = 0; i < std::ssize(chosen); ++i) excerpts_.push_back(i + 1);
  } else {
    for (const std::vector<int64_t>& excerpt :
         choose_excerpts(context.samples, std::min(fitting, factor_for_sequences * wanted))) {
      chosen.insert(chosen.end(), excerpt.begin(), excerpt.end());
      excerpts_.push_back(std::ssize(chosen));
    }
  }
  inputs_.resize(chosen.size());
  decisions_.resize(chosen.size());
  std::vector expected(tensors.size(), std::vector<Array>(chosen.size()));
  const Interpreter interpreter(graph, context.registry, Interpreter::Kernels::tuned);
  parallel_for(std::ssize(chosen), context.options.threads, [&](int64_t i) {
    inputs_[i] = context.read_sample(graph, chosen[i]);
    interpreter.run(inputs_[i], {[&](TensorId id, const Value& value) {
                      if (checkpoints.is_decision[id]) decisions_[i][id] = value;
                      if (checkpoints.is_judged[id]) expected[place_of(id)][i] = value.to_array();
                    }});
  });

  const bool is_detector =
      std::any_of(expected.begin(), expected.end(), DamageMetric::has_sparse_scores);
  for (size_t i = 0; i < tensors.size(); ++i) {
    judged_.push_back({tensors[i], {std::move(expected[i]), is_detector}, term_count_});
    term_count_ += judged_.back().metric.term_count();
  }
  for (const Output& output : as_seen.outputs) {
    std::vector<int>& places = outputs_.emplace_back(output.name, std::vector<int>{}).second;
    for (const TensorId id : judged_for(model, checkpoints, output.tensor))
      places.push_back(place_of(id));
  }
}

Evaluator::Errors Evaluator::run(const Lowered& variant, const Stepper& head,
                                 const Interpreter* f32_layers) const {
  const Tail tail(variant, head.next_node(), f32_layers, context_.registry);
  // The indices into judged_, by the tensors' ids in the variant.
  std::multimap<TensorId, int> places;
  for (int i = 0; i < std::ssize(judged_); ++i)
    places.emplace(variant.stored[judged_[i].tensor], i);

  const Errors none{{std::vector<double>(term_count_)}, std::vector<double>(judged_.size())};
  std::vector<Errors> each(head.sample_count(), none);
  const auto judge = [&](int64_t sample, TensorId id, Value& value) {
    if (const auto found = decisions_[sample].find(id); found != decisions_[sample].end())
      value = found->second;
    for (auto [place, end] = places.equal_range(id); place != end; ++place) {
      const Judged& judged = judged_[place->second];
      const Array reals = real_values(value, QuantParams::of(variant.graph[id]));
      each[sample].noise[place->second] =
          judged.metric.add_sample(sample, reals.values<float>(),
                                   std::span(each[sample].damage.terms)
                                       .subspan(judged.first_term, judged.metric.term_count()));
    }
  };
  const auto state_inputs = std::span(variant.graph.inputs).last(context_.states);
  const auto state_outputs = std::span(variant.graph.outputs).last(context_.states);
  parallel_for(std::ssize(excerpts_) - 1, context_.options.threads, [&](int64_t excerpt) {
    std::vector<Value> state(context_.states);
    const int64_t end = std::min(excerpts_[excerpt + 1], std::ssize(each));
    for (int64_t sample = excerpts_[excerpt]; sample < end; ++sample) {
      std::unordered_map<TensorId, Value> values = head.live_values(sample);
      for (size_t i = 0; i < state.size(); ++i) {
        if (state[i].data) values[state_inputs[i].tensor] = state[i];
      }
      // A state that no layer writes is another state or an input, or else has the recorded value.
      for (size_t i = 0; i < state.size(); ++i) {
        if (values.contains(state_outputs[i].tensor)) state[i] = values[state_outputs[i].tensor];
      }
      tail.run(std::move(values), [&](TensorId id, Value& value) {
        judge(sample, id, value);
        for (size_t i = 0; i < state.size(); ++i) {
          if (state_outputs[i].tensor == id) state[i] = value;
        }
      });
    }
  });

  Errors mean = none;
  const double share = 1 / static_cast<double>(each.size());
  for (const Errors& sample : each) {
    mean.damage.add(sample.damage, share);
    for (size_t i = 0; i < judged_.size(); ++i) mean.noise[i] += share * sample.noise[i];
  }
  return mean;
}

Damage Evaluator::measure(const Lowered& variant) const {
  return run(variant, Stepper(variant.graph, inputs_, context_), nullptr).damage;
}

Damage Evaluator::measure(const Lowered& variant, const Stepper& head,
                          const Interpreter& f32_layers) const {
  return run(variant, head, &f32_layers).damage;
}

std::vector<Accuracy::Output> Evaluator::assess(const Lowered& variant) const {
  const Errors errors = run(variant, Stepper(variant.graph, inputs_, context_), nullptr);
  std::vector<Accuracy::Output> figures;
  for (const auto& [name, places] : outputs_) {
    Accuracy::Output& output = figures.emplace_back(Accuracy::Output{name, INFINITY});
    for (const int place : places) {
      const Judged& judged = judged_[place];
      if (errors.noise[place] > 0) {
        const double ratio = std::max(judged.metric.energy() / errors.noise[place], 1e-30);
        output.snr_db = std::min(output.snr_db, 10 * std::log10(ratio));
      }
      for (int term = 0; term < judged.metric.term_count(); ++term)
        output.damage = std::max(output.damage, errors.damage.terms[judged.first_term + term]);
    }
  }
  return figures;
}

}  // namespace lamina::core::quantizer
