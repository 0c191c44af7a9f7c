#include "core/tools/measure/evaluate.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/base/words.hpp"
#include "core/io/tensors.hpp"
#include "core/tools/measure/scores.hpp"

namespace lamina::core {
namespace {

using Scores = std::vector<std::vector<double>>;  // The real values of each output, whole.

Scores run_one(Runner& runner, const SampleSet& samples, int64_t sample) {
  const Graph& graph = runner.graph();
  Scores scores;
  for (const Array& output : runner.run(samples, sample)) {
    const Tensor& tensor = graph[graph.outputs[scores.size()].tensor];
    scores.push_back(dequantized(output, tensor.quantization).to_vector<double>());
    scores.back().resize(tensor.shape.product());
  }
  return scores;
}

// Describes the model's first output: what kind of result it holds, and how it divides among the
// rows of a batch.
struct Head {
  explicit Head(const Graph& graph) {
    check(!graph.outputs.empty() && !graph.inputs.empty(), "the model has no input or no output");
    const Tensor &output = graph[graph.outputs[0].tensor], &input = graph[graph.inputs[0].tensor];
    check(output.shape.product() > 0, "output {} is empty", in_quotes(graph.outputs[0].name));
    const bool is_batch =
        !output.shape.empty() && input.shape.size() > 1 && output.shape[0] == input.shape[0];
    rows = is_batch ? output.shape[0] : 1;
    width = output.shape.product() / rows;
    const bool is_integer =
        output.dtype != DType::f32 && output.dtype != DType::f64 && !output.quantization;
    holds_class = width == 1 && is_integer;
    const Dims of_row = output.shape.slice(is_batch ? 1 : 0);
    const bool is_vector = std::find(of_row.begin(), of_row.end(), width) != of_row.end();
    classifies = !output.bound && (holds_class || (width > 1 && is_vector));
    is_class_map = is_integer && width > 1 && !is_vector && !output.bound;
    description = fmt::format("output {} ({} {})", in_quotes(graph.outputs[0].name), output.dtype,
                              output.shape);
  }

  std::vector<int64_t> best(const Scores& scores, int64_t row) const {
    if (holds_class) return {static_cast<int64_t>(scores[0][row])};
    return top_classes(std::span(scores[0]).subspan(row * width, width), 5);
  }

  int64_t rows = 1, width = 1;
  bool holds_class = false;   // The output is the best class itself, not scores.
  bool classifies = false;    // False for a segmenter, a detector or a regression.
  bool is_class_map = false;  // The output is the class of each pixel.
  std::string description;
};

// Returns a label for each row, or none if the comparison is only with another artifact.
std::vector<int64_t> gather_labels(const SampleSet& samples, const Head& head, int64_t rows,
                                   const EvalOptions& options) {
  std::vector<int64_t> labels = options.labels;
  if (!head.classifies) {
    check(options.against != nullptr && labels.empty(),
          "{} is no list of class scores, so it has no top-1\ncompare it with --against F32.lam "
          "and no labels, or compile with --output for the scores to come first",
          head.description);
    return {};
  }
  for (const ClassFolders& folders : samples.class_folders()) {
    if (!labels.empty()) break;
    // A model that outputs its best class does not show how many classes it has, so the folders are
    // taken to be right here. ShiftEvidence checks them against its answers later.
    const int64_t classes =
        head.holds_class ? folders.count + options.label_offset.value_or(0) : head.width;
    check_numbering(folders, classes, options.label_offset);
  }
  const auto image_of = [&](int64_t row) { return row * samples.batch() / head.rows; };
  if (labels.empty() && !samples.label(0)) {
    check(options.against != nullptr,
          "{} has no label: give a folder for each class, a list of \"file label\" or --labels, or "
          "compare with --against F32.lam",
          samples.name(0));
    return {};
  }
  for (int64_t row = 0; options.labels.empty() && row < rows; ++row) {
    const std::optional<int64_t> label = samples.label(image_of(row));
    check(label.has_value(), "{} has no label, though others have",
          samples.image_name(image_of(row)));
    labels.push_back(*label);
  }
  check(std::ssize(labels) == rows, "there are {} for {}", counted(std::ssize(labels), "label"),
        counted(rows, "sample"));
  for (int64_t row = 0; row < rows; ++row) {
    int64_t& label = labels[row];
    if (__builtin_add_overflow(label, options.label_offset.value_or(0), &label) || label < 0 ||
        (!head.holds_class && label >= head.width)) {
      fail("{} has the label {}, but the model's classes are 0 to {}{}",
           samples.image_name(image_of(row)), label, head.width - 1,
           label == head.width && !options.label_offset
               ? "\nif labels count from 1, give --label-offset -1"
               : "");
    }
  }
  return labels;
}

// Collects evidence from the model's answers that the labels are numbered differently than its
// classes.
class ShiftEvidence {
 public:
  void add(int64_t answer, int64_t label) {
    ++rows_;
    highest_ = std::max(highest_, answer);
    if (answer >= label - 1 && answer <= std::min(label, INT64_MAX - 1) + 1)
      ++hits_[answer - label + 1];
  }

  void check_labels(const SampleSet& samples, const EvalOptions& options) const {
    for (const ClassFolders& folders : samples.class_folders()) {
      if (!options.labels.empty() || folders.numbering == ClassFolders::Numbering::numbers)
        continue;
      if (highest_ >= folders.count + options.label_offset.value_or(0)) {
        fail(
            "the model answers with class {}, but {} has only {} classes, so labels would be "
            "shifted\n"
            "add an empty folder for each missing class, or give --label-offset",
            highest_, folders.path, folders.count);
      }
    }
    for (const int shift : {-1, 1}) {
      // A model that is right so often after a shift, and so seldom without, is not guessing.
      const int64_t hits = hits_[shift + 1];
      check(options.label_offset || hits < 10 || hits * 5 < rows_ * 2 || hits < 4 * hits_[1],
            "the labels seem to be off by one: the model is right on {} of {} samples, and on {} "
            "with --label-offset {}\ngive that, or --label-offset 0 if they are right as they are",
            hits_[1], rows_, hits, shift);
    }
  }

 private:
  int64_t rows_ = 0, highest_ = 0;
  int64_t hits_[3] = {};  // The right answers with the labels shifted by -1, 0 and 1.
};

void check_comparable(const Graph& graph, const Graph& other) {
  check(graph.outputs.size() == other.outputs.size(), "the two artifacts have {} and {} outputs",
        graph.outputs.size(), other.outputs.size());
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const Dims &ours = graph[graph.outputs[i].tensor].shape,
               &theirs = other[other.outputs[i].tensor].shape;
    check(ours == theirs, "output {} is {} in one artifact and {} in the other",
          in_quotes(graph.outputs[i].name), ours, theirs);
  }
}

struct Energy {
  double signal = 0, noise = 0;

  void add(const std::vector<double>& expected, const std::vector<double>& actual) {
    for (size_t i = 0; i < expected.size(); ++i) {
      signal += expected[i] * expected[i];
      noise += (expected[i] - actual[i]) * (expected[i] - actual[i]);
    }
  }
  double snr_db() const { return noise == 0 ? INFINITY : 10 * std::log10(signal / noise); }
};

}  // namespace

Evaluation evaluate(Runner& runner, const EvalOptions& options, const Feedback& feedback) {
  const Head head(runner.graph());
  SampleSet samples(input_specs(runner.graph()), options.data, feedback);
  samples.hold_to_ranges(runner.graph());
  std::optional<SampleSet> other_samples;
  if (options.against != nullptr) {
    check_comparable(runner.graph(), options.against->graph());
    other_samples.emplace(input_specs(options.against->graph()), options.data);
    check(other_samples->size() == samples.size(),
          "the data make {} samples for one artifact and {} for the other", samples.size(),
          other_samples->size());
  }
  if (options.count > 0) samples.keep_first(options.count);
  const int64_t rows =
      samples.size() * head.rows - (head.rows == samples.batch() ? samples.padding() : 0);
  const std::vector<int64_t> labels = gather_labels(samples, head, rows, options);

  ShiftEvidence evidence;
  double top1 = 0, top5 = 0, agreed = 0, other_top1 = 0;
  std::vector<Energy> energies(other_samples ? runner.graph().outputs.size() : 0);
  for (int64_t sample = 0; sample < samples.size(); ++sample) {
    const Scores ours = run_one(runner, samples, sample);
    const Scores theirs = other_samples ? run_one(*options.against, *other_samples, sample) : ours;
    for (size_t i = 0; i < energies.size(); ++i) energies[i].add(theirs[i], ours[i]);
    for (int64_t row = 0; head.classifies && row < head.rows && sample * head.rows + row < rows;
         ++row) {
      const std::vector<int64_t> best = head.best(ours, row);
      const int64_t their_best = head.best(theirs, row)[0];
      const int64_t right = labels.empty() ? their_best : labels[sample * head.rows + row];
      if (!labels.empty()) evidence.add(best[0], right);
      top1 += best[0] == right ? 1 : 0;
      top5 += std::find(best.begin(), best.end(), right) != best.end() ? 1 : 0;
      agreed += best[0] == their_best ? 1 : 0;
      other_top1 += their_best == right ? 1 : 0;
    }
    if (head.is_class_map) {
      const int64_t count = std::min(head.rows, rows - sample * head.rows) * head.width;
      for (int64_t i = 0; i < count; ++i) agreed += ours[0][i] == theirs[0][i] ? 1 : 0;
    }
    feedback.progress("evaluating", sample + 1, samples.size());
  }

  const auto total = static_cast<double>(rows);
  Evaluation result{rows, !labels.empty()};
  if (result.is_labelled) evidence.check_labels(samples, options);
  for (const ClassFolders& folders : samples.class_folders()) {
    if (!result.is_labelled || !options.labels.empty()) break;
    for (const auto& [folder, label] : folders.classes) {
      result.classes.push_back({folder, label + options.label_offset.value_or(0)});
    }
  }
  if (head.is_class_map) result.agreement = agreed / total / static_cast<double>(head.width);
  if (head.classifies) {
    result.top1 = top1 / total;
    result.top5 = top5 / total;
    if (other_samples) result.agreement = agreed / total;
  }
  if (other_samples && result.is_labelled) result.other_top1 = other_top1 / total;
  for (size_t i = 0; i < energies.size(); ++i) {
    result.outputs.push_back({runner.graph().outputs[i].name, energies[i].snr_db()});
  }
  return result;
}

Json to_json(const Evaluation& evaluation) {
  Json json{{"samples", evaluation.samples}, {"labelled", evaluation.is_labelled}};
  for (const auto& [name, share] : {std::pair("top1", evaluation.top1),
                                    {"top5", evaluation.top5},
                                    {"other_top1", evaluation.other_top1},
                                    {"agreement", evaluation.agreement}}) {
    if (share) json[name] = *share;
  }
  if (!evaluation.classes.empty()) {
    json["classes"] = json_array(evaluation.classes, [](const ClassFolders::Class& each) {
      return Json{{"folder", each.folder}, {"class", each.label}};
    });
  }
  if (!evaluation.outputs.empty()) {
    json["outputs"] = json_array(evaluation.outputs, [](const Evaluation::Closeness& output) {
      return Json{{"name", output.name}, {"snr_db", output.snr_db}};
    });
  }
  return json;
}

}  // namespace lamina::core
