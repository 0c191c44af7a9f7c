#include "core/frontends/commands/summary.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/words.hpp"
#include "core/frontends/commands/console.hpp"
#include "core/io/accuracy_text.hpp"

namespace lamina::cli {
namespace {

using namespace core;

constexpr size_t most_names_shown = 8;

std::string shape_text(const Dims& shape) {
  std::vector<std::string> extents;
  for (const int64_t extent : shape)
    extents.push_back(extent < 0 ? "?" : fmt::format("{}", extent));
  return shape.empty() ? "scalar" : joined(extents, "x");
}

void print_layers(const std::vector<Inspection::LayerRow>& layers) {
  std::vector<Row> rows;
  int64_t macs = 0, weights = 0;
  for (const Inspection::LayerRow& layer : layers) {
    rows.push_back({layer.name,
                    layer.op + (layer.fused.empty() ? "" : fmt::format(" +{}", layer.fused.size())),
                    layer.shape ? shape_text(*layer.shape) : "?", layer.precision,
                    layer.plugin.empty() ? "-" : layer.plugin,
                    layer.macs > 0 ? rounded_count(layer.macs) : "",
                    layer.weight_bytes > 0 ? byte_size(layer.weight_bytes) : "",
                    layer.shape ? byte_size(layer.output_bytes) : ""});
    macs += layer.macs;
    weights += layer.weight_bytes;
  }
  rows.push_back({counted(std::ssize(layers), "layer"), "", "", "", "", rounded_count(macs),
                  byte_size(weights)});
  print_table({"layer", "op", "shape", "precision", "plugin", ">MACs", ">weights", ">memory"},
              rows);
}

void print_ios(const Inspection& inspection) {
  std::vector<Row> rows;
  for (const auto* ios : {&inspection.inputs, &inspection.outputs, &inspection.states}) {
    for (const Inspection::Io& io : *ios) {
      const std::string scale = fmt::format("{:.9g}", io.scale);
      const bool is_known = io.dtype != DType::unknown;
      rows.push_back(
          {ios == &inspection.inputs    ? "input"
           : ios == &inspection.outputs ? "output"
                                        : "state",
           io.name, is_known ? name_of(io.dtype) : "?", is_known ? shape_text(io.shape) : "?",
           io.strides.empty() ? "" : fmt::format("{}", io.strides),
           io.bytes > 0 ? fmt::format("{}", io.bytes) : "",
           io.raw_dtype == DType::unknown
               ? ""
               : fmt::format("{}, scale {}, zero point {}", io.raw_dtype, scale, io.zero_point)});
    }
  }
  print_table({"", "name", "type", "shape", "strides in bytes", ">bytes", "integers"}, rows);
  for (const Inspection::Io& io : inspection.inputs) {
    if (io.preprocessing)
      print("images for {}: {}", in_quotes(io.name), describe(*io.preprocessing));
  }
}

void print_exactness(std::vector<std::string> inexact) {
  if (inexact.empty()) return print("bit-exact: yes");
  const size_t others = inexact.size() - std::min(inexact.size(), most_names_shown);
  inexact.resize(inexact.size() - others);
  for (std::string& name : inexact) name = in_quotes(name);
  print("bit-exact: no, because of {}{}", joined(inexact),
        others > 0 ? fmt::format(" and {} more", others) : "");
}

// Prints a line like "precisions: 41 layers in int8 (88.0% of the MACs), 12 in int16 (12.0%)", and
// then the model's size.
void print_precisions(const std::vector<Inspection::LayerRow>& layers) {
  std::map<std::string, int64_t> counts, macs;
  int64_t all_macs = 0, weight_bytes = 0;
  for (const Inspection::LayerRow& layer : layers) {
    ++counts[layer.precision];
    macs[layer.precision] += layer.macs;
    all_macs += layer.macs;
    weight_bytes += layer.weight_bytes;
  }
  std::vector<std::string> parts;
  for (const char* precision : {"int8", "int16", "f32"}) {
    const int64_t count = counts[precision];
    if (count == 0) continue;
    const bool is_first = parts.empty();
    parts.push_back(fmt::format(
        "{} in {}", is_first ? counted(count, "layer") : fmt::format("{}", count), precision));
    if (macs[precision] == 0) continue;
    parts.back() += fmt::format(" ({}{}", fixed(100.0 * macs[precision] / all_macs, 1),
                                is_first ? "% of the MACs)" : "%)");
  }
  if (!parts.empty()) print("precisions: {}", joined(parts));
  print("size: {} of constants, {} MACs", byte_size(weight_bytes), rounded_count(all_macs));
}

std::string percent(double share) { return fixed(100 * share, 2) + "%"; }

std::string title_of(const Evaluation::Figure& figure) {
  static const std::map<std::string_view, const char*> titles{
      {"map", "mAP"},     {"map50", "mAP50"},
      {"map75", "mAP75"}, {"ap", "AP"},
      {"ap50", "AP50"},   {"miou", "mIoU"},
      {"iou", "IoU"},     {"pixel_accuracy", "pixel accuracy"}};
  return titles.at(figure.name);
}

std::string figures_text(const std::vector<Evaluation::Figure>& figures) {
  std::vector<std::string> parts;
  for (const Evaluation::Figure& figure : figures)
    parts.push_back(title_of(figure) + " " + percent(figure.value));
  return joined(parts);
}

// Prints what labels say of a detector or a segmenter.
void print_figures(const Evaluation& result, const std::string& other) {
  Row headings{">class", "name", result.score_threshold ? ">boxes" : ">pixels"};
  std::vector<Row> rows;
  for (const Evaluation::OfClass& each : result.by_class) {
    rows.push_back({fmt::format("{}", each.label), each.name, fmt::format("{}", each.count)});
    for (const Evaluation::Figure& figure : each.figures) {
      if (rows.size() == 1) headings.push_back(">" + title_of(figure));
      rows.back().push_back(percent(figure.value));
    }
  }
  print_table(headings, rows);
  print("\n{} on {}", figures_text(result.figures), counted(result.samples, "image"));
  if (!result.other_figures.empty()) print("{}: {}", other, figures_text(result.other_figures));
  if (result.score_threshold > 0.05F) {
    print(
        "only scores above {:g} count; to compare with published figures, compile with "
        "--score-threshold 0.01",
        *result.score_threshold);
  }
}

}  // namespace

void print_memory(const std::vector<MemoryUse>& memory) {
  for (const MemoryUse& level : memory) {
    print("memory {}: {} of {}", escaped(level.name), byte_size(level.used_bytes),
          byte_size(level.size_bytes));
  }
}

void print_summary(const Inspection& inspection) {
  print_ios(inspection);
  if (inspection.target.empty()) return;
  print("\ntarget: {}", in_quotes(inspection.target));
  print_memory(inspection.memory);
  print_precisions(inspection.layers);
  print_exactness(inspection.inexact_layers());
  for (const std::string& file : inspection.python_files())
    print("needs Python: {}", in_quotes(file));
  if (!inspection.detector.empty()) print("detector: {}", escaped(inspection.detector));
  if (inspection.accuracy) print("accuracy: {}", describe(*inspection.accuracy));
}

void print_inspection(const Inspection& inspection) {
  print_layers(inspection.layers);
  print("");
  print_summary(inspection);
  if (inspection.accuracy && inspection.accuracy->verdict != Accuracy::Verdict::good)
    print("{}", complaint(*inspection.accuracy));
}

void print_evaluation(const Evaluation& result, const std::string& other) {
  constexpr size_t most_shown = 20;
  std::vector<std::string> classes;
  for (size_t i = 0; i < result.classes.size(); ++i) {
    if (i + 1 < most_shown || i + 1 == result.classes.size()) {
      classes.push_back(
          fmt::format("{} = {}", in_quotes(result.classes[i].folder), result.classes[i].label));
    } else if (i + 1 == most_shown) {
      classes.emplace_back("...");
    }
  }
  if (!classes.empty()) print("classes: {}", joined(classes));
  if (!result.figures.empty()) print_figures(result, other);
  if (result.top1) {
    print("{}top-1 {}, top-5 {} of {}", result.is_labelled ? "" : "agreement with " + other + ": ",
          percent(*result.top1), percent(*result.top5), counted(result.samples, "sample"));
  } else if (!other.empty()) {
    print("compared with {} on {}{}", other, counted(result.samples, "sample"),
          result.agreement
              ? fmt::format(
                    ": {} of the {}", percent(*result.agreement),
                    result.score_threshold ? "boxes agree" : "pixels agree in their best channel")
              : "");
  }
  if (result.other_top1) {
    print("{}: top-1 {}; the two agree on {}", other, percent(*result.other_top1),
          percent(*result.agreement));
  }
  for (const Evaluation::Closeness& output : result.outputs) {
    print("output {}: SNR {} dB", in_quotes(output.name), fixed(output.snr_db, 1));
  }
}

void print_detections(const Viewer& viewer) {
  std::vector<Row> rows;
  for (const Viewer::Listed& each : viewer.listed()) {
    if (each.detections.empty()) rows.push_back({each.image, "nothing"});
    for (const auto& [box, score, label] : each.detections) {
      rows.push_back({each.image, name_of_class(viewer.names(), label), fixed(score, 3)});
      for (const float side : box) rows.back().push_back(fixed(side, 1));
    }
  }
  print_table({"image", "class", ">score", ">left", ">top", ">right", ">bottom"}, rows);
}

void print_pictures(const Viewer& viewer) {
  const std::vector<std::string>& paths = viewer.pictures();
  if (paths.empty()) return;
  print("drew {}{}", escaped(paths[0]),
        paths.size() > 1 ? fmt::format(" and {} more", paths.size() - 1) : "");
}

void print_outputs(const SampleSet& samples, const std::vector<OutputStatistics>& outputs) {
  for (const OutputStatistics& output : outputs) {
    print("output {}: {} {}{}", in_quotes(output.name), output.dtype,
          shape_text(output.shape.joined()),
          output.count == 0 ? ""
                            : fmt::format(", from {:g} to {:g}, mean {:g}", output.low, output.high,
                                          output.mean()));

    const bool is_per_image =
        std::ssize(output.top5) == samples.size() * samples.batch() - samples.padding();
    std::vector<Row> rows;
    for (const std::vector<OutputStatistics::Score>& scores : output.top5) {
      const int64_t index = std::ssize(rows);
      rows.push_back({is_per_image ? samples.image_name(index) : fmt::format("row {}", index)});
      for (const auto [best, score] : scores)
        rows.back().push_back(fmt::format("{} ({:g})", best, score));
    }
    if (!rows.empty())
      print_table({"top 5: class (score)", "1st", "2nd", "3rd", "4th", "5th"}, rows);
  }
}

}  // namespace lamina::cli
