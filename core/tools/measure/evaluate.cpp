#include "core/tools/measure/evaluate.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/base/paths.hpp"
#include "core/base/words.hpp"
#include "core/io/tensors.hpp"
#include "core/tools/measure/box_labels.hpp"
#include "core/tools/measure/image_scorer.hpp"
#include "core/tools/measure/scores.hpp"

namespace lamina::core {
namespace {

using Scores = std::vector<std::vector<double>>;  // The real values of each output, whole.

Scores scores_of(const Graph& graph, const std::vector<Array>& outputs) {
  Scores scores;
  for (const Array& output : outputs) {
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
          "and no labels, or compile with --output for the scores to come first\na detector needs "
          "--detector when it is compiled, and a segmenter needs masks",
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

bool has_same_outputs(const Graph& graph, const Graph& other) {
  return std::equal(graph.outputs.begin(), graph.outputs.end(), other.outputs.begin(),
                    other.outputs.end(), [&](const Output& a, const Output& b) {
                      return graph[a.tensor].shape == other[b.tensor].shape;
                    });
}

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

void add_energies(const Scores& expected, const Scores& actual, std::vector<Energy>& energies) {
  for (size_t i = 0; i < energies.size(); ++i) energies[i].add(expected[i], actual[i]);
}

std::vector<Evaluation::Closeness> closeness_of(const Graph& graph,
                                                const std::vector<Energy>& energies) {
  std::vector<Evaluation::Closeness> all;
  for (const Energy& energy : energies)
    all.push_back({graph.outputs[all.size()].name, energy.snr_db()});
  return all;
}

// The data as each of the two artifacts gets them.
struct Trial {
  Trial(Runner& own, const EvalOptions& given, const Feedback& listener)
      : runner(own),
        options(given),
        feedback(listener),
        samples(input_specs(own.graph()), given.data, listener) {
    samples.hold_to_ranges(runner.graph());
    if (options.against != nullptr) {
      other_samples.emplace(input_specs(options.against->graph()), options.data);
      check(other_samples->size() == samples.size(),
            "the data make {} samples for one artifact and {} for the other", samples.size(),
            other_samples->size());
    }
    if (options.count > 0) samples.keep_first(options.count);
  }

  // With labels for classes, each file begins with a fresh state. The samples of one file remain a
  // sequence, though a test set may also be saved in that way.
  void settle_sequences() {
    if (options.labels.empty()) return samples.warn_of_assumed_sequence(runner.graph());
    samples.separate_files();
    if (other_samples) other_samples->separate_files();
    if (runner.graph().states.empty() || samples.size() < 2 ||
        samples.sequence(0) != samples.sequence(1)) {
      return;
    }
    feedback.warn(
        fmt::format("the model has state, and the samples of a file are one sequence, so {} begins "
                    "where the one before ended\nif they are independent, give each a file",
                    samples.name(1)));
  }

  Runner& runner;
  const EvalOptions& options;
  const Feedback& feedback;
  SampleSet samples;
  std::optional<SampleSet> other_samples;
};

// Judges a detector or a segmenter, by labels if `scorer` is not null. Findings are compared in the
// images' own pixels, so the other artifact may have another size.
Evaluation evaluate_findings(const Trial& trial, const FindingReader& reader, ImageScorer* scorer) {
  const auto& [runner, options, feedback, samples, other_samples] = trial;
  check(
      scorer != nullptr || other_samples,
      "{} has no labels: give YOLO's labels/ folder beside images/, or --labels with such a folder "
      "or a COCO file, or compare with --against F32.lam",
      samples.name(0));
  std::optional<FindingReader> other;
  if (other_samples) {
    other.emplace(options.against->model().artifact());
    check(reader.detects() ? other->detects() : other->segments(), "the other artifact is no {}",
          reader.detects() ? "detector: compile it with --detector too" : "segmenter");
  }
  const Graph& graph = runner.graph();
  const bool has_snr = other && reader.holds_scores() && other->holds_scores() &&
                       has_same_outputs(graph, options.against->graph());
  std::vector<Energy> energies(has_snr ? graph.outputs.size() : 0);
  Agreement agreement;
  for (int64_t sample = 0, image = 0; sample < samples.size(); ++sample) {
    const std::vector<Array> ours = runner.run(samples, sample);
    const std::vector<Array> theirs = other ? options.against->run(*other_samples, sample) : ours;
    if (has_snr)
      add_energies(scores_of(options.against->graph(), theirs), scores_of(graph, ours), energies);
    for (int64_t in_batch = 0; in_batch < samples.batch() && image < samples.images(); ++in_batch) {
      const FileSize size = FileSize::of(samples.picture(image));
      const Findings found = reader.read(ours[0], in_batch, size);
      const Findings other_found = other ? other->read(theirs[0], in_batch, size) : Findings{};
      check(!other || (found.height == other_found.height && found.width == other_found.width),
            "{} is a tensor, which the two artifacts take for images of different sizes",
            samples.image_name(image));
      if (scorer != nullptr) scorer->add(image, found, other ? &other_found : nullptr);
      agreement.add(Agreement::of(found, other_found));
      ++image;
    }
    feedback.progress("evaluating", sample + 1, samples.size());
  }

  Evaluation result{samples.images(), scorer != nullptr};
  if (scorer != nullptr) scorer->finish(result);
  if (other) result.agreement = agreement.share();
  if (reader.detects()) result.score_threshold = reader.notes().score_threshold;
  result.outputs = closeness_of(graph, energies);
  return result;
}

Evaluation evaluate_rows(const Trial& trial) {
  const auto& [runner, options, feedback, samples, other_samples] = trial;
  const Head head(runner.graph());
  if (other_samples) check_comparable(runner.graph(), options.against->graph());
  const int64_t rows =
      samples.size() * head.rows - (head.rows == samples.batch() ? samples.padding() : 0);
  const std::vector<int64_t> labels = gather_labels(samples, head, rows, options);

  ShiftEvidence evidence;
  double top1 = 0, top5 = 0, agreed = 0, other_top1 = 0;
  std::vector<Energy> energies(other_samples ? runner.graph().outputs.size() : 0);
  for (int64_t sample = 0; sample < samples.size(); ++sample) {
    const Scores ours = scores_of(runner.graph(), runner.run(samples, sample));
    const Scores theirs = other_samples ? scores_of(options.against->graph(),
                                                    options.against->run(*other_samples, sample))
                                        : ours;
    add_energies(theirs, ours, energies);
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
  result.outputs = closeness_of(runner.graph(), energies);
  return result;
}

// A COCO file among the data holds the labels. If it stands alone, it also leads to the images.
void take_coco_file(EvalOptions& options) {
  const auto file = std::find_if(
      options.data.begin(), options.data.end(),
      [](const Source& source) { return !source.values && extension_of(source.path) == ".json"; });
  if (file == options.data.end()) return;
  check(options.labels_path.empty(), "{} and {} both hold labels: give one", file->path,
        options.labels_path);
  options.labels_path = file->path;
  if (options.data.size() == 1) {
    file->path = find_coco_images(options.labels_path);
  } else {
    options.data.erase(file);
  }
}

}  // namespace

Evaluation evaluate(Runner& runner, EvalOptions options, const Feedback& feedback) {
  const FindingReader reader(runner.model().artifact());
  const ClassNames names = options.class_names.empty()
                               ? ClassNames{}
                               : read_class_names(options.class_names, reader.notes(), feedback);
  if (reader.detects()) take_coco_file(options);
  Trial trial(runner, options, feedback);
  std::unique_ptr<ImageScorer> scorer;
  if (reader.detects()) {
    check(options.labels.empty(),
          "a detector's labels are boxes: give a COCO file, or a folder of YOLO's");
    scorer = box_scorer(reader, trial.samples, options, feedback);
  } else if (reader.segments() && options.labels.empty()) {
    scorer = mask_scorer(reader, trial.samples, options, feedback);
  }
  const bool compares_pixels =
      reader.has_classes() && options.against != nullptr && options.labels.empty();
  if (!reader.detects() && !scorer && !compares_pixels) {
    if (!options.labels_path.empty()) options.labels = read_labels(options.labels_path);
    trial.settle_sequences();
    return evaluate_rows(trial);
  }
  trial.settle_sequences();
  Evaluation result = evaluate_findings(trial, reader, scorer.get());
  for (Evaluation::OfClass& each : result.by_class) {
    if (names.contains(each.label)) each.name = names.at(each.label);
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
  for (const auto& [name, value] : evaluation.figures) json[name] = value;
  for (const auto& [name, value] : evaluation.other_figures)
    json[fmt::format("other_{}", name)] = value;
  if (evaluation.score_threshold) json["score_threshold"] = *evaluation.score_threshold;
  if (!evaluation.by_class.empty()) {
    json["by_class"] = json_array(evaluation.by_class, [](const Evaluation::OfClass& each) {
      Json entry{{"class", each.label}, {"count", each.count}};
      if (!each.name.empty()) entry["name"] = each.name;
      for (const auto& [name, value] : each.figures) entry[name] = value;
      return entry;
    });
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
