// What the figures of a report suggest doing next.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "core/toolchain/diagnosis/report.hpp"
#include "core/toolchain/words.hpp"

namespace lamina::core {
namespace {

constexpr double ample_snr_db = 40;        // An error of 1%.
constexpr double harmful_clipping = 0.01;  // Calibration clips less than this on purpose.
constexpr size_t most_overrides = 3, most_named = 12;
constexpr double notable_share = 0.02;  // Of the time.
constexpr double notable_db = 6;  // A layer that is this much better than the worst is left out.

std::string number(const char* format, double value) {
  char digits[400];
  std::snprintf(digits, sizeof digits, format, value);
  return digits;
}
std::string decibels(double value) { return number("%.1f dB", value); }
std::string percent(double share) { return number("%.1f%%", 100 * share); }

// A JSON string is a YAML string too.
std::string config_for(const std::vector<std::string>& layers, const std::string& setting) {
  std::string config = "layers:";
  for (const std::string& layer : layers) {
    config += text("\n  ", Json(layer).dump(), ": {", setting, "}");
  }
  return config;
}

// A result that its readers round again gains nothing from more bits. So they need those too, and
// so do the readers of any that only move it or pick from it.
std::vector<std::string> with_readers(const Report& report, int first) {
  std::vector<std::string> names{report.layers[first].error.value().name};
  std::vector<bool> carries(report.layers.size());
  carries[first] = true;
  for (size_t index = first + 1; index < carries.size() && names.size() < most_named; ++index) {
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

Advice remedy(const Report& report, int index) {
  const Report::Layer& layer = report.layers[index];
  const Diff::Row& error = layer.error.value();
  const Discrepancy& own = error.own.value();
  const std::string& name = error.name;
  const std::string finding =
      text("Its own SNR is ", decibels(own.snr_db()), ", which alone would leave ",
           decibels(error.output_db.value()), " at the output.");
  const Distribution& seen = layer.values;
  // An override's range is in the model's own units, which equalised values are not.
  if (own.clipped_share() > harmful_clipping && seen.low < seen.high &&
      !layer.tensor.equalisation) {
    // Of fused layers, only the tensor's name says which one's result is meant.
    return {text("Widen the range of ", in_quotes(name), ": it clips ",
                 percent(own.clipped_share()), " of its values. ", finding),
            config_for(
                {error.fused.empty() ? name : error.tensor},
                text("range: [", number("%.4g", seen.low), ", ", number("%.4g", seen.high), "]")),
            index};
  }
  if (own.clipped_share() > harmful_clipping) {
    return {text("Calibrate with samples like these: ", in_quotes(name), " clips ",
                 percent(own.clipped_share()), " of its values. ", finding),
            "", index};
  }
  const char* wider = layer.facts.precision == "int8" ? "int16" : "f32";
  const std::vector<std::string> names = with_readers(report, index);
  return {text("Run ", in_quotes(name), names.size() > 1 ? " and what reads it" : "", " in ", wider,
               ". ", finding),
          config_for(names, text("precision: ", wider)), index};
}

void advise_on_accuracy(const Report& report, std::vector<Advice>& advice) {
  double worst = INFINITY;
  for (const Diff::Row& output : report.outputs) worst = std::min(worst, output.total.snr_db());
  if (worst >= ample_snr_db && !report.outputs.empty()) {
    advice.push_back({std::isinf(worst) ? "The outputs equal those of the other artifact."
                                        : text("Accuracy needs no work: the worst output has ",
                                               decibels(worst), ".")});
    return;
  }
  std::vector<std::pair<double, int>> suspects;
  for (int index = 0; index < std::ssize(report.layers); ++index) {
    const Report::Layer& layer = report.layers[index];
    if (layer.error && layer.error->output_db && layer.facts.precision.starts_with("int")) {
      suspects.emplace_back(*layer.error->output_db, index);
    }
  }
  std::sort(suspects.begin(), suspects.end());
  suspects.resize(std::min(suspects.size(), most_overrides));
  if (!suspects.empty() && suspects[0].first > worst + notable_db) {
    advice.push_back({text("Try --precision mixed or int16. The worst output has ", decibels(worst),
                           ", but the error is spread over many layers: no single override ",
                           "would gain much.")});
  }
  for (const auto& [output_db, index] : suspects) {
    if (output_db <= suspects[0].first + notable_db) {
      advice.push_back(remedy(report, index));
    }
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
    advice.push_back({text("No layer stands out in time: the slowest takes ", percent(share),
                           " of the estimate for ", report.simulation.target.name, ".")});
    return;
  }
  const bool is_float = slowest.node >= 0 && report.layers[slowest.node].facts.precision == "f32";
  const char* cause =
      slowest.on_application_core
          ? "It runs on the application core: a dataflow hook would let it be tiled."
      : slowest.is_transfer_bound() ? "It waits for transfers, not for arithmetic."
      : is_float                    ? "It runs in f32: quantize it if its plugin can."
                                    : "It is limited by arithmetic.";
  advice.push_back(
      {text("For speed, look at ", in_quotes(slowest.name), " first: it takes ", percent(share),
            " of the estimated time on ", report.simulation.target.name, ". ", cause),
       "", slowest.node});
}

}  // namespace

std::vector<Advice> advise(const Report& report) {
  const bool is_quantized =
      std::any_of(report.layers.begin(), report.layers.end(),
                  [](const Report::Layer& layer) { return layer.tensor.quantization; });
  std::vector<Advice> advice;
  if (is_quantized && !report.is_compared) {
    advice.push_back(
        {"To see where accuracy is lost, compile the model with --precision f32 too, "
         "and report with --against F32.lam -i SAMPLES."});
  } else if (report.is_compared && !report.has_real_inputs) {
    advice.push_back({"Report again with -i SAMPLES: these errors are those of random inputs."});
  } else if (report.is_compared) {
    advise_on_accuracy(report, advice);
  }
  advise_on_speed(report, advice);
  return advice;
}

Json to_json(const std::vector<Advice>& advice) {
  return Json::list(advice, [](const Advice& item) {
    return Json::Object{{"text", item.text}, {"config", item.config}, {"layer", item.layer}};
  });
}

}  // namespace lamina::core
