// What the figures of a report suggest doing next.
#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "core/base/words.hpp"
#include "core/io/accuracy_text.hpp"
#include "core/tools/diagnose/report.hpp"

namespace lamina::core {
namespace {

constexpr double harmful_clipping = 0.01;  // Calibration clips less than this on purpose.
constexpr size_t most_suspects = 32, most_readers = 12, most_named = 3;
// Suspects are widened until this much of the tolerated damage is left.
constexpr double damage_left = 0.7;
constexpr double notable_share = 0.02;  // A layer stands out from this share of the latency on.

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

// The `layers` of a config file. Each layer is named once, with all that is asked of it.
class Overrides {
 public:
  void add(const std::string& layer, const std::string& key, const std::string& value) {
    if (!settings_.contains(layer)) order_.push_back(layer);
    settings_[layer].try_emplace(key, value);
  }
  std::string config() const {
    std::string config = order_.empty() ? "" : "layers:";
    for (const std::string& layer : order_) {
      std::vector<std::string> parts;
      for (const auto& [key, value] : settings_.at(layer))
        parts.push_back(fmt::format("{}: {}", key, value));
      // A JSON string is a YAML string too.
      config += fmt::format("\n  {}: {{{}}}", json_text(layer), joined(parts));
    }
    return config;
  }

 private:
  std::vector<std::string> order_;
  std::map<std::string, std::map<std::string, std::string>> settings_;
};

// Lists a layer and the readers that must be widened with it. More bits gain nothing for a result
// that its readers round again. The list goes on through readers that only move or select values.
std::vector<std::string> with_readers(const Report& report, int first) {
  std::vector<std::string> names{report.layers[first].error.value().name};
  std::vector<bool> carries(report.layers.size());
  carries[first] = true;
  for (size_t index = first + 1; index < carries.size() && names.size() < most_readers; ++index) {
    const Report::Layer& layer = report.layers[index];
    const auto is_carrier = [&](int source) { return carries[source]; };
    if (std::none_of(layer.sources.begin(), layer.sources.end(), is_carrier)) continue;
    carries[index] = !layer.error || layer.error->own.value().noise == 0;
    if (layer.error && layer.facts.precision == report.layers[first].facts.precision &&
        std::find(names.begin(), names.end(), layer.error->name) == names.end()) {
      names.push_back(layer.error->name);
    }
  }
  return names;
}

// The quantized layers that do the most damage on the report's inputs, the worst first.
std::vector<int> suspects_of(const Report& report, double damage) {
  std::vector<int> suspects;
  double total = 0;
  const auto damage_of = [&](int index) {
    return report.layers[index].error.value().damage.value();
  };
  for (int index = 0; index < std::ssize(report.layers); ++index) {
    const Report::Layer& layer = report.layers[index];
    if (!layer.error || !(layer.error->damage > 0) || !layer.facts.precision.starts_with("int"))
      continue;
    suspects.push_back(index);
    total += damage_of(index);
  }
  std::stable_sort(suspects.begin(), suspects.end(),
                   [&](int a, int b) { return damage_of(a) > damage_of(b); });
  size_t count = 0;
  for (double left = damage; left > damage_left && count < std::min(suspects.size(), most_suspects);
       ++count)
    left -= damage * damage_of(suspects[count]) / total;
  suspects.resize(count);
  return suspects;
}

// Returns the layer that is, or has absorbed, the model's layer of that name, or -1 if none is.
int layer_named(const Report& report, const std::string& name) {
  const auto found =
      std::find_if(report.layers.begin(), report.layers.end(), [&](const Report::Layer& layer) {
        const std::vector<std::string>& fused = layer.facts.fused;
        return layer.facts.name == name ||
               std::find(fused.begin(), fused.end(), name) != fused.end();
      });
  return found == report.layers.end() ? -1 : static_cast<int>(found - report.layers.begin());
}

// Returns a text such as: "a", "b", "c" and 4 more
std::string some_of(std::vector<std::string> names) {
  const size_t others = names.size() - std::min(names.size(), most_named);
  names.resize(names.size() - others);
  for (std::string& name : names) name = in_quotes(name);
  return fmt::format("{}{}", joined(names), others > 0 ? fmt::format(" and {} more", others) : "");
}

// Gathers the findings into one piece of advice.
class Remedy {
 public:
  explicit Remedy(const Report& report) : report_(report) {}

  // Advises on a layer that clips too many of its values. Returns false if the layer does not.
  bool mend_clipping(int index) {
    const Report::Layer& layer = report_.layers[index];
    const Diff::Row& error = layer.error.value();
    const double clipped = error.own.value().clipped_share();
    if (clipped <= harmful_clipping) return false;
    const Distribution& seen = layer.values;
    // An override's range is in the model's own units, which equalized values are not.
    const bool has_range = seen.low < seen.high && !layer.tensor.equalization;
    say(has_range ? fmt::format("Widen the range of {}: it clips {} of its values.",
                                in_quotes(error.name), percent(clipped))
                  : fmt::format("Calibrate with samples like these: {} clips {} of its values.",
                                in_quotes(error.name), percent(clipped)),
        index);
    // Where layers were fused, only the tensor's name says whose result is meant.
    if (has_range)
      overrides_.add(error.fused.empty() ? error.name : error.tensor, "range",
                     fmt::format("[{:.4g}, {:.4g}]", seen.low, seen.high));
    return true;
  }

  void widen(const std::string& culprit, const std::vector<std::string>& layers,
             Precision precision) {
    widened_.push_back(culprit);
    for (const std::string& layer : layers) overrides_.add(layer, "precision", name_of(precision));
  }

  void say(const std::string& sentence, int layer) {
    if (sentences_.empty()) layer_ = layer;
    if (sentences_.size() < most_named) sentences_.push_back(sentence);
  }

  void add_to(std::vector<Advice>& advice) {
    if (!widened_.empty()) {
      if (sentences_.empty()) layer_ = layer_named(report_, widened_[0]);
      sentences_.push_back(fmt::format("Give more bits to {}, or leave that to --precision auto.",
                                       some_of(widened_)));
    }
    if (!sentences_.empty())
      advice.push_back({joined(sentences_, " "), overrides_.config(), layer_});
  }

 private:
  const Report& report_;
  std::vector<std::string> sentences_, widened_;
  Overrides overrides_;
  int layer_ = -1;
};

// The compiler measured its culprits with the very kernels that widening would replace, so they are
// preferred to the suspects from a comparison of two artifacts. The comparison is still needed:
// only it shows what the report's inputs clip, or what goes wrong on data unlike the calibration
// samples.
void advise_on_accuracy(const Report& report, std::vector<Advice>& advice) {
  const bool is_measured = report.is_compared && report.has_real_inputs;
  double damage = 0;
  for (const Diff::Row& output : report.outputs)
    damage = std::max(damage, output.damage.value_or(0));
  if (is_measured && damage <= 1) {
    advice.push_back({damage == 0
                          ? "The outputs equal those of the other artifact."
                          : fmt::format("Accuracy needs no work: on these inputs, the worst output "
                                        "has {} of the error that it tolerates.",
                                        percent(damage))});
    return;
  }
  const std::vector<Accuracy::Culprit> culprits = report.accuracy.value_or(Accuracy{}).culprits;
  // The verdict allows for indices that change with the least noise, and a comparison cannot.
  const bool goes_by_verdict = !culprits.empty() || (report.has_decisions && report.accuracy);
  Remedy remedy(report);
  bool clips = false;
  for (const int index : is_measured ? suspects_of(report, damage) : std::vector<int>{}) {
    if (remedy.mend_clipping(index)) {
      clips = true;
    } else if (!goes_by_verdict) {
      const Report::Layer& layer = report.layers[index];
      remedy.widen(layer.error.value().name, with_readers(report, index),
                   layer.facts.precision == "int8" ? Precision::int16 : Precision::f32);
    }
  }
  for (const Accuracy::Culprit& culprit : culprits) {
    if (!culprit.has_range) {
      remedy.widen(culprit.layer, layers_of(culprit), culprit.precision);
    } else if (!clips) {
      remedy.say(
          fmt::format("Drop or correct the range that was given for {}.", in_quotes(culprit.layer)),
          layer_named(report, culprit.layer));
    }
  }
  remedy.add_to(advice);
  if (is_measured && report.has_decisions) {
    advice.push_back(
        {"The outputs depend on indices, which the least noise can change, so their "
         "error overstates the loss. Go by the verdict, which allows for that."});
  }
}

void advise_on_speed(const Report& report, std::vector<Advice>& advice) {
  const Prediction& prediction = report.simulation.prediction;
  if (prediction.rows.empty() || prediction.cycles <= 0) return;
  // A layer has a row for each of its passes. The longest of them says what limits it.
  const auto layer_ms = [&](const Prediction::Row& row) {
    return row.node < 0 ? report.simulation.target.milliseconds(row.cycles)
                        : report.layers[row.node].target_ms;
  };
  const auto is_faster = [&](const Prediction::Row& a, const Prediction::Row& b) {
    return std::pair(layer_ms(a), a.cycles) < std::pair(layer_ms(b), b.cycles);
  };
  const Prediction::Row& slowest =
      *std::max_element(prediction.rows.begin(), prediction.rows.end(), is_faster);
  const double share = layer_ms(slowest) / prediction.latency_ms;
  if (share < notable_share) {
    advice.push_back(
        {fmt::format("No layer stands out in time: the slowest takes {} of the estimate for {}.",
                     percent(share), report.simulation.target.name)});
    return;
  }
  const bool is_float = slowest.node >= 0 && report.layers[slowest.node].facts.precision == "f32";
  const char* cause =
      slowest.on_application_core
          ? "It runs on the application core: the target's `runs` leaves it out, or no tile fits."
      : slowest.is_transfer_bound() ? "It waits for transfers, not for arithmetic."
      : is_float                    ? "It runs in f32: quantize it if its plugin can."
                                    : "It is limited by arithmetic.";
  advice.push_back(
      {fmt::format("For speed, look at {} first: it takes {} of the estimated time on {}. {}",
                   in_quotes(slowest.name), percent(share), report.simulation.target.name, cause),
       "", slowest.node});
}

}  // namespace

std::string verdict_of(const Report& report) {
  if (!report.accuracy)
    return "There is no verdict on accuracy, as no samples were used to quantize the model.";
  return fmt::format("Accuracy is {}.", describe(*report.accuracy));
}

std::vector<Advice> advise(const Report& report) {
  const bool is_quantized =
      std::any_of(report.layers.begin(), report.layers.end(),
                  [](const Report::Layer& layer) { return layer.tensor.quantization; });
  std::vector<Advice> advice;
  advise_on_accuracy(report, advice);
  if (is_quantized && !report.is_compared) {
    advice.push_back(
        {"To see each layer's error on other data, compile the model with --precision f32 too, "
         "and report with --against F32.lam -i SAMPLES."});
  } else if (report.is_compared && !report.has_real_inputs) {
    advice.push_back({"Report again with -i SAMPLES: these errors are those of random inputs."});
  }
  advise_on_speed(report, advice);
  return advice;
}

Json to_json(const std::vector<Advice>& advice) {
  return json_array(advice, [](const Advice& item) {
    return Json{{"text", item.text}, {"config", item.config}, {"layer", item.layer}};
  });
}

}  // namespace lamina::core
